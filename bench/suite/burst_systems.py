"""The ways into HADAFS: by LIBIO or by its own library, on a server's node or over TCP."""
import contextlib
import functools
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .system import System, loopback_bytes
from .testbed import Testbed, Word


class Group:
    """What `spillway up` starts. Node K is the own node of server K."""

    def __init__(self, testbed: Testbed, servers: int) -> None:
        self._testbed = testbed
        self._top = testbed.directory(f"group-{testbed.new_name()}")
        testbed.run(testbed.spillway, "up", self._top, "--servers", servers, "--nodes", servers)
        self.config = self._top / "spillway.conf"
        self.mount = self._top / "hadafs"

    def status(self) -> Any:
        return json.loads(self._testbed.run(self._testbed.spillway, "-c", self.config,
                                            "status", "--json"))

    def peak_memory(self) -> float:
        """Of the first server, in MiB."""
        pid = int((self._top / "run/hadafsd-0.pid").read_text())
        lines = Path(f"/proc/{pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) / 1024

    def remove(self) -> None:
        self._testbed.run(self._testbed.spillway, "down", self._top)
        self._testbed.run("rm", "-rf", "--one-file-system", self._top)


@functools.cache
def group_on(testbed: Testbed, servers: int) -> Group:
    return Group(testbed, servers)


class OwnNodeApi(System):
    name = "own-api"
    title = "own node, API"
    api = "HADAFS"
    transport = "auto"
    servers = 1
    spill = 0.01  # the share of the bytes that may go through the mount

    @functools.cached_property
    def group(self) -> Group:
        return group_on(self.testbed, self.servers)

    def directory(self, node: int) -> Path:
        return self.group.mount

    def launcher(self, node: int) -> list[Word]:
        return ["env", f"SPILLWAY_CONF={self.group.config}", f"HADAFS_TRANSPORT={self.transport}"]

    def _counted(self, kind: str, counter: str) -> int:
        return sum(each[counter] for each in self.group.status()[kind])

    @contextlib.contextmanager
    def moving(self, node: int, phase: str, size: int) -> Iterator[None]:
        served, mounted = (self._counted(kind, f"{phase}_bytes") for kind in ("servers", "mounts"))
        carried = loopback_bytes()
        yield
        carried = loopback_bytes() - carried
        self.require(carried >= size if self.transport == "tcp" else carried < size / 100,
                     f"TCP carried {carried} of a {phase}'s {size} bytes")
        self.require(self._counted("servers", f"{phase}_bytes") - served >= size,
                     f"the servers missed part of a {phase}")
        self.require(self._counted("mounts", f"{phase}_bytes") - mounted < size * self.spill,
                     f"the mount saw part of a {phase}")


class OwnNodeLibio(OwnNodeApi):
    name = "own-libio"
    title = "own node, LIBIO"
    api = "POSIX"

    def launcher(self, node: int) -> list[Word]:
        return [*super().launcher(node), self.testbed.spillway, "run", "--"]


class TcpApi(OwnNodeApi):
    name = "tcp-api"
    title = "TCP, API"
    transport = "tcp"


class TcpLibio(OwnNodeLibio):
    name = "tcp-libio"
    title = "TCP, LIBIO"
    transport = "tcp"


class Striped(System):
    """Mixed into a way in: a striped directory on two servers."""

    servers = 2
    spill = 0.1  # while others are opening a shared file
    group: Group

    def directory(self, node: int) -> Path:
        path = self.group.mount / self.name
        script = ("import os, sys; os.makedirs(sys.argv[1], exist_ok=True); "
                  "os.setxattr(sys.argv[1], 'system.hadafs.layout', b'striped')")
        self.testbed.run(sys.executable, "-c", script, path)
        return path


class StripedApi(Striped, TcpApi):
    name = "striped-api"
    title = "striped, API"


class StripedLibio(Striped, TcpLibio):
    name = "striped-libio"
    title = "striped, LIBIO"


BURST_SYSTEMS = (OwnNodeApi, OwnNodeLibio, TcpApi, TcpLibio, StripedApi, StripedLibio)
