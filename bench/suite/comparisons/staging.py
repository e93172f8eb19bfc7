"""Emptying a group of three servers. Sources are warm, and the clock stops after sync(1)."""
import functools
import random
import time
from pathlib import Path

from ..model import Case, Comparison, Figures, Target, ratio_target
from ..stage_systems import LocalCopy, export
from ..system import System
from ..testbed import Testbed
from ..workloads import KIB, MIB

FEW = "5,000 files of 4 KiB, files/s"
SMALL = "100,000 files of 4 KiB, files/s"
LARGE = "6 files of 256 MiB, MiB/s"


@functools.cache
def local_tree(testbed: Testbed, directories: int, files: int, size: int) -> Path:
    top, dice = export(testbed) / testbed.new_name(), random.Random(size)
    for directory in (top / f"d{number}" for number in range(directories)):
        directory.mkdir(parents=True)
        for number in range(files):
            with open(directory / f"f{number}", "wb") as file:
                file.writelines(dice.randbytes(min(size, MIB)) for _ in range(0, size, MIB))
    return top


def seconds_to_copy(system: System, tree: Path, name: str) -> float:
    assert isinstance(system, LocalCopy)
    testbed, source = system.testbed, system.source(tree)
    testbed.run("sync")
    start = time.perf_counter()
    system.copy(source, name)
    testbed.run("sync")
    seconds = time.perf_counter() - start
    testbed.run("diff", "-r", tree, export(testbed) / name)
    return seconds


def measure_small(directories: int, system: System, _is_warm_up: bool) -> list[float]:
    """The copy stays, since ext4 is slow to make files where many were just removed."""
    tree = local_tree(system.testbed, directories, 1000, 4 * KIB)
    return [directories * 1000 / seconds_to_copy(system, tree, system.testbed.new_name())]


def measure_large(system: System, _is_warm_up: bool) -> list[float]:
    tree, name = local_tree(system.testbed, 6, 1, 256 * MIB), system.testbed.new_name()
    seconds = seconds_to_copy(system, tree, name)
    system.testbed.run("rm", "-r", export(system.testbed) / name)
    return [6 * 256 / seconds]


def lead_over_rsync(figures: Figures) -> float:
    """rsync is given the smaller tree. It has the same rate on the larger, and takes minutes."""
    return figures.median(SMALL, "stage-out") / figures.median(FEW, "rsync")


COMPARISON = Comparison(
    "Staging out",
    cases=[
        Case("stage-few", [FEW], ["cp", "rsync", "stage-out"], functools.partial(measure_small, 5),
             warms_up=False),
        Case("stage-small", [SMALL], ["stage-out"], functools.partial(measure_small, 100),
             warms_up=False),
        Case("stage-large", [LARGE], ["cp", "stage-out"], measure_large),
    ],
    ratios=[("stage-out", "rsync"), ("stage-out", "cp")],
    targets=[
        Target("stage-out ÷ rsync, 100,000 small files", lead_over_rsync, 5),
        ratio_target("stage-out ÷ local cp, large files", LARGE, ["stage-out", "cp"], 0.8),
    ],
)
