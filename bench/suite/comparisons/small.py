"""Work that waits for the server at every step. Each phase has a node that has nothing cached."""
import contextlib
import functools
import json
from pathlib import Path

from ..model import PEERS, Case, Comparison, Target, ahead_of_peers, ratio_target
from ..source_tree import write_archive
from ..systems import Libio, Polling, System
from ..testbed import Testbed
from ..workloads import KIB, MIB, Data, Names

FILES = 2000
TREE_FILES = 1000
META = ("create", "stat", "remove")
RANDOM = "4 KiB random read"
RANDOM_SIZE = 32 * MIB
TREE = ("files of a source tree, untarred", "files of that tree, read")
REPLIES = {"stat": 128, RANDOM: 4 * KIB}
ROUND_TRIPS = 10_000

SYSTEMS = ["local", "fuse", "libio", *PEERS]
BARE = ["polling", "sleeping"]


def measure_meta(system: System, _is_warm_up: bool) -> list[float]:
    names = Names(system, FILES)
    return [names.run([node], phase) for node, phase in enumerate(META)]


def measure_round_trip(system: System, _is_warm_up: bool) -> list[float]:
    assert isinstance(system, Polling)
    return [system.round_trips(size, ROUND_TRIPS) for size in REPLIES.values()]


def measure_random(system: System, is_warm_up: bool) -> list[float]:
    """Any cache may read ahead, but LIBIO is set against a round trip, and so must make them."""
    data = Data(system, RANDOM_SIZE, "-b", RANDOM_SIZE)
    data.write([0], "-t", MIB)
    with (system.calling("read", RANDOM_SIZE // (4 * KIB) * 9 // 10) if isinstance(system, Libio)
          else contextlib.nullcontext()):
        rate = data.read([1], is_warm_up, "-t", "4k", "-z")
    data.forget([0])
    return [rate * MIB / (4 * KIB)]


def untar(system: System, archive: Path, name: str) -> float:
    """As an ordinary user's tar does it. Gives the seconds."""
    top = system.directory(0) / name
    system.testbed.run("mkdir", top)
    return system.testbed.time(*system.launcher(0), "tar", "-C", top, "--no-same-owner",
                               "--no-same-permissions", "-xf", archive)[0]


@functools.cache
def archive_on(testbed: Testbed) -> tuple[Path, str, int]:
    """With the checksum and the size of its files."""
    archive, top = testbed.scratch / "source.tar", testbed.directory("source")
    write_archive(archive, TREE_FILES)
    testbed.run("tar", "-C", top, "-xf", archive)
    run = json.loads(testbed.run(testbed.bench, "load", "--json", top))
    return archive, run["settings"]["checksum"], run["results"][0]["bytes"]


def measure_tree(system: System, _is_warm_up: bool) -> list[float]:
    """The tree stays, since ext4 is slow to make files where many were just removed."""
    archive, checksum, size = archive_on(system.testbed)
    name = system.testbed.new_name()
    with system.moving("write", size):
        seconds = untar(system, archive, name)
    with system.moving("read", size):
        run = json.loads(system.testbed.run(*system.launcher(1), system.testbed.bench, "load",
                                            "--json", system.directory(1) / name))
    system.require(run["settings"]["checksum"] == checksum, "the tree read back wrong")
    return [TREE_FILES / seconds, run["results"][0]["operations_per_second"]]


def round_trips(row: str) -> Target:
    return Target(f"LIBIO's time ÷ a round trip's, {row}",
                  lambda figures: 1 / figures.ratio(row, "libio", *BARE), 1.3, is_ceiling=True)


COMPARISON = Comparison(
    "Small operations, a second",
    cases=[
        Case("meta", META, SYSTEMS, measure_meta),
        Case("round-trip", list(REPLIES), BARE, measure_round_trip),
        Case("random-read", [RANDOM], SYSTEMS, measure_random),
        Case("untar", TREE, SYSTEMS, measure_tree),
    ],
    picture="small",
    targets=[
        round_trips(RANDOM),
        round_trips("stat"),
        ratio_target("LIBIO ÷ GlusterFS, untar", TREE[0], ["libio", "glusterfs"], 5),
        *(ratio_target(f"FUSE ÷ GlusterFS, {phase}", phase, ["fuse", "glusterfs"], 5)
          for phase in ("create", "remove")),
        *ahead_of_peers("small operations", [*META, RANDOM, *TREE], "libio", "fuse"),
    ],
)
