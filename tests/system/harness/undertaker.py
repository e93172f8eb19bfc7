"""Clears up after a run that was killed before it could, as an impatient pytest-xdist does."""
import contextlib
import os
import subprocess
import sys
from pathlib import Path

from .commands import end_process, find_processes, run
from .mounts import detach_mounts_under


@contextlib.contextmanager
def standing_by(top):
    """When this process ends, so do the programs that are installed under `top`."""
    with subprocess.Popen([sys.executable, "-B", "-m", __name__, top], stdin=subprocess.PIPE,
                          cwd=Path(__file__).parents[1], start_new_session=True):
        yield


def clear_up(top):
    for pid in find_processes(lambda proc: Path(os.readlink(f"{proc}/exe")).is_relative_to(top)):
        end_process(pid)
    detach_mounts_under(top)
    run(["rm", "-rf", "--one-file-system", top])


if __name__ == "__main__":
    sys.stdin.read()
    clear_up(Path(sys.argv[1]))
