"""
The things that are compared. Each has NODES clients that share no cache, so a file that is written
on one is cold on the next, while the server still has it in memory.
"""
import contextlib
import functools
import socket
from collections.abc import Iterator
from pathlib import Path

from .burst_systems import BURST_SYSTEMS
from .cluster import Cluster
from .image_systems import IMAGE_SYSTEMS
from .rdma_systems import RDMA_SYSTEMS
from .stage_systems import STAGE_SYSTEMS
from .system import System as System
from .testbed import Testbed, Word, is_listening, wait_until
from .watched_systems import WATCHED_SYSTEMS

NODES = 5


class Local(System):
    name = "local"
    title = "local disk"

    def directory(self, node: int) -> Path:
        return self.testbed.directory(self.name)

    @contextlib.contextmanager
    def moving(self, phase: str, size: int) -> Iterator[None]:
        yield

    @contextlib.contextmanager
    def calling(self, phase: str, count: int) -> Iterator[None]:
        yield


class Limit(System):
    name = "limit"
    title = "the limit"
    api = "LIMIT"

    def directory(self, node: int) -> Path:
        return self.testbed.directory(self.name)


class Polling(System):
    """Nothing but a request and its reply."""

    name = "polling"
    title = "round trip, polling"
    wait = "poll"

    def round_trips(self, reply: int, count: int) -> float:
        """How many it makes in a second."""
        with self.moving("round trip", reply * count):
            return float(self.testbed.run(self.testbed.build / "bench/roundtrip", self.wait, reply,
                                          count))


class Sleeping(Polling):
    name = "sleeping"
    title = "round trip, sleeping"
    wait = "sleep"


@functools.cache
def cluster_on(testbed: Testbed, servers: int) -> Cluster:
    return Cluster(testbed, servers, NODES, hadafs_transport="tcp")


class Fuse(System):
    name = "fuse"
    title = "FUSE"
    file_system = "lwfs"
    bypasses = False

    def __init__(self, testbed: Testbed, servers: int = 1) -> None:
        super().__init__(testbed)
        self.cluster = cluster_on(testbed, servers)

    def directory(self, node: int) -> Path:
        return self.cluster.node(node) / self.file_system

    @contextlib.contextmanager
    def moving(self, phase: str, size: int) -> Iterator[None]:
        before = self.cluster.totals(f"{phase}_bytes")
        with super().moving(phase, size):
            yield
        after = self.cluster.totals(f"{phase}_bytes")
        served, through_mount = after[0] - before[0], after[1] - before[1]
        self.require(served >= size, f"the server saw {served} of a {phase}'s {size} bytes")
        self.require(through_mount < size * self.spill if self.bypasses else through_mount >= size,
                     f"the mount saw {through_mount} of a {phase}'s {size} bytes")

    @contextlib.contextmanager
    def calling(self, phase: str, count: int) -> Iterator[None]:
        before = self.cluster.totals("requests")
        with super().calling(phase, count):
            yield
        after = self.cluster.totals("requests")
        served, through_mount = after[0] - before[0], after[1] - before[1]
        self.require(served >= count, f"the server saw {served} of {count} {phase}s")
        if self.bypasses and phase == "stat":
            self.require(through_mount < count / 10,
                         f"the mount made {through_mount} requests for {count} stats")


class Libio(Fuse):
    name = "libio"
    title = "LIBIO"
    bypasses = True

    def launcher(self, node: int) -> list[Word]:
        return self.cluster.command(node, "run", "--")


class Hadafs(Libio):
    """As on nodes that have no server of their own: the mounts and LIBIO use TCP."""

    name = "hadafs"
    title = "HADAFS"
    file_system = "hadafs"

    def launcher(self, node: int) -> list[Word]:
        return ["env", "HADAFS_TRANSPORT=tcp", *super().launcher(node)]


class Preloaded(Local):
    """The local disk, for a program that has LIBIO loaded and no use for it."""

    name = "preloaded"
    title = "local disk, LIBIO loaded"

    def launcher(self, node: int) -> list[Word]:
        return cluster_on(self.testbed, 1).command(node, "run", "--")


class PreloadedUnmounted(Local):
    """The same on a node that mounts nothing, where LIBIO must look at every path."""

    name = "preloaded-unmounted"
    title = "local disk, LIBIO loaded, nothing mounted"

    def __init__(self, testbed: Testbed) -> None:
        super().__init__(testbed)
        self._top = testbed.directory("unmounted")
        testbed.run(testbed.spillway, "up", self._top, "--no-mount")

    def launcher(self, node: int) -> list[Word]:
        return [self.testbed.spillway, "-c", self._top / "spillway.conf", "run", "--"]


class Sshfs(System):
    """
    Without ssh: a bare sftp-server on the socket, so that it pays for no encryption. buflimit
    bounds the backlog of small writes, which otherwise costs sftp-server quadratic time.
    """

    name = "sshfs"
    title = "sshfs"
    packages = ("sshfs", "openssh-sftp-server", "socat")
    port = 22022

    def __init__(self, testbed: Testbed) -> None:
        super().__init__(testbed)
        export = testbed.directory("sshfs/export")
        testbed.start("socat", f"TCP-LISTEN:{self.port},bind=127.0.0.1,fork,nodelay",
                      "EXEC:/usr/lib/openssh/sftp-server,nofork")
        wait_until(lambda: is_listening(self.port), "socat to listen")
        for mount in map(self.directory, range(NODES)):
            mount.mkdir()
            testbed.run("sshfs", "-o", f"directport={self.port},workaround=buflimit",
                        f"127.0.0.1:{export}", mount)


class Glusterfs(System):
    """One volume of one brick, by its FUSE client."""

    name = "glusterfs"
    title = "GlusterFS"
    packages = ("glusterfs-server",)

    def __init__(self, testbed: Testbed) -> None:
        super().__init__(testbed)
        for fixed in "/var/lib/glusterd", "/var/log/glusterfs":
            testbed.run("mount", "--mkdir", "-t", "tmpfs", "tmpfs", fixed)
        brick = f"{socket.gethostname()}:{testbed.directory('glusterfs/brick')}"
        testbed.run("glusterd")
        testbed.run("gluster", "--mode=script", "volume", "create", "peer", brick, "force")
        testbed.run("gluster", "--mode=script", "volume", "start", "peer")
        for mount in map(self.directory, range(NODES)):
            mount.mkdir()
            testbed.run("glusterfs", "--volfile-server=127.0.0.1", "--volfile-id=peer", mount)


_IN_ORDER: list[type[System]] = [
    Local, Preloaded, PreloadedUnmounted, Limit, Polling, Sleeping, Fuse, Libio, Hadafs, Sshfs,
    Glusterfs, *BURST_SYSTEMS, *STAGE_SYSTEMS, *IMAGE_SYSTEMS, *WATCHED_SYSTEMS, *RDMA_SYSTEMS]
SYSTEMS = {system.name: system for system in _IN_ORDER}
