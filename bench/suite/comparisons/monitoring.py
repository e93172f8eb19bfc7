"""What monitoring costs: the same 4 KiB I/O on a cluster that has it, and on one that has not."""
import functools
import statistics

from ..model import Case, Comparison, Figures, Target
from ..systems import System
from ..testbed import Word
from ..watched_systems import Unwatched, Watched

SYSTEMS = [Watched.name, Unwatched.name]
PASSES = 9

# The way in, the file system, the size in MiB, and further options. Out of order, nothing is merged
# or read ahead, so each call is a request.
WORKLOADS: dict[str, tuple[str, str, int, list[Word]]] = {
    "FUSE": ("fuse", "lwfs", 8, []),
    "LIBIO": ("libio", "lwfs", 64, []),
    "LIBIO, out of order": ("libio", "lwfs", 8, ["-z"]),
    "LIBIO, lent descriptor": ("libio", "hadafs", 64, []),
}
PHASES = ("write", "read")


def measure(workload: str, system: System, _is_warm_up: bool) -> list[float]:
    assert isinstance(system, Unwatched)
    way, file_system, size, options = WORKLOADS[workload]
    with system.job(way, PASSES * size << 20):
        passes = system.bench("data", "-t", "4k", "-b", f"{size}m", "-w", "-r", "-i", PASSES,
                              *options, "-o", system.top / file_system / system.testbed.new_name())
    return [statistics.median(each["operations_per_second"] / 1000 for each in passes
                              if each["phase"] == phase) for phase in PHASES]


def rows(workload: str) -> list[str]:
    return [f"{workload}, {phase}, 1,000 calls/s" for phase in PHASES]


def cost(figures: Figures) -> float:
    """One row is too noisy for so small a difference, so this is their geometric mean."""
    return 1 - statistics.geometric_mean(
        figures.ratio(row, *SYSTEMS) for workload in WORKLOADS for row in rows(workload))


COMPARISON = Comparison(
    "The cost of monitoring, on 4 KiB I/O",
    cases=[Case(f"monitoring-{number}", rows(workload), SYSTEMS,
                functools.partial(measure, workload))
           for number, workload in enumerate(WORKLOADS, 1)],
    targets=[Target("Monitoring slows 4 KiB I/O by", cost, 0.02, "{:.1%}", is_ceiling=True)],
    ratios=[(Watched.name, Unwatched.name)],
)
