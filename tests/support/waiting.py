"""Waiting for conditions. No test sleeps for a fixed time and then looks."""

import inspect
import time

# Seconds that anything may take before a test gives up. Generous: the machine may be loaded.
DEADLINE = 20.0


def wait_until(condition, what=None, timeout=DEADLINE):
    """Polls until condition() is true, and returns its value."""
    __tracebackhide__ = True
    give_up = time.monotonic() + timeout
    pause = 0.002
    while not (value := condition()):
        if time.monotonic() > give_up:
            raise AssertionError(f"timed out after {timeout} s: {what or _source(condition)}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.05)
    return value


def holds_for(seconds, condition, what=None):
    """Shows that something does not happen: condition() must stay true for this long."""
    __tracebackhide__ = True
    until = time.monotonic() + seconds
    while condition():
        if time.monotonic() > until:
            return
        time.sleep(0.02)
    raise AssertionError(f"did not hold for {seconds} s: {what or _source(condition)}")


def _source(condition):
    try:
        return inspect.getsource(condition).strip()
    except (OSError, TypeError):
        return repr(condition)
