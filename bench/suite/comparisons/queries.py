"""hadash's find and du against find(1) and du(1) on the same tree on the local disk, warm."""
import statistics
import sys
from pathlib import Path

from ..burst_systems import Group, OwnNodeApi
from ..model import Case, Comparison, Target, ratio_target
from ..systems import System
from ..testbed import Word

DIRECTORIES = 50
FILES = 20_000  # in each
LARGE_SIZE = 2 << 20  # of one more in each
RUNS = 3
RATES = ("find -size, files a second", "du -sb, files a second")
MEMORY = "client's peak memory, MiB"

# Ends the command's output with its seconds and its peak memory in KiB, which includes Python's.
STOPWATCH = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print(time.perf_counter() - start, usage.ru_maxrss)
sys.exit(status != 0)
"""


def plant(system: System, top: Path) -> list[Path]:
    """Returns the large files."""
    directories = [top / str(number) for number in range(DIRECTORIES)]
    large = [directory / "large" for directory in directories]
    system.testbed.run("mkdir", "-p", *directories)
    system.testbed.run("truncate", "-s", LARGE_SIZE, *large)
    for directory in directories:
        system.bench(0, 1, "meta", "-C", "-n", FILES, "-d", directory)
    return large


def clock(system: System, *command: Word) -> tuple[float, float, list[str]]:
    """Gives the files a second, the MiB, and the output. The first run only warms the caches."""
    runs = [system.testbed.run(sys.executable, "-S", "-c", STOPWATCH, *command).splitlines()
            for _ in range(1 + RUNS)]
    seconds, memory = zip(*(map(float, run.pop().split()) for run in runs))
    return DIRECTORIES * FILES / statistics.median(seconds[1:]), max(memory) / 1024, runs[-1]


def search(system: System, prefix: list[Word]) -> list[float]:
    top = system.directory(0) / system.testbed.new_name()
    large = plant(system, top)
    find_rate, find_memory, found = clock(system, *prefix, "find", top, "-size", "+1M")
    system.require(sorted(found) == sorted(map(str, large)), "find gave a wrong answer")
    du_rate, du_memory, [total] = clock(system, *prefix, "du", "-sb", top)

    # The rest is the directories' own size, which differs by file system.
    system.require(1 <= int(total.split()[0]) / (DIRECTORIES * LARGE_SIZE) < 1.5, "du is wrong")
    every = system.testbed.run(*prefix, "find", top, "-type", "f", "-printf", ".")
    system.require(len(every) == DIRECTORIES * (FILES + 1), "the tree is not whole")
    return [find_rate, du_rate, max(find_memory, du_memory)]


def measure(system: System, _is_warm_up: bool) -> list[float]:
    if system.name == "local":
        return search(system, [])
    own = OwnNodeApi(system.testbed)
    own.group = Group(system.testbed, 1)
    hadash = system.testbed.spillway.parents[1] / "hadash/hadash"
    figures = search(own, [hadash, "-c", own.group.config])
    own.group.remove()
    return figures


COMPARISON = Comparison(
    "Queries on 1,000,000 files",
    cases=[Case("query", [*RATES, MEMORY], ["local", "own-api"], measure, runs_once=True)],
    targets=[
        *(ratio_target(f"hadash ÷ local disk, {row.split(',')[0]}", row, ["own-api", "local"], 2)
          for row in RATES),
        Target("hadash's memory in those queries",
               lambda figures: figures.median(MEMORY, "own-api"), 64, "{:.0f} MiB",
               is_ceiling=True),
    ],
    is_plotted=False,
)
