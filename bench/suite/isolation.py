"""
Runs a function in namespaces of its own.

Peers can then use their fixed ports and paths, the loopback counters count this run alone, and
there is nothing to take down: when the first process of a PID namespace ends, for whatever reason,
the kernel kills the rest, and their mounts go with them.
"""
import ctypes
import os
import signal
import socket
import subprocess
import sys
import traceback
from collections.abc import Callable
from typing import NoReturn

from .testbed import ENVIRONMENT, Failure

CLONE_NEWNS = 0x00020000
CLONE_NEWUTS = 0x04000000
CLONE_NEWPID = 0x20000000
CLONE_NEWNET = 0x40000000
PR_SET_PDEATHSIG = 1

STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
HOSTNAME = "testbed"

libc = ctypes.CDLL(None, use_errno=True)


def run_isolated(work: Callable[[], int], own_network: bool = True) -> int:
    """
    Returns the exit status of `work`, or 128 + the signal that stopped it, once all is gone. An
    RDMA device's address is only in the machine's network.
    """
    awaited = {*STOP_SIGNALS, signal.SIGCHLD}
    _unshare(CLONE_NEWPID)
    # They stay blocked, so that a second Ctrl-C can't interrupt the caller's own cleaning up.
    signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    init = _fork(lambda: _be_init(work, own_network))
    with open("/proc/self/ns/pid") as own:  # where later children belong
        libc.setns(own.fileno(), CLONE_NEWPID)
    while (received := signal.sigwait(awaited)) == signal.SIGCHLD:
        ended, status = os.waitpid(init, os.WNOHANG)
        if ended:
            return os.waitstatus_to_exitcode(status)
    os.kill(init, signal.SIGKILL)
    os.waitpid(init, 0)
    return 128 + received


def _unshare(flags: int) -> None:
    if libc.unshare(flags) != 0:
        raise Failure(f"cannot make namespaces: {os.strerror(ctypes.get_errno())}; run as root")


def _fork(work: Callable[[], int]) -> int:
    return os.fork() or _exit_after(work)


def _exit_after(work: Callable[[], int]) -> NoReturn:
    status = 1
    try:
        status = work()
        sys.stdout.flush()
    except (Failure, OSError, subprocess.CalledProcessError) as failure:
        print(f"compare: {str(failure).rstrip()}", file=sys.stderr)
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(status)


def _be_init(work: Callable[[], int], own_network: bool) -> int:
    libc.prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    os.setsid()  # Ctrl-C is for the parent alone
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    _unshare(CLONE_NEWNS | CLONE_NEWUTS | (CLONE_NEWNET if own_network else 0))
    _furnish()
    worker = _fork(work)
    while True:
        ended, status = os.wait()  # daemons are orphans, and ours to reap
        if ended == worker:
            return os.waitstatus_to_exitcode(status)


def _furnish() -> None:
    def run(command: str) -> None:
        subprocess.run(command.split(), check=True, env=ENVIRONMENT)

    run("mount --make-rprivate /")
    run("mount -t proc proc /proc")
    run("mount -t tmpfs tmpfs /run")
    run("mount -t tmpfs tmpfs /dev/shm")
    run("ip link set lo up")
    socket.sethostname(HOSTNAME)
    with open("/run/hosts", "w") as hosts:
        hosts.write(f"127.0.0.1 localhost {HOSTNAME}\n")
    run("mount --bind /run/hosts /etc/hosts")
