"""The ways into HADAFS: by LIBIO or by its own library, on a server's node or over TCP."""
import contextlib
import functools
from collections.abc import Iterator
from pathlib import Path

from .cluster import Cluster
from .system import SHARED_FILE_SPILL, System, loopback_bytes
from .testbed import Testbed, Word


@functools.cache
def group_on(testbed: Testbed, servers: int) -> Cluster:
    return Cluster(testbed, servers)


class OwnNodeApi(System):
    name = "own-api"
    title = "own node, API"
    api = "HADAFS"
    transport = "auto"
    servers = 1

    @functools.cached_property
    def group(self) -> Cluster:
        return group_on(self.testbed, self.servers)

    def directory(self, node: int) -> Path:
        return self.group.top / "hadafs"

    def launcher(self, node: int) -> list[Word]:
        return ["env", f"SPILLWAY_CONF={self.group.config}", f"HADAFS_TRANSPORT={self.transport}"]

    @contextlib.contextmanager
    def moving(self, phase: str, size: int) -> Iterator[None]:
        before = self.group.totals(f"{phase}_bytes")
        carried = loopback_bytes()
        yield
        carried = loopback_bytes() - carried
        after = self.group.totals(f"{phase}_bytes")
        self.require(carried >= size if self.transport == "tcp" else carried < size / 100,
                     f"TCP carried {carried} of a {phase}'s {size} bytes")
        self.require(after[0] - before[0] >= size, f"the servers missed part of a {phase}")
        self.require(after[1] - before[1] < size * self.spill, f"the mount saw part of a {phase}")

    @contextlib.contextmanager
    def calling(self, phase: str, count: int) -> Iterator[None]:
        before, _ = self.group.totals("requests")
        yield
        self.require(self.group.totals("requests")[0] - before >= count,
                     f"some {phase}s never reached a server")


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


class OwnNodePlugins(OwnNodeApi):
    name = "own-plugins"
    title = "own node, plugins"

    def launcher(self, node: int) -> list[Word]:
        return [*super().launcher(node), self.testbed.spillway, "run", "--plugins", "--"]


class TcpPlugins(OwnNodePlugins):
    name = "tcp-plugins"
    title = "TCP, plugins"
    transport = "tcp"


class Mount(OwnNodeApi):
    name = "hadafs-fuse"
    title = "HADAFS mount"
    api = "POSIX"

    @contextlib.contextmanager
    def moving(self, phase: str, size: int) -> Iterator[None]:
        """A read finds the mount's cache cold, as on any node but the writer's."""
        self.testbed.run("find", self.directory(0), "-maxdepth", "1", "-type", "f",
                         "-exec", "dd", "if={}", "iflag=nocache", "count=0", ";")
        _, before = self.group.totals(f"{phase}_bytes")
        yield
        self.require(self.group.totals(f"{phase}_bytes")[1] - before >= size,
                     f"the mount missed part of a {phase}")


class Striped(System):
    """Mixed into a way in: a striped directory on two servers."""

    servers = 2
    spill = SHARED_FILE_SPILL

    def __init__(self, testbed: Testbed) -> None:
        super().__init__(testbed)
        testbed.run("mkdir", self.directory(0))
        testbed.run(testbed.hadash, "-c", group_on(testbed, self.servers).config, "layout",
                    self.directory(0), "striped")

    def directory(self, node: int) -> Path:
        return super().directory(node) / self.name


class StripedApi(Striped, TcpApi):
    name = "striped-api"
    title = "striped, API"


class StripedLibio(Striped, TcpLibio):
    name = "striped-libio"
    title = "striped, LIBIO"


BURST_SYSTEMS = (OwnNodeApi, OwnNodeLibio, TcpApi, TcpLibio, StripedApi, StripedLibio, Mount,
                 OwnNodePlugins, TcpPlugins)
