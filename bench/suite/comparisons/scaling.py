"""The same amount of work, from more and more processes, and on more and more servers."""
import functools

from ..model import Case, Comparison, Figures, Sweep, Target
from ..systems import SYSTEMS, Fuse, System
from ..workloads import MIB, PHASES, Names, write_then_read

TOTAL = 512 * MIB
NODES = 4  # of the servers' cases
FILES = 500  # of each process
STREAMS = [f"{phase}, MiB/s" for phase in PHASES]
META = ("create", "stat")

PROCESSES = Sweep("process", "processes", (1, 2, 4, 16, 64), STREAMS)
SERVERS = Sweep("server", "servers", (1, 2, 4),
                [*STREAMS, *(f"{phase}, files/s" for phase in META)])


def stream(system: System, writers: list[int], readers: list[int], is_warm_up: bool) -> list[float]:
    return write_then_read(system, writers, readers, TOTAL, is_warm_up,
                           "-F", "-t", MIB, "-b", TOTAL // len(writers))


def measure_processes(count: int, system: System, is_warm_up: bool) -> list[float]:
    return stream(system, [0] * count, [1] * count, is_warm_up)


def measure_servers(count: int, way: System, is_warm_up: bool) -> list[float]:
    """Each node has a process, and reads what the one before it wrote."""
    assert isinstance(way, Fuse)
    system = type(way)(way.testbed, count)
    writers = list(range(NODES))
    readers = [*writers[1:], writers[0]]

    def written() -> list[int]:
        return [server["write_bytes"] for server in system.cluster.status()["servers"]]

    before = written()
    rates = stream(system, writers, readers, is_warm_up)
    busy = sum(now - then >= TOTAL // NODES for now, then in zip(written(), before))
    system.require(busy == count, f"{busy} of {count} servers took the writes")
    names = Names(system, FILES, "-u")
    return [*rates, names.run(writers, "create"), names.run(readers, "stat")]


def kept(system: str, figures: Figures) -> dict[str, float]:
    curves = {phase: [figures.median(PROCESSES.row(quantity, count), system)
                      for count in PROCESSES.counts] for phase, quantity in zip(PHASES, STREAMS)}
    return {phase: curve[-1] / max(curve) for phase, curve in curves.items()}


WAYS = ("libio", "hadafs")

COMPARISONS = (
    Comparison(
        "1 to 64 processes",
        cases=[Case(f"processes-{count}", PROCESSES.rows(count), ["limit", *WAYS],
                    functools.partial(measure_processes, count)) for count in PROCESSES.counts],
        targets=[Target(f"{SYSTEMS[way].title} with 64 processes ÷ its peak",
                        functools.partial(kept, way), 0.85) for way in WAYS],
        picture="processes",
        sweep=PROCESSES,
    ),
    Comparison(
        "1 to 4 servers",
        cases=[Case(f"servers-{count}", SERVERS.rows(count), WAYS,
                    functools.partial(measure_servers, count)) for count in SERVERS.counts],
        targets=[],
        picture="servers",
        sweep=SERVERS,
    ),
)
