"""Finding and running programs: the broker, and the third-party clients and servers."""

import contextlib
import os
import select
import shutil
import subprocess
from pathlib import Path

import pytest

from .waiting import DEADLINE

REPO = Path(__file__).resolve().parents[2]


def build_dir(variant):
    return REPO / "build" if variant == "release" else REPO / "build" / variant


def find_program(name):
    """A program's path. An ordinary user's PATH leaves out sbin, where nft and nginx are."""
    path = shutil.which(name, path=os.environ["PATH"] + ":/usr/sbin:/sbin")
    if not path:
        pytest.fail(f"{name} is not installed; `make test` installs it")
    return path


def node_command(script, *arguments):
    """Runs ES module source. Give it cwd=REPO / "tests/node", where its imports are found."""
    return [find_program("node"), "--input-type=module", "--eval", script, "--", *arguments]


@contextlib.contextmanager
def spawn(command, **options):
    """A child process with its output in a pipe, killed when the block is left."""
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, **options}
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.kill()


class LineReader:
    """Lines from a pipe or a socket, under a deadline. A timeout loses nothing."""

    def __init__(self, source):
        self._source = source
        self._pending = bytearray()

    def line(self, timeout=DEADLINE):
        """The next line, without its LF. Raises TimeoutError, or EOFError at the end."""
        poller = select.poll()
        poller.register(self._source, select.POLLIN)
        while (end := self._pending.find(b"\n")) < 0:
            if not poller.poll(timeout * 1000):
                raise TimeoutError(f"no line in {timeout} s; got {bytes(self._pending[:200])}")
            data = os.read(self._source.fileno(), 1 << 16)
            if not data:
                raise EOFError(f"the input ended after {bytes(self._pending[:200])}")
            self._pending += data
        line = self._pending[:end].decode()
        del self._pending[:end + 1]
        return line
