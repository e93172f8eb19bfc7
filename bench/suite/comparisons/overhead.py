"""What LIBIO costs: time for a program that touches no mount, and memory for one that does."""
import statistics
import sys
from pathlib import Path

from ..model import Case, Comparison, Figures, Target
from ..systems import System
from ..testbed import Word

PROBES = Path(__file__).parents[1] / "probes.py"

START = "start and exit of true(1), µs"
READ = "4 KiB local read, ns"
MEMORY = "peak resident memory with 4,000 files open, MiB"
UNMOUNTED = "preloaded-unmounted"


def probe(system: System, *words: Word) -> list[float]:
    return [float(system.testbed.run(*system.launcher(0), sys.executable, PROBES, *words))]


def measure_start(system: System, _is_warm_up: bool) -> list[float]:
    return probe(system, "start")


def measure_read(system: System, _is_warm_up: bool) -> list[float]:
    file: list[Word] = ["-t", "4k", "-b", "16m", "-o", system.directory(0) / "cached"]
    system.bench("data", *file, "-w", "-k")
    passes = system.bench("data", *file, "-r", "-i", 50)
    return [statistics.median(1e9 / each["operations_per_second"] for each in passes)]


def measure_memory(system: System, _is_warm_up: bool) -> list[float]:
    return probe(system, "memory", system.directory(0) / system.testbed.new_name(), 4000)


def added(figures: Figures, row: str, with_libio: str, without: str) -> float:
    return figures.median(row, with_libio) - figures.median(row, without)


COMPARISON = Comparison(
    "The cost of LIBIO",
    cases=[
        Case("cost-start", [START], ["local", "preloaded", UNMOUNTED], measure_start),
        Case("cost-read", [READ], ["local", "preloaded", UNMOUNTED], measure_read),
        Case("cost-memory", [MEMORY], ["fuse", "libio"], measure_memory),
    ],
    targets=[
        Target("LIBIO adds to a program's start",
               lambda figures: added(figures, START, "preloaded", "local") / 1000,
               1, "{:.2f} ms", is_ceiling=True),
        Target("LIBIO adds to a 4 KiB local read",
               lambda figures: figures.ratio(READ, "preloaded", "local") - 1,
               0.05, "{:.1%}", is_ceiling=True),
        Target("With nothing mounted, LIBIO adds to a program's start",
               lambda figures: added(figures, START, UNMOUNTED, "local") / 1000,
               1, "{:.2f} ms", is_ceiling=True),
        Target("With nothing mounted, LIBIO adds to a 4 KiB local read",
               lambda figures: figures.ratio(READ, UNMOUNTED, "local") - 1,
               0.05, "{:.1%}", is_ceiling=True),
        Target("LIBIO adds to resident memory",
               lambda figures: added(figures, MEMORY, "libio", "fuse"),
               32, "{:.1f} MiB", is_ceiling=True),
    ],
)
