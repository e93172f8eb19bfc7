"""One unmodified HDF5 or NetCDF program: on the local disk, on the mount, and with the plugins."""
from ..model import Case, Comparison, ratio_target
from ..systems import System
from ..workloads import KIB, MIB, PHASES, write_then_read

SYSTEMS = ["local", "hadafs-fuse", "own-plugins", "tcp-plugins"]


def case(name: str, title: str, api: str, size: int, count: int) -> Case:
    def measure(system: System, is_warm_up: bool) -> list[float]:
        return write_then_read(system, [0], [0], size * count, is_warm_up,
                               "-a", api, "-t", size, "-b", size, "-s", count)

    return Case(f"formats-{name}", [f"{title}, {phase}" for phase in PHASES], SYSTEMS, measure)


LARGE = case("large", "16 HDF5 datasets of 16 MiB", "HDF5", 16 * MIB, 16)
SMALL = case("small", "10,000 HDF5 datasets of 1 KiB", "HDF5", KIB, 10_000)
RECORDS = case("records", "20,000 classic NetCDF records of 4 KiB", "NETCDF", 4 * KIB, 20_000)

COMPARISON = Comparison(
    "HDF5 and NetCDF on HADAFS, MiB/s",
    cases=[LARGE, SMALL, RECORDS],
    ratios=[("local", "hadafs-fuse")],
    targets=[ratio_target(f"Plugins ÷ {title}, {row}", row, ["own-plugins", other], goal)
             for each, other, title, goal in ((LARGE, "local", "local disk", 0.9),
                                              (SMALL, "hadafs-fuse", "FUSE", 3),
                                              (RECORDS, "hadafs-fuse", "FUSE", 3))
             for row in each.rows],
)
