"""Clears up after a run that was killed before it could, as an impatient pytest-xdist does."""
import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

from .commands import end_process, find_processes, run
from .mounts import detach_mounts_under


@contextlib.contextmanager
def standing_by(top, has_namespace):
    """
    When this process ends, so do the programs that are installed under `top`; and if it has made
    itself a mount namespace, all others that it started in there.
    """
    namespace = os.readlink("/proc/thread-self/ns/mnt") if has_namespace else ""
    with subprocess.Popen([sys.executable, "-B", "-m", __name__, top, namespace, str(os.getpid())],
                          stdin=subprocess.PIPE, cwd=Path(__file__).parents[1],
                          start_new_session=True):
        yield


def clear_up(top, namespace, run_pid):
    def is_left(proc):
        return int(Path(proc).name) not in (run_pid, os.getpid()) and (
            os.readlink(f"{proc}/ns/mnt") == namespace
            or Path(os.readlink(f"{proc}/exe")).is_relative_to(top))

    while left := find_processes(is_left):
        for pid in left:  # all at once: one that is stuck in a mount ends only with its daemon
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        for pid in left:
            end_process(pid)
    detach_mounts_under(top)
    run(["rm", "-rf", "--one-file-system", top])


if __name__ == "__main__":
    sys.stdin.read()
    clear_up(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]))
