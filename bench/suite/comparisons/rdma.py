"""LIBIO by verbs against the device's own limit. It runs only with --rdma."""
from pathlib import Path

from ..model import Case, Comparison, ratio_target
from ..rdma_systems import Perftest
from ..systems import System
from ..workloads import MIB, PHASES, write_then_read

ROWS = [f"1 MiB {phase} on an RDMA device" for phase in PHASES]


def amount() -> int:
    """Enough for about a second; soft-RoCE in an emulated machine moves a hundredth as much."""
    devices = Path("/sys/class/infiniband").iterdir()
    return (64 if all((device / "parent").exists() for device in devices) else 2048) * MIB


def measure(system: System, is_warm_up: bool) -> list[float]:
    total = amount()
    if isinstance(system, Perftest):
        return [system.rate(phase, MIB, total) for phase in PHASES]
    return write_then_read(system, [0], [1], total, is_warm_up, "-F", "-t", MIB, "-b", total)


CASE = Case("rdma", ROWS, ["perftest", "libio-verbs"], measure)

COMPARISON = Comparison(
    "RDMA, MiB/s",
    cases=[CASE],
    ratios=[("libio-verbs", "perftest")],
    targets=[ratio_target(f"LIBIO ÷ ib_{phase}_bw, 1 MiB", row, ["libio-verbs", "perftest"], 0.7)
             for phase, row in zip(PHASES, ROWS)],
)
