"""Sequential writes and reads of a file per process: written on one node, read on another."""
import functools
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from ..model import (PEERS, Case, Comparison, Figures, Target, ahead_of_peers, every_cell,
                     ratio_target)
from ..systems import System
from ..workloads import KIB, MIB, PHASES, write_then_read


@dataclass(frozen=True)
class Transfer:
    name: str
    title: str
    size: int
    total: int  # bytes in a phase, over all processes


SMALL = Transfer("4k", "4 KiB", 4 * KIB, 32 * MIB)
MEDIUM = Transfer("64k", "64 KiB", 64 * KIB, 128 * MIB)
LARGE = Transfer("1m", "1 MiB", MIB, 256 * MIB)
MAIN = (SMALL, MEDIUM, LARGE)  # which every system runs, with each number of processes
EVERY = (SMALL, Transfer("16k", "16 KiB", 16 * KIB, 64 * MIB), MEDIUM,
         Transfer("256k", "256 KiB", 256 * KIB, 256 * MIB), LARGE,
         Transfer("4m", "4 MiB", 4 * MIB, 256 * MIB))
TRANSFERS = {1: EVERY, 8: MAIN}


def company(processes: int) -> str:
    return f"{processes} process{'es' if processes > 1 else ''}"


def row(phase: str, transfer: Transfer, processes: int = 1) -> str:
    return f"{transfer.title} {phase}, {company(processes)}"


def rows(*transfers: Transfer) -> list[str]:
    return [row(phase, transfer, processes)
            for processes in TRANSFERS for transfer in transfers for phase in PHASES]


def case(transfer: Transfer, processes: int) -> Case:
    def measure(system: System, is_warm_up: bool) -> list[float]:
        return write_then_read(system, [0] * processes, [1] * processes, transfer.total, is_warm_up,
                               "-F", "-t", transfer.size, "-b", transfer.total // processes)

    return Case(f"data-{transfer.name}-{processes}",
                [row(phase, transfer, processes) for phase in PHASES],
                ["local", *(["limit"] if transfer is LARGE else []), "libio",
                 *(["fuse", *PEERS] if transfer in MAIN else [])], measure)


def speed_ups(figures: Figures) -> dict[str, float]:
    return {f"{transfer.title} {phase}": figures.ratio(row(phase, transfer), "libio", "fuse")
            for transfer in MAIN for phase in PHASES}


def shares(transfers: Sequence[Transfer], processes: int, figures: Figures) -> dict[str, float]:
    """Of what can be hoped for: the limit, or the local disk at that size if it is slower."""
    return {f"{transfer.title} {phase}": figures.median(row(phase, transfer, processes), "libio")
            / min(figures.median(row(phase, LARGE, processes), "limit"),
                  figures.median(row(phase, transfer, processes), "local"))
            for transfer in transfers for phase in PHASES}


COMPARISON = Comparison(
    "Bandwidth, MiB/s",
    cases=[case(transfer, processes) for processes in TRANSFERS
           for transfer in TRANSFERS[processes]],
    ratios=[("libio", "fuse")],
    picture="data",
    targets=[
        *(Target(f"LIBIO ÷ the limit or the disk, {sizes}, {company(processes)}",
                 functools.partial(shares, transfers, processes), goal)
          for processes, every in TRANSFERS.items()
          for sizes, transfers, goal in (("1 MiB", (LARGE,), 0.95), ("every size", every, 0.7))),
        *(ratio_target(f"LIBIO ÷ the limit, 1 MiB {phase}", row(phase, LARGE),
                       ["libio", "limit"], 0.9) for phase in PHASES),
        Target("LIBIO ÷ FUSE, 1 process, geometric mean",
               lambda figures: statistics.geometric_mean(speed_ups(figures).values()), 2),
        Target("LIBIO ÷ FUSE, 1 process", speed_ups, 1),
        ratio_target("LIBIO ÷ FUSE, 8 processes, 4 KiB write", row("write", SMALL, 8),
                     ["libio", "fuse"], 5),
        every_cell("LIBIO ÷ sshfs, 1 MiB", rows(LARGE), ["libio", "sshfs"], 3),
        *ahead_of_peers("bandwidth", rows(*MAIN), "libio", "fuse"),
        *(ratio_target(f"FUSE ÷ the faster peer, 1 MiB {phase}", row(phase, LARGE),
                       ["fuse", *PEERS], 1.5) for phase in PHASES),
    ],
)
