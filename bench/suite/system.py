"""What every system that is compared must offer."""
import contextlib
import itertools
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from .testbed import Failure, Testbed, Word

SHARED_FILE_SPILL = 0.1  # LIBIO leaves a file to the mount while others are opening it


class System:
    name: str  # in --systems and in the JSON
    title: str  # in tables
    packages: tuple[str, ...] = ()  # Debian's, beyond what the build needs
    api = "POSIX"
    spill = 0.01  # if it goes round a mount, the share of the bytes that may still go through

    def __init__(self, testbed: Testbed) -> None:
        """Starts the system, and returns when it can be used."""
        self.testbed = testbed

    def directory(self, node: int) -> Path:
        """Where the files are, as `node` sees them."""
        return self.testbed.scratch / self.name / f"node{node}"

    def launcher(self, node: int) -> list[Word]:
        """The words that go before a program."""
        return []

    @contextlib.contextmanager
    def moving(self, phase: str, size: int) -> Iterator[None]:
        """Fails unless the `size` bytes that the block writes or reads took the claimed route."""
        before = loopback_bytes()
        yield
        self.require(loopback_bytes() - before >= size, f"part of a {phase} never crossed TCP")

    @contextlib.contextmanager
    def calling(self, phase: str, count: int) -> Iterator[None]:
        """Fails unless each of the block's `count` calls went to a server."""
        before = loopback_packets()
        yield
        self.require(loopback_packets() - before >= count, f"some {phase}s never crossed TCP")

    def require(self, condition: bool, complaint: str) -> None:
        if not condition:
            raise Failure(f"{self.title}: {complaint}, so the figure would mislead")

    def bench(self, command: str, *options: Word) -> list[Any]:
        """Runs spillway-bench as one process on node 0, and returns its results."""
        return self._results(self._program(0, command, *options))

    def bench_on(self, nodes: Sequence[int], name: str, command: str, *options: Word) -> list[Any]:
        """The same with a process on each of `nodes`. Its last word is its own path to `name`."""
        def program(node: int) -> list[Word]:
            return self._program(node, command, *options, self.directory(node) / name)

        if len(nodes) == 1:
            return self._results(program(nodes[0]))
        words: list[Word] = []
        for node, processes in itertools.groupby(nodes):
            words += [":" if words else "mpirun", "-np", len(list(processes)), *program(node)]
        return self._results(words)

    def _program(self, node: int, command: str, *options: Word) -> list[Word]:
        return [*self.launcher(node), self.testbed.bench, command, "-a", self.api, "--json",
                *options]

    def _results(self, argv: list[Word]) -> list[Any]:
        return list(json.loads(self.testbed.run(*argv))["results"])


def _loopback(column: int) -> int:
    lines = Path("/proc/net/dev").read_text().splitlines()
    return next(int(line.split(":")[1].split()[column]) for line in lines if " lo:" in line)


def loopback_bytes() -> int:
    return _loopback(0)


def loopback_packets() -> int:
    return _loopback(1)
