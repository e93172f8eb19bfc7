"""Sequential writes and reads of a file per process: written on one node, read on another."""
import mmap
import random
import statistics
from dataclasses import dataclass

from ..model import Case, Comparison, Figures, Target, ratio_target
from ..systems import System
from ..testbed import Word

KIB = 1024
MIB = 1024 * KIB
PHASES = ("write", "read")
WRITER, READER = 0, 1


@dataclass(frozen=True)
class Transfer:
    name: str
    title: str
    size: int
    total: int  # bytes in a phase, over all processes


SMALL = Transfer("4k", "4 KiB", 4 * KIB, 32 * MIB)
MEDIUM = Transfer("64k", "64 KiB", 64 * KIB, 128 * MIB)
LARGE = Transfer("1m", "1 MiB", MIB, 256 * MIB)
TRANSFERS = (SMALL, MEDIUM, LARGE)


def row(phase: str, transfer: Transfer, processes: int = 1) -> str:
    return f"{transfer.title} {phase}, {processes} process{'es' if processes > 1 else ''}"


def warm_memory(size: int) -> None:
    """A virtual machine hands idle memory back to its host, and is slow when it next touches it."""
    mmap.mmap(-1, size, mmap.MAP_PRIVATE | mmap.MAP_POPULATE).close()


def case(transfer: Transfer, processes: int) -> Case:
    def measure(system: System, is_warm_up: bool) -> list[float]:
        name = system.testbed.new_name()
        workload: list[Word] = ["-F", "-t", transfer.size, "-b", transfer.total // processes,
                                "-G", random.randrange(1, 1 << 32)]

        def run(node: int, phase: str, *flags: str) -> float:
            warm_memory(2 * transfer.total)  # for the client's cache and the server's
            with system.moving(node, phase, transfer.total):
                [result] = system.bench(node, processes, "data", *workload, *flags,
                                        "-o", system.directory(node) / name)
            return float(result["mib_per_second"])

        rates = [run(WRITER, "write", "-w", "-k"),
                 run(READER, "read", "-r", *(["-R"] if is_warm_up else []))]
        # The reader has removed the files. This makes the writer's node drop their pages too.
        system.testbed.run("rm", "-f", *(system.directory(WRITER) / f"{name}.{rank:08}"
                                         for rank in range(processes)))
        return rates

    limit = ["limit"] if transfer is LARGE else []
    return Case(f"data-{transfer.name}-{processes}",
                [row(phase, transfer, processes) for phase in PHASES],
                ["local", *limit, "fuse", "libio", "sshfs", "glusterfs"], measure)


def speed_ups(figures: Figures) -> list[float]:
    return [figures.ratio(row(phase, transfer), "libio", "fuse")
            for transfer in TRANSFERS for phase in PHASES]


COMPARISON = Comparison(
    "Bandwidth, MiB/s",
    cases=[case(transfer, processes) for processes in (1, 8) for transfer in TRANSFERS],
    ratios=[("libio", "fuse")],
    targets=[
        *(ratio_target(f"LIBIO ÷ the limit, 1 MiB {phase}", row(phase, LARGE),
                       ["libio", "limit"], 0.9) for phase in PHASES),
        Target("LIBIO ÷ FUSE, 1 process, geometric mean",
               lambda figures: statistics.geometric_mean(speed_ups(figures)), 2),
        Target("LIBIO ÷ FUSE, 1 process, lowest cell", lambda figures: min(speed_ups(figures)), 1),
        ratio_target("LIBIO ÷ FUSE, 8 processes, 4 KiB write", row("write", SMALL, 8),
                     ["libio", "fuse"], 5),
        *(ratio_target(f"FUSE ÷ the faster of sshfs and GlusterFS, {transfer.title} {phase}",
                       row(phase, transfer), ["fuse", "sshfs", "glusterfs"], goal)
          for transfer, goal in ((LARGE, 1.5), (SMALL, 1)) for phase in PHASES),
    ],
)
