"""Runs of spillway-bench that several comparisons make, each with the proof of its route."""
import contextlib
import mmap
import random
import re
from collections.abc import Sequence
from pathlib import Path

from .system import System
from .testbed import Word

KIB = 1024
MIB = 1024 * KIB
HARD_TRANSFER = 47_008  # IO500's
PHASES = ("write", "read")
MADV_POPULATE_WRITE = 23
META_FLAGS = {"create": "-C", "stat": "-T", "read": "-E", "remove": "-r"}


def warm_memory(size: int) -> None:
    """A virtual machine hands idle memory back to its host, and is slow when it next touches it."""
    with mmap.mmap(-1, size, mmap.MAP_PRIVATE) as memory:
        with contextlib.suppress(OSError):  # it is only quicker with huge pages
            memory.madvise(mmap.MADV_HUGEPAGE)
        memory.madvise(MADV_POPULATE_WRITE)


def kibibytes(path: str | Path, field: str) -> int:
    """From a file of /proc."""
    return int(re.findall(rf"^{field}:\s*(\d+)", Path(path).read_text(), re.MULTILINE)[0])


class Data:
    """Files under a new name and with a new pattern, which hold `total` bytes together."""

    def __init__(self, system: System, total: int, *options: Word) -> None:
        self._system = system
        self._total = total
        self._name = system.testbed.new_name()
        self._options = [*options, "-G", random.randrange(1, 1 << 32)]

    def _run(self, nodes: Sequence[int], phase: str, *flags: Word) -> float:
        warm_memory(2 * self._total)  # for the client's cache and the server's
        with self._system.moving(phase, self._total):
            [result] = self._system.bench_on(nodes, self._name, "data", *self._options, *flags,
                                             "-o")
        return float(result["mib_per_second"])

    def write(self, nodes: Sequence[int], *flags: Word) -> float:
        """With a process on each of `nodes`. Gives the MiB a second."""
        return self._run(nodes, "write", "-w", "-k", *flags)

    def read(self, nodes: Sequence[int], checks_all: bool, *flags: Word) -> float:
        """The same, and then removes the files."""
        return self._run(nodes, "read", "-r", *(["-R"] if checks_all else []), *flags)

    def forget(self, nodes: Sequence[int]) -> None:
        """Makes the writers' nodes drop the pages of files that another node has removed."""
        self._system.testbed.run("rm", "-f", self._system.directory(nodes[0]) / self._name,
                                 *(self._system.directory(node) / f"{self._name}.{rank:08}"
                                   for rank, node in enumerate(nodes)))


def write_then_read(system: System, writers: Sequence[int], readers: Sequence[int], total: int,
                    is_warm_up: bool, *options: Word) -> list[float]:
    data = Data(system, total, *options)
    rates = [data.write(writers), data.read(readers, is_warm_up)]
    data.forget(writers)
    return rates


class Names:
    """A new directory, for `files` small files of each process."""

    def __init__(self, system: System, files: int, *options: Word) -> None:
        self._system = system
        self._files = files
        self._options = options
        self.name = system.testbed.new_name()
        system.testbed.run("mkdir", system.directory(0) / self.name)

    def run(self, nodes: Sequence[int], phase: str) -> float:
        """With a process on each of `nodes`. Gives the operations a second."""
        with self._system.calling(phase, self._files * len(nodes)):
            [result] = self._system.bench_on(nodes, self.name, "meta", "-n", self._files,
                                             *self._options, META_FLAGS[phase], "-d")
        return float(result["operations_per_second"])
