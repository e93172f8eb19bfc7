"""Ways to get a tree onto the global file system: by hadash, by the two mounts, and locally."""
import functools
import json
from pathlib import Path

from .burst_systems import group_on
from .system import System
from .testbed import Testbed

SERVERS = 3


@functools.cache
def written_to_hadafs(testbed: Testbed, tree: Path) -> Path:
    """As a job would: each node writes some of the tree's entries, through its mount."""
    mount = group_on(testbed, SERVERS).mount
    testbed.run("mkdir", mount / tree.name)
    for node in range(SERVERS):
        own = mount.parent / f"node{node}" / mount.name if node else mount
        testbed.run("cp", "-r", *sorted(tree.iterdir())[node::SERVERS], own / tree.name)
    return mount / tree.name


class LocalCopy(System):
    name = "cp"
    title = "local cp"

    def source(self, tree: Path) -> Path:
        """Where this system has the files of the local `tree`."""
        return tree

    def directory(self, node: int) -> Path:
        """Where the copies end up, on the local disk."""
        return self.testbed.directory(self.name)

    def copy(self, source: Path, name: str) -> None:
        self.testbed.run("cp", "-a", source, self.directory(0) / name)


class Rsync(LocalCopy):
    name = "rsync"
    title = "rsync between the mounts"
    packages = ("rsync",)

    def source(self, tree: Path) -> Path:
        return written_to_hadafs(self.testbed, tree)

    def directory(self, node: int) -> Path:
        return group_on(self.testbed, SERVERS).mount.with_name("global")

    def copy(self, source: Path, name: str) -> None:
        self.testbed.run("rsync", "-a", f"{source}/", self.directory(0).with_name("lwfs") / name)


class StageOut(Rsync):
    name = "stage-out"
    title = "hadash stage-out"
    packages = ()

    def copy(self, source: Path, name: str) -> None:
        hadash = self.testbed.spillway.parents[1] / "hadash/hadash"
        task = json.loads(self.testbed.run(hadash, "-c", group_on(self.testbed, SERVERS).config,
                                           "stage-out", "--json", f"{source}/",
                                           self.directory(0) / name))
        self.require(task["bytes_copied"] == task["bytes"], "the servers skipped some bytes")


STAGE_SYSTEMS = (LocalCopy, Rsync, StageOut)
