"""What every system that is compared must offer."""
import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .testbed import Failure, Testbed, Word


class System:
    name: str  # in --systems and in the JSON
    title: str  # in tables
    packages: tuple[str, ...] = ()  # Debian's, beyond what the build needs
    api = "POSIX"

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
    def moving(self, node: int, phase: str, size: int) -> Iterator[None]:
        """Fails unless the `size` bytes that the block writes or reads took the claimed route."""
        before = loopback_bytes()
        yield
        self.require(loopback_bytes() - before >= size, f"part of a {phase} never crossed TCP")

    def require(self, condition: bool, complaint: str) -> None:
        if not condition:
            raise Failure(f"{self.title}: {complaint}, so the figure would mislead")

    def bench(self, node: int, processes: int, command: str, *options: Word) -> list[Any]:
        """Runs spillway-bench, and returns its results."""
        mpirun: list[Word] = ["mpirun", "-np", processes] if processes > 1 else []
        output = self.testbed.run(*mpirun, *self.launcher(node), self.testbed.bench, command,
                                  "-a", self.api, "--json", *options)
        return list(json.loads(output)["results"])


def loopback_bytes() -> int:
    lines = Path("/proc/net/dev").read_text().splitlines()
    return next(int(line.split(":")[1].split()[0]) for line in lines if " lo:" in line)
