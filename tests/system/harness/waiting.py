"""Waiting for a condition, with a deadline."""
import time

# How long anything may take before it counts as hung. No test asserts that something is fast.
PATIENCE = 60.0


class Hung(AssertionError):
    """A deadline passed."""


def wait_until(condition, what, timeout=PATIENCE):
    """Returns the first true value of condition()."""
    deadline = time.monotonic() + timeout
    pause = 0.002
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise Hung(f"waited {timeout:g} s for {what}")
        time.sleep(pause)
        pause = min(2 * pause, 0.05)
    return value
