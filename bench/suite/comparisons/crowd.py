"""What 10,000 connected clients cost a server, and one client that works beside them."""
import contextlib
import json
import subprocess
import time
from collections.abc import Iterator

from ..cluster import Cluster
from ..model import Case, Comparison, Figures, Target
from ..systems import System
from ..testbed import Failure, Word
from ..workloads import MIB, kibibytes, warm_memory

CLIENTS = 10_000
SIZE = 256 * MIB
FILES, PASSES = 1000, 20

SPEEDS = ("stat, operations a second", "1 MiB write, MiB/s", "1 MiB read, MiB/s")
COSTS = ("server's processor time for a stat, µs", "for a MiB written, µs", "for a MiB read, µs")
RESIDENT = "server's resident memory with 10,000 clients, MiB"
CROWD = (RESIDENT, "of which for each client, KiB", "kernel memory for both ends of each, KiB",
         "logins a second, one at a time", "server's processor time with all idle, ms a second")


class Server(Cluster):
    """A cluster of its own each time, so that no earlier crowd's sessions linger in it."""

    def __init__(self, system: System) -> None:
        super().__init__(system.testbed, nodes=2)
        self.system = system
        (self.top / "global").chmod(0o777)

    def counter(self, field: str) -> int:
        return int(self.status()["servers"][0][field])

    def resident(self) -> int:
        return kibibytes(self.process("lwfsd-0") / "status", "VmRSS")

    def processor_seconds(self) -> float:
        tasks = (self.process("lwfsd-0") / "task").iterdir()
        return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9

    def _bench(self, node: int, field: str, *words: Word) -> tuple[float, float]:
        """The middle figure of the passes, and the server's processor time in µs."""
        before = self.processor_seconds()
        output = self.testbed.run(*self.command(node, "run", "--"), self.testbed.bench, *words,
                                  self.node(node) / "lwfs/work", "--json")
        figures = sorted(each[field] for each in json.loads(output)["results"])
        return figures[len(figures) // 2], (self.processor_seconds() - before) * 1e6

    def work(self) -> tuple[list[float], list[float]]:
        """The speeds of one process with LIBIO, and what they cost the server."""
        meta: list[Word] = ["meta", "-n", FILES]
        data: list[Word] = ["data", "-t", MIB, "-b", SIZE, "-G", 7]
        self.testbed.run("mkdir", self.top / "lwfs/work")
        self._bench(0, "operations_per_second", *meta, "-C", "-d")
        before = self.counter("requests")
        stats = self._bench(1, "operations_per_second", *meta, "-T", "-i", PASSES, "-d")
        self.system.require(self.counter("requests") - before >= FILES * PASSES,
                            "some stats never reached the server")
        self.testbed.run("rm", "-r", self.top / "lwfs/work")
        warm_memory(2 * SIZE)
        written = self._bench(0, "mib_per_second", *data, "-w", "-k", "-o")
        read = self._bench(1, "mib_per_second", *data, "-r", "-R", "-o")
        self.testbed.run("rm", "-f", self.top / "lwfs/work")
        return ([stats[0], written[0], read[0]],
                [stats[1] / FILES / PASSES, written[1] * MIB / SIZE, read[1] * MIB / SIZE])

    @contextlib.contextmanager
    def crowded(self) -> Iterator[float]:
        """Gives the seconds that the logins took."""
        argv = [str(self.testbed.build / "bench/crowd"), str(self.config), str(CLIENTS)]
        with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                              text=True) as crowd:
            if crowd.stdout and (seconds := crowd.stdout.readline()):
                self.system.require(self.counter("connections") >= CLIENTS, "clients are missing")
                yield float(seconds)
        if crowd.returncode:
            raise Failure(f"the server did not hold {CLIENTS} clients; raise ulimit -Hn")


def measure(system: System, _is_warm_up: bool) -> list[float]:
    server = Server(system)
    server.work()
    alone, costs = server.work()
    resident, kernel = server.resident(), kibibytes("/proc/meminfo", "SUnreclaim")
    with server.crowded() as seconds:
        time.sleep(1)
        busy = server.processor_seconds()
        time.sleep(1)
        crowd = [server.resident() / 1024, (server.resident() - resident) / CLIENTS,
                 (kibibytes("/proc/meminfo", "SUnreclaim") - kernel) / CLIENTS, CLIENTS / seconds,
                 (server.processor_seconds() - busy) * 1000]
        beside, _ = server.work()
    server.stop()
    return [*alone, *beside, *costs, *crowd]


def kept(speed: str) -> Target:
    def share(figures: Figures) -> float:
        return (figures.median(f"{speed}, beside them", "libio")
                / figures.median(f"{speed}, alone", "libio"))
    return Target(f"Beside 10,000, a client keeps of its {speed.split(',')[0]}s", share, 0.8,
                  "{:.0%}")


COMPARISON = Comparison(
    "10,000 connected clients",
    cases=[Case("crowd", [*(f"{speed}, {how}" for how in ("alone", "beside them")
                            for speed in SPEEDS), *COSTS, *CROWD], ["libio"], measure,
                warms_up=False)],
    targets=[Target("Server's memory with 10,000 clients",
                    lambda figures: figures.median(RESIDENT, "libio"), 512, "{:.0f} MiB",
                    is_ceiling=True),
             *map(kept, SPEEDS)],
)
