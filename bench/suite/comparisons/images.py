"""ROFS: small files and Python's start from fresh mounts, mounting included; and a plain stream."""
import functools
import json
import re
import time
from typing import Any

from ..image_systems import FILES, IMPORT, STREAM_MIB, Library, Lwfs, Reader, Rofs
from ..model import Case, Comparison, Target, ratio_target
from ..system import System
from ..testbed import Testbed, Word

RATE = "small files a second"
REQUESTS = "requests for 10,000 files"
START = "cold import of numpy, h5py and netCDF4, ms"
STREAM = "1 MiB reads, 8 at a time"
STREAM_PASSES = 4


def load(testbed: Testbed, directory: Word) -> Any:
    return json.loads(testbed.run(testbed.bench, "load", "--json", directory))


@functools.cache
def checksum_of(testbed: Testbed, library: Library, tree: str) -> str:
    return str(load(testbed, library.tree(tree))["settings"]["checksum"])


def read_files(system: Reader, tree: str) -> float:
    """The seconds to mount and to read; not those that MPI takes to start."""
    system.prepare(tree)
    expected = checksum_of(system.testbed, system.library, tree)
    started = time.perf_counter()
    with system.mounted(tree) as directory:
        mounting = time.perf_counter() - started
        run = load(system.testbed, directory)
    system.require(run["settings"]["checksum"] == expected, "the files read back wrong")
    return mounting + float(run["results"][0]["seconds"])


def measure_files(system: System, _is_warm_up: bool) -> list[float]:
    assert isinstance(system, Reader)
    tree = "few-files" if isinstance(system, Lwfs) else "files"
    return [FILES[tree] / read_files(system, tree)]


def measure_requests(system: System, _is_warm_up: bool) -> list[float]:
    assert isinstance(system, Rofs)
    before = system.library.server("rofsd-0")["requests"]
    read_files(system, "files")
    return [(system.library.server("rofsd-0")["requests"] - before) * 10_000 / FILES["files"]]


def measure_start(system: System, _is_warm_up: bool) -> list[float]:
    assert isinstance(system, Reader)
    system.prepare("python")
    started = time.perf_counter()
    with system.mounted("python") as directory:
        origin = system.testbed.run(directory / "bin/python", IMPORT[0],
                                    f"{IMPORT[1]}; print(netCDF4.__file__)")
        seconds = time.perf_counter() - started
    system.require(origin.startswith(f"{directory}/"), f"Python imported {origin}")
    return [1000 * seconds]


def measure_stream(system: System, is_warm_up: bool) -> list[float]:
    assert isinstance(system, Reader)
    url, count = system.url(), STREAM_MIB * STREAM_PASSES
    if is_warm_up:
        system.testbed.run("qemu-img", "compare", "-f", "raw", "-F", "raw", url,
                           system.library.stream)
    with system.moving("read", count << 20):
        output = system.testbed.run("qemu-img", "bench", "-f", "raw", "-s", "1M", "-d", 8,
                                    "-c", count, url)
    return [count / float(re.findall(r"completed in ([\d.]+) seconds", output)[0])]


COMPARISONS = (
    Comparison(
        "ROFS: 50,000 small files from a fresh mount (LWFS reads 500)",
        cases=[
            Case("rofs-files", [RATE],
                 ["image", "image-cached", "rofs", "rofs-far", "lwfs", "lwfs-far"], measure_files),
            Case("rofs-requests", [REQUESTS], ["rofs-far"], measure_requests, warms_up=False),
        ],
        ratios=[("rofs", "lwfs"), ("rofs-far", "lwfs-far")],
        targets=[
            Target("Small files, ROFS 1 ms away ÷ the local image's time",
                   lambda figures: figures.ratio(RATE, "image", "rofs-far"), 1.3, is_ceiling=True),
            Target("Small files, ROFS's requests for 100 files",
                   lambda figures: figures.median(REQUESTS, "rofs-far") / 100, 1, "{:.2f}",
                   is_ceiling=True),
            ratio_target("Small files, ROFS ÷ LWFS, 1 ms away", RATE, ["rofs-far", "lwfs-far"],
                         100),
        ],
    ),
    Comparison(
        "ROFS: starting Python from a fresh mount",
        cases=[Case("rofs-python", [START], ["files", "rofs", "rofs-far", "lwfs", "lwfs-far"],
                    measure_start)],
        ratios=[("lwfs", "rofs"), ("lwfs-far", "rofs-far")],
        targets=[Target("Python's start, ROFS 1 ms away ÷ the local files' time",
                        lambda figures: figures.ratio(START, "rofs-far", "files"), 2,
                        is_ceiling=True)],
    ),
    Comparison(
        "ROFS: sequential reads by qemu's initiator, MiB/s",
        cases=[Case("rofs-stream", [STREAM], ["rofs", "tgt"], measure_stream)],
        targets=[ratio_target("Sequential read, rofsd ÷ tgt", STREAM, ["rofs", "tgt"], 1.5)],
    ),
)
