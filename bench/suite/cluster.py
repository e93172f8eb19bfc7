"""What `spillway up` starts."""
import json
from pathlib import Path
from typing import Any

from .testbed import Testbed, Word


class Cluster:
    """Its nodes share no cache, and node K starts on server K."""

    def __init__(self, testbed: Testbed, servers: int = 1, nodes: int = 1,
                 hadafs_transport: str = "auto") -> None:
        self.testbed = testbed
        self.top = testbed.directory(f"cluster-{testbed.new_name()}")
        self.config = self.top / "spillway.conf"
        testbed.run("env", f"HADAFS_TRANSPORT={hadafs_transport}", testbed.spillway, "up", self.top,
                    "--servers", servers, "--nodes", nodes)

    def node(self, node: int) -> Path:
        return self.top / f"node{node}" if node else self.top

    def command(self, node: int, *words: Word) -> list[Word]:
        return [self.testbed.spillway, "-c", self.node(node) / "spillway.conf", *words]

    def status(self) -> Any:
        return json.loads(self.testbed.run(*self.command(0, "status", "--json")))

    def totals(self, counter: str) -> tuple[int, int]:
        """The sum of `counter` over the servers, and over the mounts."""
        status = self.status()
        return (sum(server[counter] for server in status["servers"]),
                sum(mount[counter] for mount in status["mounts"]))

    def process(self, name: str) -> Path:
        """Where /proc has that server or mount."""
        return Path("/proc", (self.top / f"run/{name}.pid").read_text().strip())

    def stop(self) -> None:
        self.testbed.run(self.testbed.spillway, "down", self.top)
