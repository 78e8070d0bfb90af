"""The log on standard error: its JSON format, and a reader that stops reading."""

import contextlib
import json
import os
import re
import signal
import socket

import pytest

from support import LineReader
from support.features.delivery import assert_delivers


def test_json_logs_have_one_object_a_line_from_every_process(start_broker):
    broker = start_broker({"log.format": "json", "log.level": "debug"})
    broker.config_file.write_text('{"line\\nbreak \\" \\u001b": 1}')
    assert not broker.admin.request("reload")["ok"]
    broker.stop()
    lines = [json.loads(line) for line in broker.log.splitlines()]
    assert all(line.keys() == {"time", "level", "process", "pid", "message"} for line in lines)
    assert any(line["level"] == "warning" and "reload" in line["message"] for line in lines)


def fill(descriptor):
    os.set_blocking(descriptor, False)
    with contextlib.suppress(BlockingIOError):
        while True:
            os.write(descriptor, b"\n" * 512)
    os.set_blocking(descriptor, True)


@pytest.mark.parametrize("kind", ["pipe", "socket"])
def test_a_log_that_nobody_reads_stalls_nothing_and_counts_its_losses(make_broker, kind):
    ends = os.pipe() if kind == "pipe" else [end.detach() for end in socket.socketpair()]
    with open(ends[0], "rb", buffering=0) as reader, open(ends[1], "wb") as writer:
        fill(ends[1])
        broker = make_broker({"log.level": "debug"}).start(stderr=writer)
        broker.reload()
        assert_delivers(broker)

        reader.read(1 << 24)
        broker.process.send_signal(signal.SIGHUP)
        lines = LineReader(reader)
        while not re.search(r"master.*dropped \d+ log lines", lines.line()):
            pass
    # Now nobody holds the other end, and each line raises SIGPIPE.
    broker.reload()
    assert_delivers(broker)
