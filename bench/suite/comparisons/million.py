"""A million files on one HADAFS server: what they cost it, and hadash against find(1) and du(1)."""
import functools
import itertools
import sys
from pathlib import Path

from ..burst_systems import OwnNodeApi
from ..cluster import Cluster
from ..model import Case, Comparison, Target, quotient, ratio_target
from ..systems import System
from ..testbed import Testbed, Word
from ..workloads import KIB, MIB, Names, kibibytes

DIRECTORIES = 50
FILES = 20_000  # in each
LARGE_SIZE = 2 * MIB  # of one more in each
MORE_FILES = 10_000

CREATES = ("create at 1,000,000 files, µs", "create at 100,000 files, µs")
STATS = ("stat at 1,000,000 files, µs", "stat at 100,000 files, µs")
SERVER_MEMORY = "server's peak memory, MiB"
RATES = ("find -size, files a second", "du -sb, files a second")
CLIENT_MEMORY = "client's peak memory, MiB"

# Ends the command's output with its seconds and its peak memory in KiB, which includes Python's.
STOPWATCH = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print(time.perf_counter() - start, usage.ru_maxrss)
sys.exit(status != 0)
"""


class Tree:
    """It is planted once, and serves every round."""

    def __init__(self, system: System, directories: int) -> None:
        self.system = system
        self.top = system.directory(0) / system.testbed.new_name()
        paths = [self.top / str(number) for number in range(directories)]
        self.large = [path / "large" for path in paths]
        system.testbed.run("mkdir", "-p", *paths)
        system.testbed.run("truncate", "-s", LARGE_SIZE, *self.large)
        for path in paths:
            system.bench("meta", "-C", "-n", FILES, "-d", path)
        self._samples = itertools.cycle(paths[::directories // 5])

    def create_time(self) -> float:
        """In µs, of files that are removed again."""
        names = Names(self.system, MORE_FILES)
        rate = names.run([0], "create")
        names.run([0], "remove")
        return 1e6 / rate

    def stat_time(self) -> float:
        """In µs, in another directory each time."""
        with self.system.calling("stat", FILES):
            [result] = self.system.bench("meta", "-T", "-n", FILES, "-d", next(self._samples))
        return 1e6 / float(result["operations_per_second"])


@functools.cache
def tree_on(system: System, directories: int) -> Tree:
    return Tree(system, directories)


@functools.cache
def second_server(testbed: Testbed) -> OwnNodeApi:
    system = OwnNodeApi(testbed)
    system.group = Cluster(testbed)
    return system


def measure_growth(system: System, _is_warm_up: bool) -> list[float]:
    assert isinstance(system, OwnNodeApi)
    trees = tree_on(system, DIRECTORIES), tree_on(second_server(system.testbed), DIRECTORIES // 10)
    return [*(tree.create_time() for tree in trees), *(tree.stat_time() for tree in trees),
            kibibytes(system.group.process("hadafsd-0") / "status", "VmHWM") / KIB]


def clock(testbed: Testbed, *command: Word) -> tuple[float, float, list[str]]:
    """Gives the files a second, the MiB, and the output."""
    *output, last = testbed.run(sys.executable, "-S", "-c", STOPWATCH, *command).splitlines()
    seconds, memory = map(float, last.split())
    return DIRECTORIES * FILES / seconds, memory / KIB, output


def measure_query(system: System, is_warm_up: bool) -> list[float]:
    testbed, tree = system.testbed, tree_on(system, DIRECTORIES)
    prefix: list[Word] = ([testbed.hadash, "-c", system.group.config]
                          if isinstance(system, OwnNodeApi) else [])
    find_rate, find_memory, found = clock(testbed, *prefix, "find", tree.top, "-size", "+1M")
    system.require(sorted(map(Path, found)) == sorted(tree.large), "find gave a wrong answer")
    du_rate, du_memory, [total] = clock(testbed, *prefix, "du", "-sb", tree.top)

    # The rest is the directories' own size, which differs by file system.
    system.require(1 <= int(total.split()[0]) / (DIRECTORIES * LARGE_SIZE) < 1.5, "du is wrong")
    if is_warm_up:
        every = testbed.run(*prefix, "find", tree.top, "-type", "f", "-printf", ".")
        system.require(len(every) == DIRECTORIES * (FILES + 1), "the tree is not whole")
    return [find_rate, du_rate, max(find_memory, du_memory)]


def memory(title: str, row: str, goal: float) -> Target:
    return Target(title, lambda figures: figures.median(row, "own-api"), goal, "{:.0f} MiB",
                  is_ceiling=True)


COMPARISON = Comparison(
    "HADAFS with 1,000,000 files",
    cases=[
        Case("million-growth", [*CREATES, *STATS, SERVER_MEMORY], ["own-api"], measure_growth),
        Case("million-query", [*RATES, CLIENT_MEMORY], ["local", "own-api"], measure_query),
    ],
    targets=[
        quotient("Time of a create, 1,000,000 ÷ 100,000 files", CREATES, "own-api", 1.25,
                 is_ceiling=True),
        quotient("Time of a stat, 1,000,000 ÷ 100,000 files", STATS, "own-api", 1.75,
                 is_ceiling=True),
        memory("Server's memory with 1,000,000 files", SERVER_MEMORY, 512),
        *(ratio_target(f"hadash ÷ local disk, {row.split(',')[0]}", row, ["own-api", "local"], 2)
          for row in RATES),
        memory("hadash's memory in those queries", CLIENT_MEMORY, 64),
    ],
)
