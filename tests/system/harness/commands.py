"""Running programs so that none of them, however stuck in a mount, can hang the tests."""
import contextlib
import os
import select
import shlex
import signal
import subprocess
import tempfile
from pathlib import Path

from .users import ME
from .waiting import PATIENCE, Hung, wait_until

SEARCH_PATH = "/usr/sbin:/usr/bin:/sbin:/bin:/usr/local/sbin:/usr/local/bin"

# Open MPI keeps to this host: shared memory between ranks, loopback for control.
ENVIRONMENT = {
    "PATH": SEARCH_PATH,
    "LC_ALL": "C",
    "HOME": "/nonexistent",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_plm": "isolated",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OPENBLAS_NUM_THREADS": "1",
    **{name: value for name, value in os.environ.items() if name.startswith("OPENBLAS_")},
}


def has_ended(pidfd, timeout=0):
    watch = select.poll()
    watch.register(pidfd, select.POLLIN)
    return bool(watch.poll(None if timeout is None else timeout * 1000))


class Command:
    """
    A running program, in a session of its own. Its output goes to files, since a daemon or a
    stuck child would hold a pipe open for ever. As a context manager, it is stopped on exit.
    """

    def __init__(self, argv, *, env=None, user=ME, cwd=None, stdin=subprocess.DEVNULL):
        self.argv = [str(word) for word in argv]
        self._outputs = [tempfile.TemporaryFile("a+b") for _ in range(2)]
        # Popen waits for the exec, so the change of directory, which may hang, comes after it.
        enter = ["env", f"--chdir={cwd}"] if cwd else []
        self._child = subprocess.Popen(
            enter + self.argv, env={**ENVIRONMENT, **(env or {})}, cwd="/", stdin=stdin,
            stdout=self._outputs[0], stderr=self._outputs[1], start_new_session=True,
            umask=0o022, **user.credentials())
        self.pid = self._child.pid
        self.pidfd = os.pidfd_open(self.pid)
        self._result = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def __str__(self):
        return shlex.join(self.argv)

    def output(self):
        """What it has written so far, as (stdout, stderr)."""
        return tuple(os.pread(file.fileno(), 1 << 24, 0).decode(errors="replace")
                     for file in self._outputs)

    def is_running(self):
        return self._result is None and not has_ended(self.pidfd)

    def send_signal(self, number):
        signal.pidfd_send_signal(self.pidfd, number)

    def wait(self, timeout=PATIENCE):
        """Returns a CompletedProcess, or stops the program and raises Hung."""
        if self._result is None and not has_ended(self.pidfd, timeout):
            self.send_signal(signal.SIGTERM)  # mpirun's ranks have process groups of their own
            has_ended(self.pidfd, 2)
            raise Hung(f"{self} did not end in {timeout:g} s\n{self.stop().stderr}")
        return self.stop()

    def stop(self):
        """Kills what is left of its process group."""
        if self._result is None:
            # The child has not been reaped, so the group's id is still ours.
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
            has_ended(self.pidfd, 5)  # one that is stuck in a mount outlives even SIGKILL
            self._result = subprocess.CompletedProcess(
                self.argv, self._child.poll(), *self.output())
            os.close(self.pidfd)
            for file in self._outputs:
                file.close()
        return self._result


def run(argv, *, check=True, timeout=PATIENCE, **options):
    """Runs a program to its end and returns a CompletedProcess. `options` are Command's."""
    with Command(argv, **options) as command:
        result = command.wait(timeout)
    if check and result.returncode != 0:
        raise AssertionError(
            f"{command} exited {result.returncode}\n{result.stdout[-2000:]}{result.stderr[-4000:]}")
    return result


def find_processes(predicate):
    """The ids of the processes whose /proc directory satisfies `predicate`."""
    found = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            if predicate(f"/proc/{name}"):
                found.append(int(name))
    return found


def read_threads(pid, name):
    """The file `name` of each of the process's threads, from /proc."""
    texts = []
    for thread in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            texts.append((thread / name).read_text())
    return texts


def pause_process(pid):
    """One thread takes the signal, and the others run on until that one has had a turn."""
    os.kill(pid, signal.SIGSTOP)
    wait_until(lambda: all(text.rpartition(")")[2].split()[0] == "T"
                           for text in read_threads(pid, "stat")), "a pause")


def end_process(pid, number=signal.SIGKILL):
    """Signals a process that need not be our child, and waits until it has ended."""
    try:
        pidfd = os.pidfd_open(pid)
    except ProcessLookupError:
        return
    try:
        with contextlib.suppress(ProcessLookupError):
            signal.pidfd_send_signal(pidfd, number)
        if not has_ended(pidfd, PATIENCE):
            raise Hung(f"process {pid} outlived {signal.Signals(number).name}")
    finally:
        os.close(pidfd)
