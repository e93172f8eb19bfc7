"""What is compared on an RDMA device, both ends of which are on this machine."""
import contextlib
import json
import random
import re
from collections.abc import Iterator
from pathlib import Path

from .system import System, loopback_bytes
from .testbed import Failure, Testbed, Word, wait_until


class Perftest(System):
    """The device's own limit: ib_write_bw and ib_read_bw, with their defaults."""

    name = "perftest"
    title = "ib_write_bw, ib_read_bw"
    packages = ("perftest", "ibverbs-providers")

    def rate(self, phase: str, size: int, total: int) -> float:
        """MiB/s, which perftest calls MB/sec."""
        port = random.randrange(10000, 30000)
        command: list[Word] = [f"ib_{phase}_bw", "--rdma_cm", "--CPU-freq", "--port", port,
                               "--size", size, "--iters", total // size]
        self.testbed.start(*command)
        wait_until(lambda: re.search(rf"LISTEN.*:{port}\b",
                                     self.testbed.run("rdma", "resource", "show", "cm_id")),
                   f"{command[0]} to listen")
        output = self.testbed.run(*command, str(self.testbed.rdma_address))
        found = re.search(rf"^\s*{size}\s+\d+\s+[\d.]+\s+([\d.]+)", output, re.MULTILINE)
        if not found:
            raise Failure(f"{command[0]} gave no figure\n{output}")
        return float(found[1])


class LibioByVerbs(System):
    name = "libio-verbs"
    title = "LIBIO by verbs"
    packages = ("ibverbs-providers",)

    def __init__(self, testbed: Testbed) -> None:
        super().__init__(testbed)
        self._top = testbed.directory(self.name)
        testbed.run(testbed.spillway, "up", self._top, "--nodes", 2, "--transport", "verbs",
                    "--address", str(testbed.rdma_address))

    def _node(self, node: int) -> Path:
        return self._top / f"node{node}" if node else self._top

    def _spillway(self, node: int, *words: Word) -> list[Word]:
        return [self.testbed.spillway, "-c", self._node(node) / "spillway.conf", *words]

    def directory(self, node: int) -> Path:
        return self._node(node) / "lwfs"

    def launcher(self, node: int) -> list[Word]:
        return self._spillway(node, "run", "--")

    def _totals(self, phase: str) -> list[int]:
        status = json.loads(self.testbed.run(*self._spillway(0, "status", "--json")))
        return [loopback_bytes(), *(sum(each[f"{phase}_bytes"] for each in status[kind])
                                    for kind in ("servers", "mounts"))]

    @contextlib.contextmanager
    def moving(self, phase: str, size: int) -> Iterator[None]:
        before = self._totals(phase)
        yield
        by_tcp, served, mounted = (now - then for now, then in zip(self._totals(phase), before))
        self.require(served >= size, f"the server saw {served} of a {phase}'s {size} bytes")
        self.require(by_tcp + mounted < size / 100, f"part of a {phase} took TCP or the mount")


RDMA_SYSTEMS = (Perftest, LibioByVerbs)
