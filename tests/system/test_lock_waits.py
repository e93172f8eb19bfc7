"""A wait for a lock can be interrupted, and holds up nobody else."""
import collections
import signal
import threading
from pathlib import Path

import pytest

from harness import locks
from harness.cases import create, get, put
from harness.process import Interrupted
from harness.waiting import wait_until

WAITERS = 50


def raise_on_sigint():
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.mark.parametrize("kind", locks.KINDS)
def test_interrupted_wait_ends_and_is_not_granted_later(workdir, kind):
    holder, interrupted, killed, newcomer = processes = [workdir.process() for _ in range(4)]
    fds = {process: process.call(create, "f") for process in processes}
    holder.call(locks.lock, kind, fds[holder])
    interrupted.call(raise_on_sigint)
    for waiter in (interrupted, killed):
        waiter.begin_blocking(locks.lock, kind, fds[waiter])

    interrupted.command.send_signal(signal.SIGINT)
    with pytest.raises(Interrupted):
        interrupted.result()
    assert killed.kill() == -signal.SIGKILL

    holder.call(locks.unlock, kind, fds[holder])
    newcomer.call(locks.lock, kind, fds[newcomer])
    assert not interrupted.call(locks.try_lock, kind, fds[interrupted])


def take_turns(kind):
    """Has WAITERS threads each take the lock once. Returns how many did."""
    def take_turn(fd):
        locks.lock(kind, fd)
        served.append(fd)
        locks.unlock(kind, fd)

    served = []
    threads = [threading.Thread(target=take_turn, args=[create("f")]) for _ in range(WAITERS)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return len(served)


def most_threads_in_one_call(process):
    """Threads that sleep in the same system call, each with arguments of its own."""
    tasks = Path(f"/proc/{process.command.pid}/task").iterdir()
    calls = {tuple((task / "syscall").read_text().split()[:4]) for task in tasks}
    return max(collections.Counter(call[0] for call in calls).values())


@pytest.mark.parametrize("kind", ["flock", "ofd"])
def test_fifty_waiters_do_not_stall_the_mount(workdir, kind):
    holder, crowd = workdir.process(), workdir.process()
    fd = holder.call(create, "f")
    holder.call(locks.lock, kind, fd)
    crowd.begin(take_turns, kind)
    wait_until(lambda: most_threads_in_one_call(crowd) >= WAITERS, "every thread to wait")

    holder.call(put, "other", b"still serving")
    assert holder.call(get, "other") == b"still serving"
    assert not crowd.has_answered()
    holder.call(locks.unlock, kind, fd)
    assert crowd.result() == WAITERS
