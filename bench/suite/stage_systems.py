"""Ways to get a tree onto the global file system: by hadash, by the two mounts, and locally."""
import functools
import json
from pathlib import Path
from typing import Any

from .burst_systems import group_on
from .system import System
from .testbed import Testbed, Word

SERVERS = 3


def export(testbed: Testbed) -> Path:
    """The group's global file system, which is a directory of the local disk."""
    return group_on(testbed, SERVERS).top / "global"


def hadash(testbed: Testbed, *words: Word) -> Any:
    return json.loads(testbed.run(testbed.hadash, "--json", "-c",
                                  group_on(testbed, SERVERS).config, *words))


@functools.cache
def staged_in(testbed: Testbed, tree: Path) -> Path:
    mount = group_on(testbed, SERVERS).top / "hadafs"
    hadash(testbed, "stage-in", tree, mount)
    return mount / tree.name


class LocalCopy(System):
    name = "cp"
    title = "local cp"

    def source(self, tree: Path) -> Path:
        """Where this system has the files of the local `tree`."""
        return tree

    def copy(self, source: Path, name: str) -> None:
        """Makes `name` in the export."""
        self.testbed.run("cp", "-a", source, export(self.testbed) / name)


class Rsync(LocalCopy):
    name = "rsync"
    title = "rsync between the mounts"
    packages = ("rsync",)

    def source(self, tree: Path) -> Path:
        return staged_in(self.testbed, tree)

    def copy(self, source: Path, name: str) -> None:
        self.testbed.run("rsync", "-a", f"{source}/", export(self.testbed).with_name("lwfs") / name)


class StageOut(LocalCopy):
    name = "stage-out"
    title = "hadash stage-out"

    def source(self, tree: Path) -> Path:
        return staged_in(self.testbed, tree)

    def copy(self, source: Path, name: str) -> None:
        task = hadash(self.testbed, "stage-out", f"{source}/", export(self.testbed) / name)
        self.require(task["bytes_copied"] == task["bytes"], "the servers skipped some bytes")


STAGE_SYSTEMS = (LocalCopy, Rsync, StageOut)
