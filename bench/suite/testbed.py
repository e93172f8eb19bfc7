"""Where a run takes place: the build under test, a scratch directory, and a way to run programs."""
import itertools
import os
import select
import shlex
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

Word = str | int | Path

PATIENCE = 120  # seconds, for any one program

ENVIRONMENT = {
    "PATH": "/usr/sbin:/usr/bin:/sbin:/bin:" + os.environ.get("PATH", ""),
    "LC_ALL": "C",
    "HOME": "/nonexistent",
    # Open MPI keeps to this host, and leaves placing the ranks to the kernel.
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_plm": "isolated",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_ess_singleton_isolated": "1",
    "HWLOC_PLUGINS_PATH": "/nonexistent",  # each rank would look for GPUs
}


class Failure(Exception):
    """Ends the run with a message, rather than with a figure that can't be trusted."""


class Testbed:
    """Only child processes touch a mount, so that a mount that hangs can't hang the run."""

    def __init__(self, build: Path, scratch: Path, rdma_address: str | None = None) -> None:
        self.build = build
        self.rdma_address = rdma_address
        self.spillway = build / "spillway/spillway"
        self.hadash = build / "hadash/hadash"
        self.bench = build / "bench/spillway-bench"
        self.scratch = scratch
        self._environment = {**ENVIRONMENT, "TMPDIR": str(scratch)}
        self._serial = itertools.count()

    def directory(self, name: str) -> Path:
        path = self.scratch / name
        path.mkdir(parents=True, exist_ok=True)
        return path

    def new_name(self) -> str:
        """A file name that no cache has seen."""
        return f"trial-{next(self._serial)}"

    def start(self, *argv: Word) -> None:
        """Starts a server, which ends with the run's namespaces."""
        self._spawn(argv, subprocess.DEVNULL, subprocess.DEVNULL)

    def run(self, *argv: Word) -> str:
        """Runs a program to its end and returns what it printed."""
        return self.time(*argv)[1]

    def time(self, *argv: Word) -> tuple[float, str]:
        """The same, after the seconds that it took."""
        command = shlex.join(map(str, argv))
        # Files, since a daemon that the program leaves behind would hold a pipe open.
        with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
            started = time.perf_counter()
            process = self._spawn(argv, output.fileno(), errors.fileno())
            # Popen's own timeout polls, and so adds up to 50 ms.
            with open(os.pidfd_open(process.pid)) as ending:
                if not select.select([ending], [], [], PATIENCE)[0]:
                    raise Failure(f"{command} did not end in {PATIENCE} s")
            seconds = time.perf_counter() - started
            output.seek(0)
            errors.seek(0)
            if status := process.wait():
                raise Failure(f"{command} exited {status}\n{errors.read() or output.read()}")
            return seconds, output.read()

    def _spawn(self, argv: tuple[Word, ...], stdout: int, stderr: int) -> subprocess.Popen[bytes]:
        return subprocess.Popen(list(map(str, argv)), env=self._environment, cwd=self.scratch,
                                stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr)


def is_listening(port: int) -> bool:
    with socket.socket() as caller:
        return caller.connect_ex(("127.0.0.1", port)) == 0


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise Failure(f"waited {PATIENCE} s for {what}")
        time.sleep(0.02)
