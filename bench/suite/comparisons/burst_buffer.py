"""HADAFS against the file system of its own SSD, and against the limit of a socket."""
import random
import statistics

from ..burst_systems import Group, OwnNodeApi
from ..model import Case, Comparison, Figures, Target, ratio_target
from ..systems import System
from ..testbed import Word
from .bandwidth import KIB, MIB, PHASES, warm_memory

HARD_TRANSFER = 47_008  # IO500's
HARD_PROCESSES = 4
HARD_SEGMENTS = 1000
FILES = 20_000
META_PHASES = ("create", "stat", "remove")
GROWTH_ROWS = ("create at 100,000 files, µs", "create at 1,000,000 files, µs",
               "stat at 100,000 files, µs", "stat at 1,000,000 files, µs",
               "server's peak memory, MiB")


def write_then_read(system: System, processes: int, total: int, is_warm_up: bool,
                    *workload: Word) -> list[float]:
    common = [*workload, "-G", random.randrange(1, 1 << 32),
              "-o", system.directory(0) / system.testbed.new_name()]

    def run(phase: str, *flags: str) -> float:
        warm_memory(2 * total)
        with system.moving(0, phase, total):
            [result] = system.bench(0, processes, "data", *common, *flags)
        return float(result["mib_per_second"])

    return [run("write", "-w", "-k"), run("read", "-r", *(["-R"] if is_warm_up else []))]


def stream(name: str, title: str, size: int, systems: list[str]) -> Case:
    def measure(system: System, is_warm_up: bool) -> list[float]:
        return write_then_read(system, 1, 256 * MIB, is_warm_up, "-F", "-t", size, "-b", "256m")

    return Case(f"burst-{name}", [f"HADAFS {title} {phase}" for phase in PHASES], systems, measure)


def hard(name: str, *flags: str) -> Case:
    def measure(system: System, is_warm_up: bool) -> list[float]:
        return write_then_read(system, HARD_PROCESSES,
                               HARD_PROCESSES * HARD_SEGMENTS * HARD_TRANSFER, is_warm_up, *flags,
                               "-t", HARD_TRANSFER, "-b", HARD_TRANSFER, "-s", HARD_SEGMENTS)

    return Case(f"burst-hard-{name}", [f"47,008-byte {phase}, {name} files" for phase in PHASES],
                ["striped-api", "striped-libio"], measure)


def measure_meta(system: System, _is_warm_up: bool) -> list[float]:
    return [result["operations_per_second"]
            for result in system.bench(0, 1, "meta", "-n", FILES, "-d", system.directory(0))]


def measure_growth(system: System, _is_warm_up: bool) -> list[float]:
    """In a group of its own. Each figure is the median of five directories."""
    own = OwnNodeApi(system.testbed)
    own.group = Group(system.testbed, 1)
    directories = [own.group.mount / str(number) for number in range(1_000_000 // FILES)]
    system.testbed.run("mkdir", *directories)

    def times(flag: str, chosen: slice) -> float:
        runs = [own.bench(0, 1, "meta", flag, "-n", FILES, "-d", path)[0]
                for path in directories[chosen]]
        return statistics.median(1e6 / float(run["operations_per_second"]) for run in runs[-5:])

    early = times("-C", slice(5)), times("-T", slice(5))
    late = times("-C", slice(5, None)), times("-T", slice(None, None, 10))
    memory = own.group.peak_memory()
    own.group.remove()
    return [early[0], late[0], early[1], late[1], memory]


def quotient(title: str, rows: tuple[str, str], system: str, goal: float,
             is_ceiling: bool = False) -> Target:
    def measure(figures: Figures) -> float:
        return figures.median(rows[0], system) / figures.median(rows[1], system)

    return Target(title, measure, goal, is_ceiling=is_ceiling)


WAYS = {"api": "API", "libio": "LIBIO"}
OWN_NODE = ["local", "own-api", "own-libio"]

DATA = Comparison(
    "HADAFS bandwidth, MiB/s",
    cases=[stream("1m", "1 MiB", MIB, [*OWN_NODE, "limit", "tcp-api", "tcp-libio"]),
           stream("4k", "4 KiB", 4 * KIB, OWN_NODE)],
    targets=[
        *(ratio_target(f"Own node, {WAYS[way]} ÷ local disk, {size} {phase}",
                       f"HADAFS {size} {phase}", [f"own-{way}", "local"], goal)
          for way in WAYS
          for size, phase, goal in (("1 MiB", "write", 0.9), ("1 MiB", "read", 0.9),
                                    ("4 KiB", "write", 0.8), ("4 KiB", "read", 0.65))),
        *(ratio_target(f"TCP, {WAYS[way]} ÷ the limit, 1 MiB {phase}", f"HADAFS 1 MiB {phase}",
                       [f"tcp-{way}", "limit"], 0.9) for way in WAYS for phase in PHASES),
    ],
)

SHARING = Comparison(
    "HADAFS with interleaved writers, MiB/s",
    cases=[hard("shared"), hard("separate", "-F")],
    targets=[quotient(f"Shared ÷ separate files, write, {WAYS[way]}",
                      ("47,008-byte write, shared files", "47,008-byte write, separate files"),
                      f"striped-{way}", 0.5) for way in WAYS],
)

METADATA = Comparison(
    "HADAFS metadata, operations a second",
    cases=[Case("burst-meta", [f"HADAFS {phase}" for phase in META_PHASES], OWN_NODE[:2],
                measure_meta)],
    targets=[ratio_target(f"API ÷ local disk, {phase}", f"HADAFS {phase}",
                          ["own-api", "local"], goal)
             for phase, goal in zip(META_PHASES, (0.75, 0.1, 0.24))],
)

GROWTH = Comparison(
    "HADAFS as it fills",
    cases=[Case("burst-growth", GROWTH_ROWS, ["own-api"], measure_growth, runs_once=True)],
    targets=[
        quotient("Time of a create, 1,000,000 ÷ 100,000 files", (GROWTH_ROWS[1], GROWTH_ROWS[0]),
                 "own-api", 1.25, is_ceiling=True),
        quotient("Time of a stat, 1,000,000 ÷ 100,000 files", (GROWTH_ROWS[3], GROWTH_ROWS[2]),
                 "own-api", 1.75, is_ceiling=True),
        Target("Server's memory with 1,000,000 files",
               lambda figures: figures.median(GROWTH_ROWS[4], "own-api"), 512, "{:.0f} MiB",
               is_ceiling=True),
    ],
    is_plotted=False,
)

COMPARISONS = (DATA, SHARING, METADATA, GROWTH)
