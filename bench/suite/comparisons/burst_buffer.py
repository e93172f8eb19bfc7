"""HADAFS against the file system of its own SSD, and against the limit of a socket."""
from ..model import Case, Comparison, quotient, ratio_target
from ..systems import System
from ..workloads import HARD_TRANSFER, KIB, MIB, PHASES, write_then_read

HARD_PROCESSES = 4
HARD_SEGMENTS = 1000
FILES = 20_000
META_PHASES = ("create", "stat", "remove")


def stream(name: str, title: str, size: int, systems: list[str]) -> Case:
    def measure(system: System, is_warm_up: bool) -> list[float]:
        return write_then_read(system, [0], [0], 256 * MIB, is_warm_up,
                               "-F", "-t", size, "-b", "256m")

    return Case(f"burst-{name}", [f"HADAFS {title} {phase}" for phase in PHASES], systems, measure)


def hard(name: str, *flags: str) -> Case:
    def measure(system: System, is_warm_up: bool) -> list[float]:
        nodes = [0] * HARD_PROCESSES
        return write_then_read(system, nodes, nodes,
                               HARD_PROCESSES * HARD_SEGMENTS * HARD_TRANSFER, is_warm_up, *flags,
                               "-t", HARD_TRANSFER, "-b", HARD_TRANSFER, "-s", HARD_SEGMENTS)

    return Case(f"burst-hard-{name}", [f"47,008-byte {phase}, {name} files" for phase in PHASES],
                ["striped-api", "striped-libio"], measure)


def measure_meta(system: System, _is_warm_up: bool) -> list[float]:
    with system.calling("operation", len(META_PHASES) * FILES):
        results = system.bench("meta", "-n", FILES, "-d", system.directory(0))
    return [result["operations_per_second"] for result in results]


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

COMPARISONS = (DATA, SHARING, METADATA)
