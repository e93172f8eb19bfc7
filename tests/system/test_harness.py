"""What the harness itself promises the machine that runs it."""
import os
import signal
import sys

from harness.commands import Command, has_ended
from harness.needs import need
from harness.waiting import PATIENCE, wait_until

RUN_WITH_A_DAEMON = """
import signal, sys
from harness import commands, mounts, undertaker
with undertaker.standing_by(sys.argv[1], mounts.enter_private_namespace()):
    print(commands.Command(["sleep", "infinity"]).pid, flush=True)
    signal.pause()
"""


def test_killed_run_leaves_no_daemon_and_ends_no_other(private_mounts, modules, scratch):
    need(private_mounts, "root, and namespaces")
    top = scratch / "top"
    top.mkdir()
    with (Command(["sleep", "infinity"]) as bystander,
          Command([sys.executable, "-c", RUN_WITH_A_DAEMON, top], cwd=modules) as run):
        wait_until(lambda: run.output()[0].endswith("\n"), "the daemon's id")
        with open(os.pidfd_open(int(run.output()[0]))) as daemon:
            run.send_signal(signal.SIGKILL)
            if not has_ended(daemon, PATIENCE):
                signal.pidfd_send_signal(daemon.fileno(), signal.SIGKILL)
                raise AssertionError("the daemon outlived its run")
        wait_until(lambda: not top.exists(), "the run's directory to go")
        assert bystander.is_running()
