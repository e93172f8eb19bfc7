"""IO500's access patterns, at a size that one machine holds in memory, and without its fsync."""
import os
import time
from pathlib import Path

from ..model import PEERS, Case, Comparison, ahead_of_peers
from ..system import SHARED_FILE_SPILL, System
from ..workloads import HARD_TRANSFER, MIB, PHASES, Names, write_then_read

PROCESSES = 4
EASY_BLOCK = 64 * MIB
HARD_SEGMENTS = 500
FILES = 250  # of each process, in each pattern
HARD_SIZE = 3901

EASY_PHASES = ("create", "stat", "remove")
HARD_PHASES = ("create", "stat", "read", "remove")
# GlusterFS fetches a small file with its stat, so reading needs a node of its own too.
NODES = {"write": 0, "create": 0, "stat": 1, "read": 2, "remove": 3, "find": 4}
OURS = ("libio", "hadafs", "fuse")
SYSTEMS = ["local", *OURS, *PEERS]


def nodes(phase: str) -> list[int]:
    return [NODES[phase]] * PROCESSES


def data(name: str, transfer: int, block: int, segments: int, *flags: str) -> Case:
    def measure(system: System, is_warm_up: bool) -> list[float]:
        system.spill = System.spill if "-F" in flags else SHARED_FILE_SPILL
        return write_then_read(system, nodes("write"), nodes("read"), PROCESSES * segments * block,
                               is_warm_up, *flags, "-t", transfer, "-b", block, "-s", segments)

    return Case(f"io500-{name}", [f"{name} {phase}, MiB/s" for phase in PHASES], SYSTEMS, measure)


def find(system: System, stamp: Path, *trees: Names) -> float:
    """IO500's query. Gives the files searched in a second."""
    top = system.directory(NODES["find"])
    seconds, output = system.testbed.time(
        *system.launcher(NODES["find"]), "find", *(top / tree.name for tree in trees),
        "-newer", stamp, "-size", f"{HARD_SIZE}c", "-name", "*01*", "-printf", "%f\n")
    wanted = [f"file.{rank}.{number}" for rank in range(PROCESSES) for number in range(FILES)
              if "01" in str(number)]
    system.require(sorted(output.split()) == sorted(wanted), "find gave a wrong answer")
    return len(trees) * PROCESSES * FILES / seconds


def measure_meta(system: System, _is_warm_up: bool) -> list[float]:
    stamp = system.testbed.scratch / "stamp"
    stamp.touch()
    os.utime(stamp, (time.time() - 2,) * 2)  # sshfs knows only whole seconds
    easy, hard = Names(system, FILES, "-u"), Names(system, FILES, "-w", HARD_SIZE)
    easy_rates, hard_rates = ([names.run(nodes("create"), "create")] for names in (easy, hard))
    found = find(system, stamp, easy, hard)
    easy_rates += [easy.run(nodes(phase), phase) for phase in EASY_PHASES[1:]]
    hard_rates += [hard.run(nodes(phase), phase) for phase in HARD_PHASES[1:]]
    return [*easy_rates, *hard_rates, found]


CASES = [
    data("easy", 2 * MIB, EASY_BLOCK, 1, "-F"),
    data("hard", HARD_TRANSFER, HARD_TRANSFER, HARD_SEGMENTS),
    Case("io500-meta", [*(f"easy {phase}, files/s" for phase in EASY_PHASES),
                        *(f"hard {phase}, files/s" for phase in HARD_PHASES), "find, files/s"],
         SYSTEMS, measure_meta, warms_up=False),
]

COMPARISON = Comparison(
    "IO500's patterns, 4 processes",
    cases=CASES,
    picture="io500",
    targets=ahead_of_peers("IO500", [row for case in CASES for row in case.rows], *OURS),
)
