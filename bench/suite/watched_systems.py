"""Two clusters that differ only in whether servers and clients monitor."""
import contextlib
import json
from collections.abc import Iterator

from .system import System
from .testbed import Testbed, Word, wait_until


class Unwatched(System):
    name = "unmonitored"
    title = "not monitored"
    monitoring = "no"

    def __init__(self, testbed: Testbed) -> None:
        super().__init__(testbed)
        self.top = testbed.directory(self.name)
        self.spillway: list[Word] = [testbed.spillway, "-c", self.top / "spillway.conf"]
        self._launcher: list[Word] = []
        testbed.run(testbed.spillway, "up", self.top)
        testbed.run(testbed.spillway, "down", self.top)
        config = self.top / "spillway.conf"
        config.write_text(config.read_text().replace(
            "[cluster]\n", f"[cluster]\nmonitoring = {self.monitoring}\n"))
        testbed.run(testbed.spillway, "up", self.top)

    def launcher(self, node: int) -> list[Word]:
        return self._launcher

    @contextlib.contextmanager
    def job(self, way: str, size: int) -> Iterator[str]:
        """Programs in the block are one job, which writes and reads `size` bytes by `way`."""
        name = self.testbed.new_name()
        libio: list[Word] = [*self.spillway, "run", "--"] if way == "libio" else []
        self._launcher = ["env", f"SPILLWAY_JOB={name}", *libio]
        yield name


class Watched(Unwatched):
    name = "monitored"
    title = "monitored"
    monitoring = "yes"

    @contextlib.contextmanager
    def job(self, way: str, size: int) -> Iterator[str]:
        with super().job(way, size) as name:
            yield name

        def is_counted() -> bool:
            report = json.loads(self.testbed.run(*self.spillway, "report", "--job", name, "--json"))
            return bool(report["read_bytes"] == report["ways"][way]["write_bytes"] == size)

        wait_until(is_counted, "the monitor to count every call")


WATCHED_SYSTEMS: list[type[System]] = [Watched, Unwatched]
