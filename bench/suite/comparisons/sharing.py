"""Limits, fair shares and placement by health, each on a cluster of its own."""
import contextlib
import functools
import json
import re
import socket
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from ..cluster import Cluster
from ..model import Case, Comparison, Figures, Target
from ..systems import System
from ..testbed import Testbed, Word, is_listening, wait_until
from ..workloads import KIB, MIB, warm_memory

LOAD = Path(__file__).parents[1] / "load.py"
LIMIT = 20  # MiB a second
SLOWDOWN = 10

LIMITED = "under a limit of 20 MiB/s, FUSE and LIBIO mixed, MiB/s"
SMALL, LARGE, UNSHARED = (f"{job}, MiB/s" for job in (
    "one process beside 16", "16 processes beside one", "17 processes of one job"))
WORKLOADS = ("4 KiB writes", "1 MiB reads")
ALONE, BESIDE = ([f"{work} {company}, MiB/s" for work in WORKLOADS]
                 for company in ("alone on a mount", "beside a throttled job"))
HEEDED, IGNORED = (f"four nodes, one server slow, health {how}, MiB/s"
                   for how in ("heeded", "ignored"))
SLOWED = "times as long on the slow server"


class Site(Cluster):
    def __init__(self, testbed: Testbed, servers: int) -> None:
        super().__init__(testbed, servers, nodes=servers)

    def spillway(self, *words: Word) -> str:
        return self.testbed.run(*self.command(0, *words))

    def servers(self) -> list[Any]:
        return list(self.status()["servers"])

    def run(self, node: int, way: str, job: str, *argv: Word) -> str:
        libio: list[Word] = [self.testbed.spillway, "run", "--"] if way == "libio" else []
        return self.testbed.run("env", f"SPILLWAY_JOB={job}",
                                f"SPILLWAY_CONF={self.node(node)}/spillway.conf", *libio, *argv)

    def new_file(self, node: int) -> Path:
        return self.node(node) / "lwfs" / self.testbed.new_name()

    def load(self, node: int, way: str, job: str, processes: tuple[int, int], block: int,
             start: float, end: float) -> float:
        """Gives the MiB a second of so many writers and readers, between those times."""
        moved = self.run(node, way, job, sys.executable, LOAD, self.new_file(node), *processes,
                         block, str(start), str(end))
        return int(moved) / MIB / (end - start)

    def bench(self, node: int, way: str, job: str, *options: Word) -> Any:
        """Gives the median pass."""
        output = self.run(node, way, job, self.testbed.bench, "data", "--json", *options)
        passes = sorted(json.loads(output)["results"], key=lambda each: float(each["seconds"]))
        return passes[len(passes) // 2]

    @contextlib.contextmanager
    def limiting(self, job: str) -> Iterator[None]:
        self.spillway("qos", "set", "--job", job, "--bandwidth", f"{LIMIT}MiB")
        yield
        self.spillway("qos", "clear", "--job", job)


@functools.cache
def pair_on(testbed: Testbed) -> Site:
    return Site(testbed, 2)


def measure_limit(system: System, _is_warm_up: bool) -> list[float]:
    """The job runs flat out when the limit is set. Its rate is that from 2 s to 5 s later."""
    site, job = pair_on(system.testbed), system.testbed.new_name()
    set_at = time.monotonic() + 1
    with ThreadPoolExecutor() as pool:
        rates = [pool.submit(site.load, node, way, job, (1, 0), 128 * KIB, set_at + 2, set_at + 5)
                 for node in (0, 1) for way in ("fuse", "libio")]
        time.sleep(set_at - time.monotonic())
        with site.limiting(job):
            time.sleep(set_at + 5 - time.monotonic())
        return [sum(rate.result() for rate in rates)]


def measure_shares(system: System, _is_warm_up: bool) -> list[float]:
    site = pair_on(system.testbed)

    def race(jobs: dict[str, int], settling: float, span: float) -> list[float]:
        start = time.monotonic() + settling
        with ThreadPoolExecutor() as pool:
            return list(pool.map(lambda job: site.load(0, system.name, job, (jobs[job], 0), MIB,
                                                       start, start + span), jobs))

    return race({"small": 1, "large": 16}, 2, 3) + race({"all": 17}, 1, 1)


def measure_neighbour(system: System, _is_warm_up: bool) -> list[float]:
    """The throttled job has 40 writers and 24 readers, all of which come through the mount."""
    site, job = pair_on(system.testbed), system.testbed.new_name()
    stop = system.testbed.scratch / "stop"

    def work() -> list[float]:
        """Many passes over a small file, since a large one would time the kernel's new pages."""
        warm_memory(256 * MIB)  # the throttled job takes what was warm
        written = site.bench(0, system.name, "second", "-t", "4k", "-b", "16m", "-w", "-i", 11,
                             "-o", site.new_file(0))
        start = time.monotonic() + 0.4
        return [written["mib_per_second"],
                site.load(0, system.name, "second", (0, 1), MIB, start, start + 1)]

    alone = work()
    with ThreadPoolExecutor() as pool:
        with site.limiting(job):
            before, now = site.servers()[0]["delayed"], time.monotonic()
            throttled = pool.submit(site.load, 0, "fuse", job, (40, 24), 128 * KIB, now, now + 100)
            wait_until(lambda: site.servers()[0]["delayed"] > before + 150, "the limit to bite")
            beside = work()
            stop.touch()
        throttled.result()
    stop.unlink()
    return alone + beside


def write_on(site: Site, way: str, job: str, node: int, size: str = "128m") -> Any:
    return site.bench(node, way, job, "-t", "1m", "-b", size, "-w", "-o", site.new_file(node))


@functools.cache
def slowed_on(testbed: Testbed, heeds_health: bool) -> Site:
    """lwfsd-3 is behind a relay, whose delay is nine times what a write of 1 MiB takes."""
    site = Site(testbed, 4)
    rate = max(write_on(site, "libio", "setup", 3)["operations_per_second"] for _ in range(3))
    address = site.servers()[3]["address"]
    site.stop()
    with socket.create_server(("127.0.0.1", 0)) as holder:
        port = holder.getsockname()[1]
    testbed.start(testbed.build / "bench/relay", port, address.rpartition(":")[2],
                  round((SLOWDOWN - 1) * 1e6 / rate))
    wait_until(lambda: is_listening(port), "the relay to listen")
    text = re.sub(r"#avoid_unhealthy = yes", f"avoid_unhealthy = {'yes' if heeds_health else 'no'}",
                  site.config.read_text().replace(address, f"127.0.0.1:{port}"))
    site.config.write_text(f"{text}\n[lwfsd-3]\nlisten = {address}\n")
    testbed.run(testbed.spillway, "up", site.top)
    wait_until(lambda: site.servers()[3]["ailments"], "the slow server to be flagged")
    time.sleep(1)  # for the news to reach the other servers
    return site


def measure_health(system: System, _is_warm_up: bool) -> list[float]:
    """A job has a process on each node, and is as fast as its slowest."""
    def place(site: Site) -> float:
        job = system.testbed.new_name()
        with ThreadPoolExecutor() as pool:
            passes = list(pool.map(functools.partial(write_on, site, system.name, job), range(4)))
        return float(4 * min(each["mib_per_second"] for each in passes))

    heeding, ignoring = slowed_on(system.testbed, True), slowed_on(system.testbed, False)
    fast, slow = (write_on(ignoring, system.name, "single", node)["seconds"] for node in (0, 3))
    return [place(heeding), place(ignoring), slow / fast]


def share(figures: Figures, way: str) -> float:
    return figures.median(SMALL, way) / (figures.median(SMALL, way) + figures.median(LARGE, way))


def kept(figures: Figures, way: str) -> float:
    return min(figures.median(beside, way) / figures.median(alone, way)
               for alone, beside in zip(ALONE, BESIDE))


WAYS = {"fuse": "FUSE", "libio": "LIBIO"}

COMPARISON = Comparison(
    "Sharing the servers",
    cases=[
        Case("sharing-limit", [LIMITED], ["libio"], measure_limit, warms_up=False),
        Case("sharing-fair", [SMALL, LARGE, UNSHARED], list(WAYS), measure_shares, warms_up=False),
        Case("sharing-mount", [*ALONE, *BESIDE], list(WAYS), measure_neighbour, warms_up=False),
        Case("sharing-health", [HEEDED, IGNORED, SLOWED], ["libio"], measure_health),
    ],
    targets=[
        Target("A limit of 20 MiB/s, 2 s after it is set, is off by",
               lambda figures: abs(figures.median(LIMITED, "libio") / LIMIT - 1), 0.1, "{:.1%}",
               is_ceiling=True),
        *(Target(f"One process's share beside 16, {title}", functools.partial(share, way=way), 0.4,
                 "{:.0%}") for way, title in WAYS.items()),
        *(Target(f"A job beside a throttled one keeps, {title}", functools.partial(kept, way=way),
                 0.9, "{:.0%}") for way, title in WAYS.items()),
        Target("One of four servers slow: health heeded ÷ ignored",
               lambda figures: figures.median(HEEDED, "libio") / figures.median(IGNORED, "libio"),
               3),
    ],
)
