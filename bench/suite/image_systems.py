"""
The ways to read software and data sets that never change. Every trial has a fresh mount, or files
that have been dropped from the page cache. Servers have what they serve in memory.
"""
import contextlib
import functools
import json
import os
import random
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .system import System
from .testbed import Testbed, Word, is_listening, wait_until

ROUND_TRIP_US = 1000
FILES = {"files": 50_000, "few-files": 500}
MODULES = ("numpy", "h5py", "netCDF4")
IMPORT = ("-c", f"import {', '.join(MODULES)}")
STREAM_MIB = 512
PYTHON_ENV = Path(__file__).parents[2] / "scripts/python-env"
PYTHON_PACKAGES = ("python3-numpy", "python3-h5py", "python3-netcdf4")
QEMU_PACKAGES = ("qemu-utils", "qemu-block-extra")


def write_small_files(top: Path, count: int) -> None:
    """Pieces of source text, of 0.5 to 8 KiB, 500 to a directory."""
    text = b"".join(map(Path.read_bytes, sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))))
    dice = random.Random(1)
    for number in range(count):
        directory = top / f"{number // 500:03}"
        directory.mkdir(parents=True, exist_ok=True)
        start = dice.randrange(len(text) - 8192)
        (directory / f"{number:05}").write_bytes(text[start:start + dice.randint(512, 8192)])


def drop_from_cache(files: list[Path]) -> None:
    os.sync()
    for file in files:
        with open(file, "rb") as opened:
            os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


class Library:
    """A cluster with no mounts, the trees on its global file system, and their images."""

    def __init__(self, testbed: Testbed) -> None:
        self._testbed = testbed
        self.top = testbed.directory("library")
        testbed.run(testbed.spillway, "up", self.top, "--no-mount")
        (self.top / "lwfs").mkdir(exist_ok=True)
        self.near = self.top / "spillway.conf"
        self.far = self.top / "far.conf"
        text = self.near.read_text()
        for port, name in enumerate(("lwfsd-0", "rofsd-0"), 7001):
            address = self.server(name)["address"]
            testbed.start(testbed.build / "bench/relay", port, address.split(":")[1], ROUND_TRIP_US)
            wait_until(lambda: is_listening(port), "the relay to listen")
            text = text.replace(address, f"127.0.0.1:{port}")
        self.far.write_text(text)

    def server(self, name: str) -> Any:
        status = self._testbed.run(self._testbed.spillway, "status", "-c", self.near, "--json")
        return next(each for each in json.loads(status)["servers"] if each["name"] == name)

    def rofs(self, *words: Word, config: Path | None = None) -> str:
        program = self._testbed.build / "rofs/rofs"
        return self._testbed.run(program, "-c", config or self.near, *words).strip()

    @functools.cache
    def tree(self, name: str) -> Path:
        path = self.top / "global" / name
        if name == "python":
            self._testbed.run(PYTHON_ENV, path, *MODULES)
        else:
            write_small_files(path, FILES[name])
        return path

    @functools.cache
    def image(self, name: str) -> Path:
        """Builds it, Python's in start-up order, and returns the server's copy."""
        build: list[Word] = ["build", "--quick", "--json", self.tree(name), name]
        built = self.rofs(*build)
        if name == "python":
            trace = self.top / "python.trace"
            self.rofs("trace", name, "-o", trace, "--", self.top / "rofs/python/bin/python",
                      *IMPORT)
            built = self.rofs(*build, "--order-by", trace)
        return self.top / f"images/0/{json.loads(built)['id']}.img"

    @functools.cached_property
    def stream(self) -> Path:
        path = self.top / "stream"
        with open(path, "wb") as file:
            for _ in range(STREAM_MIB):
                file.write(os.urandom(1 << 20))
        os.sync()
        return path


@functools.cache
def library_on(testbed: Testbed) -> Library:
    return Library(testbed)


class Reader(System):
    packages: tuple[str, ...] = PYTHON_PACKAGES

    def __init__(self, testbed: Testbed) -> None:
        super().__init__(testbed)
        self.library = library_on(testbed)
        self.point = testbed.directory(f"{self.name}/point")

    def prepare(self, tree: str) -> None:
        """Whatever comes before the clock starts."""

    def mounted(self, tree: str) -> contextlib.AbstractContextManager[Path]:
        raise NotImplementedError

    def url(self) -> str:
        """Of an iSCSI disk that holds the library's stream."""
        raise NotImplementedError


class Rofs(Reader):
    name = "rofs"
    title = "ROFS"
    packages = PYTHON_PACKAGES + QEMU_PACKAGES
    is_far = False

    def prepare(self, tree: str) -> None:
        self.library.image(tree)

    @contextlib.contextmanager
    def mounted(self, tree: str) -> Iterator[Path]:
        config = self.library.far if self.is_far else self.library.near
        yield Path(self.library.rofs("mount", tree, "--at", self.point, config=config))
        self.library.rofs("umount", self.point)

    @functools.cache
    def url(self) -> str:
        self.library.rofs("publish", "--raw", "--share=everyone", self.library.stream, "stream")
        return self.library.rofs("url", "stream")


class FarRofs(Rofs):
    name = "rofs-far"
    title = "ROFS, 1 ms away"
    is_far = True


class Lwfs(Reader):
    name = "lwfs"
    title = "LWFS"
    is_far = False

    def prepare(self, tree: str) -> None:
        self.library.tree(tree)

    @contextlib.contextmanager
    def mounted(self, tree: str) -> Iterator[Path]:
        self.testbed.run(self.testbed.build / "lwfs/mount.lwfs", "-c",
                         self.library.far if self.is_far else self.library.near)
        yield self.library.top / "lwfs" / tree
        self.testbed.run("umount", self.library.top / "lwfs")


class FarLwfs(Lwfs):
    name = "lwfs-far"
    title = "LWFS, 1 ms away"
    is_far = True


class CachedImage(Reader):
    name = "image-cached"
    title = "local image, in memory"

    @functools.cache
    def copy(self, tree: str) -> Path:
        path = self.point.with_name(tree)
        self.testbed.run("cp", self.library.image(tree), path)
        os.sync()
        return path

    def prepare(self, tree: str) -> None:
        self.copy(tree)

    @contextlib.contextmanager
    def mounted(self, tree: str) -> Iterator[Path]:
        self.testbed.run("mount", "-t", "squashfs", "-o", "loop,ro", self.copy(tree), self.point)
        yield self.point
        self.testbed.run("umount", self.point)


class LocalImage(CachedImage):
    name = "image"
    title = "local image"

    def prepare(self, tree: str) -> None:
        drop_from_cache([self.copy(tree)])


class LocalFiles(Reader):
    """Only their contents are cold. Names and inodes stay cached, which favours this side."""

    name = "files"
    title = "local files"

    def prepare(self, tree: str) -> None:
        if not (self.point / tree).exists():
            self.testbed.run("cp", "-a", self.library.tree(tree), self.point)
        drop_from_cache([path for path in (self.point / tree).rglob("*")
                         if path.is_file() and not path.is_symlink()])

    @contextlib.contextmanager
    def mounted(self, tree: str) -> Iterator[Path]:
        yield self.point / tree


class Tgt(Reader):
    name = "tgt"
    title = "tgt"
    packages = ("tgt", *QEMU_PACKAGES)
    port = 13260
    target = "iqn.2026-01.io.spillway:peer"

    @functools.cache
    def url(self) -> str:
        self.testbed.start("tgtd", "-f", "--iscsi", f"portal=127.0.0.1:{self.port}")
        wait_until(lambda: is_listening(self.port) and any(Path("/run/tgtd").glob("socket.?")),
                   "tgtd to listen")
        steps: list[list[Word]] = [
            ["target", "--op", "new", "-T", self.target],
            ["logicalunit", "--op", "new", "--lun", 1, "-b", self.library.stream],
            ["logicalunit", "--op", "update", "--lun", 1, "--params", "readonly=1"],
            ["target", "--op", "bind", "-I", "127.0.0.1"],
        ]
        for words in steps:
            self.testbed.run("tgtadm", "--lld", "iscsi", "--tid", 1, "--mode", *words)
        return f"iscsi://127.0.0.1:{self.port}/{self.target}/1"


IMAGE_SYSTEMS = (LocalFiles, LocalImage, CachedImage, Rofs, FarRofs, Lwfs, FarLwfs, Tgt)
