"""A long-lived Python process that makes system calls on a test's behalf."""
import functools
import os
import select
import signal
import socket
import sys

from . import worker
from .commands import Command
from .waiting import PATIENCE, Hung, wait_until


class Interrupted(Exception):
    """The call ended in KeyboardInterrupt, which, raised here, would end the whole run."""


class Died(AssertionError):
    """The process ended before it answered."""


class _RemoteOs:
    def __init__(self, process):
        self._process = process

    def __getattr__(self, name):
        return functools.partial(self._process.call, getattr(os, name))


class Process:
    """
    `process.call(function, ...)` runs any function that can be imported, and returns its value or
    raises its exception. `process.os.write(...)` is short for `process.call(os.write, ...)`.
    """

    def __init__(self, launcher, modules, python=sys.executable, **options):
        self._channel, far_end = socket.socketpair()
        self._channel.settimeout(PATIENCE)
        program = (f"import sys; sys.path.insert(0, {str(modules)!r}); "
                   "from harness.worker import serve; serve()")
        with far_end:
            self.command = Command([*launcher, python, "-IB", "-c", program], stdin=far_end,
                                   **options)
        self.os = _RemoteOs(self)
        self._calling = None

    def begin(self, function, *arguments, **keywords):
        """Starts a call, whose outcome result() gives."""
        self._calling = function.__name__
        self._channel.sendall(worker.encode((function, arguments, keywords)))

    def has_answered(self, timeout=0):
        return bool(select.select([self._channel], [], [], timeout)[0])

    def result(self, timeout=PATIENCE):
        if not select.select([self._channel, self.command.pidfd], [], [], timeout)[0]:
            raise Hung(f"{self._calling} did not return in {timeout:g} s")
        try:
            if not self.has_answered():
                raise EOFError
            value, error, trace = worker.decode(self._channel.recv)
        except (EOFError, ConnectionError):
            ended = self.command.wait()
            raise Died(f"exit {ended.returncode} in {self._calling}\n{ended.stderr}") from None
        self._calling = None
        if isinstance(error, KeyboardInterrupt):
            raise Interrupted(trace)
        if error is not None:
            raise error from Exception(f"in the child process:\n{trace}")
        return value

    def call(self, function, *arguments, **keywords):
        self.begin(function, *arguments, **keywords)
        return self.result()

    def begin_blocking(self, function, *arguments, **keywords):
        """Starts a call that must block, and returns once the process sleeps in it."""
        self.call(id, function)  # start-up and imports also sleep
        idle = wait_until(self._sleeping_in, "the process to await a call")
        self.begin(function, *arguments, **keywords)
        wait_until(lambda: self.has_answered() or self._sleeping_in() not in (None, idle),
                   f"{function.__name__} to block")
        if self.has_answered(0.1):
            raise AssertionError(f"{function.__name__} did not wait: it gave {self.result()!r}")

    def _sleeping_in(self):
        """The number and first argument of the system call it sleeps in, or None."""
        with open(f"/proc/{self.command.pid}/syscall") as file:
            fields = file.read().split()
        return fields[:2] if len(fields) > 3 else None

    def kill(self, number=signal.SIGKILL):
        """Sends a signal that must end the process, and returns the exit status."""
        self.command.send_signal(number)
        return self.command.wait().returncode

    def exit(self):
        """Lets the process end normally, as it must before LIBIO writes its report."""
        self._channel.close()
        ended = self.command.wait()
        assert ended.returncode == 0, f"exit {ended.returncode}\n{ended.stderr}"

    def stop(self):
        self._channel.close()
        return self.command.stop()


def together(processes, function, *arguments):
    """Has process N call function(N, *arguments), all at the same time. Returns their values."""
    for process in processes:
        process.call(id, function)  # so that none is still importing when the others start
    for rank, process in enumerate(processes):
        process.begin(function, rank, *arguments)
    return [process.result() for process in processes]
