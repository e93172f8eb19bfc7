"""LIBIO by verbs against the device's own limit. It runs only with --rdma."""
import random
from pathlib import Path

from ..model import Case, Comparison, ratio_target
from ..rdma_systems import Perftest
from ..systems import System
from ..testbed import Word
from .bandwidth import MIB, PHASES, READER, WRITER

ROWS = [f"1 MiB {phase} on an RDMA device" for phase in PHASES]


def amount() -> int:
    """Enough for about a second; soft-RoCE in an emulated machine moves a hundredth as much."""
    devices = Path("/sys/class/infiniband").iterdir()
    return (64 if all((device / "parent").exists() for device in devices) else 2048) * MIB


def measure(system: System, is_warm_up: bool) -> list[float]:
    total = amount()
    if isinstance(system, Perftest):
        return [system.rate(phase, MIB, total) for phase in PHASES]
    name = system.testbed.new_name()
    workload: list[Word] = ["-F", "-t", MIB, "-b", total, "-G", random.randrange(1, 1 << 32)]

    def run(node: int, phase: str, *flags: str) -> float:
        with system.moving(node, phase, total):
            [result] = system.bench(node, 1, "data", *workload, *flags,
                                    "-o", system.directory(node) / name)
        return float(result["mib_per_second"])

    return [run(WRITER, "write", "-w", "-k"),
            run(READER, "read", "-r", *(["-R"] if is_warm_up else []))]


CASE = Case("rdma", ROWS, ["perftest", "libio-verbs"], measure)

COMPARISON = Comparison(
    "RDMA, MiB/s",
    cases=[CASE],
    ratios=[("libio-verbs", "perftest")],
    targets=[ratio_target(f"LIBIO ÷ ib_{phase}_bw, 1 MiB", row, ["libio-verbs", "perftest"], 0.7)
             for phase, row in zip(PHASES, ROWS)],
    is_plotted=False,
)
