"""
The things that are compared. Each has NODES clients that share no cache, so a file that is written
on one is cold on the next, while the server still has it in memory.
"""
import contextlib
import functools
import json
import socket
from collections.abc import Iterator
from pathlib import Path

from .burst_systems import BURST_SYSTEMS
from .image_systems import IMAGE_SYSTEMS
from .rdma_systems import RDMA_SYSTEMS
from .stage_systems import STAGE_SYSTEMS
from .system import System as System
from .testbed import Testbed, Word, is_listening, wait_until
from .watched_systems import WATCHED_SYSTEMS

NODES = 3


class Local(System):
    name = "local"
    title = "local disk"

    def directory(self, node: int) -> Path:
        return self.testbed.directory(self.name)

    @contextlib.contextmanager
    def moving(self, node: int, phase: str, size: int) -> Iterator[None]:
        yield


class Limit(System):
    name = "limit"
    title = "the limit"
    api = "LIMIT"

    def directory(self, node: int) -> Path:
        return self.testbed.directory(self.name)


class Cluster:
    """What `spillway up` starts."""

    def __init__(self, testbed: Testbed) -> None:
        self._testbed = testbed
        self._top = testbed.directory("spillway")
        testbed.run(testbed.spillway, "up", self._top, "--nodes", NODES)

    def node(self, node: int) -> Path:
        return self._top / f"node{node}" if node else self._top

    def command(self, node: int, *words: Word) -> list[Word]:
        return [self._testbed.spillway, "-c", self.node(node) / "spillway.conf", *words]

    def totals(self, node: int, counter: str) -> tuple[int, int]:
        """The sum of `counter` over the servers, and over the mounts."""
        status = json.loads(self._testbed.run(*self.command(node, "status", "--json")))
        return (sum(server[counter] for server in status["servers"]),
                sum(mount[counter] for mount in status["mounts"]))


@functools.cache
def cluster_on(testbed: Testbed) -> Cluster:
    return Cluster(testbed)


class Fuse(System):
    name = "fuse"
    title = "FUSE"
    bypasses = False

    def __init__(self, testbed: Testbed) -> None:
        super().__init__(testbed)
        self.cluster = cluster_on(testbed)

    def directory(self, node: int) -> Path:
        return self.cluster.node(node) / "lwfs"

    @contextlib.contextmanager
    def moving(self, node: int, phase: str, size: int) -> Iterator[None]:
        before = self.cluster.totals(node, f"{phase}_bytes")
        with super().moving(node, phase, size):
            yield
        after = self.cluster.totals(node, f"{phase}_bytes")
        served, through_mount = after[0] - before[0], after[1] - before[1]
        self.require(served >= size, f"the server saw {served} of a {phase}'s {size} bytes")
        self.require(through_mount < size / 100 if self.bypasses else through_mount >= size,
                     f"the mount saw {through_mount} of a {phase}'s {size} bytes")


class Libio(Fuse):
    name = "libio"
    title = "LIBIO"
    bypasses = True

    def launcher(self, node: int) -> list[Word]:
        return self.cluster.command(node, "run", "--")


class Preloaded(Local):
    """The local disk, for a program that has LIBIO loaded and no use for it."""

    name = "preloaded"
    title = "local disk, LIBIO loaded"

    def launcher(self, node: int) -> list[Word]:
        return cluster_on(self.testbed).command(node, "run", "--")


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


SYSTEMS: dict[str, type[System]] = {
    system.name: system for system in (Local, Preloaded, Limit, Fuse, Libio, Sshfs, Glusterfs)
}
SYSTEMS[PreloadedUnmounted.name] = PreloadedUnmounted
SYSTEMS.update((system.name, system) for system in BURST_SYSTEMS)
SYSTEMS.update((system.name, system) for system in STAGE_SYSTEMS)
SYSTEMS.update((system.name, system) for system in IMAGE_SYSTEMS)
SYSTEMS.update((system.name, system) for system in WATCHED_SYSTEMS)
SYSTEMS.update((system.name, system) for system in RDMA_SYSTEMS)
