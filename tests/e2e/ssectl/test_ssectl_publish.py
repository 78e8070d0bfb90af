"""ssectl publish and finish."""

import re
import subprocess

import pytest

from support import DEADLINE, REPO, spawn


def test_publish_delivers_its_argument_or_its_input_exactly(broker):
    subscriber = broker.subscribe("a")
    cases = [(["é \"x\""], ""), (["-5"], ""), (["--", "--lines"], ""), ([""], "unread"),
             ([], " a\n\n\0b\n"), ([], "")]
    for arguments, stdin in cases:
        result = broker.ssectl("publish", "a", *arguments, input=stdin)
        [event] = subscriber.take(1)
        assert event.data == (arguments[-1] if arguments else stdin)
        assert (result.returncode, result.stdout) == (0, event.last_event_id + "\n")


def test_flags_set_more_topics_the_name_the_key_and_the_end(broker):
    subscriber = broker.subscribe("b")
    arguments = ("publish", "a", "x", "--topic", "b", "--event", "note", "--key", "k", "--final")
    assert broker.ssectl(*arguments).stdout == broker.ssectl(*arguments).stdout != ""
    assert [event.type for event in subscriber.rest()] == ["note", "broker.end"]
    refused = broker.ssectl("publish", "b", "y")
    assert refused.returncode == 1 and "topic_finished" in refused.stderr


def test_finish_and_finish_after_end_a_topic(broker):
    first, second = broker.subscribe("a"), broker.subscribe("b")
    assert broker.ssectl("finish", "a").stdout == first.until("broker.end").last_event_id + "\n"
    assert broker.ssectl("publish", "b", "x", "--finish-after", "50ms").returncode == 0
    assert second.until("broker.end").json()["reason"] == "abandoned"


@pytest.mark.parametrize("data, words", [(b"caf\xe9", b"not UTF-8"), ("hi".encode("utf-16"), b"UTF-16")])
def test_input_in_another_encoding_is_refused(broker, data, words):
    result = broker.ssectl("publish", "a", input=data, text=False)
    assert result.returncode == 1 and words in result.stderr
    assert broker.stats()["events"]["published"] == 0


def test_lines_delivers_a_real_file_line_for_line(broker):
    subscriber = broker.subscribe("a")
    text = (REPO / "docs/reference/configuration.md").read_text() * 20
    result = broker.ssectl("publish", "a", "--lines", "--final", input=text)
    lines = text.splitlines()
    assert (result.returncode, result.stdout) == (0, f"published {len(lines):,} events\n")
    *events, end = subscriber.rest()
    assert [event.data for event in events] == lines and end.type == "broker.end"


def test_lines_takes_a_bom_crlf_empty_lines_and_no_final_newline(broker):
    subscriber = broker.subscribe("a")
    result = broker.ssectl("--json", "publish", "a", "--lines", text=False,
                           input=b"\xef\xbb\xbfone\r\n\r\n\n two \r\nlast")
    assert result.returncode == 0 and result.stdout.count(b'{"ok":true,"id":') == 5
    assert subscriber.data(5) == ["one", "", "", " two ", "last"]


def test_lines_from_a_slow_pipe_pass_at_once_and_outlast_a_restart(broker):
    subscriber = broker.subscribe("a")
    with spawn(broker.ssectl_command("publish", "a", "--lines"), stdin=subprocess.PIPE,
               bufsize=0) as publisher:
        for piece, line in ((b"one\ntw", "one"), (b"o\r\n\xc3", "two"), (b"\xa9\n", "é")):
            publisher.stdin.write(piece)
            assert subscriber.data(1) == [line]
        broker.restart()
        subscriber = broker.subscribe("a")
        publisher.stdin.write(b"later")
        publisher.stdin.close()
        assert publisher.wait(DEADLINE) == 0 and subscriber.data(1) == ["later"]


@pytest.mark.config({"limits.event_bytes": "100B"})
def test_a_bad_line_is_named_and_the_others_are_published(broker):
    subscriber = broker.subscribe("a")
    lines = [b"one", b"caf\xe9", b"x" * 101, b"four", b"x" * (17 << 20), b"six"]
    result = broker.ssectl("publish", "a", "--lines", "--final", input=b"\n".join(lines), text=False)
    assert result.returncode == 1 and b"not finishing" in result.stderr
    assert sorted(re.findall(rb"line (\d+): not published", result.stderr)) == [b"2", b"3", b"5"]
    assert subscriber.data(3) == ["one", "four", "six"]


def test_a_refusal_that_would_repeat_stops_the_input_and_accounts_for_every_line(broker):
    broker.admin.call("finish", topic="a")
    result = broker.ssectl("publish", "a", "--lines", input="x\n" * 5000)
    report = re.fullmatch(r"ssectl: line 1: not published: .*topic_finished.*\n"
                          r"ssectl: lines 2 to (\d+): refused as well\n"
                          r"ssectl: stopped: nothing from line (\d+) on was sent\n", result.stderr)
    assert result.returncode == 1 and int(report[1]) + 1 == int(report[2])


def test_losing_the_broker_names_the_unacknowledged_lines_and_a_key_makes_the_retry_safe(broker):
    subscriber = broker.subscribe("a")
    arguments = ("publish", "a", "--lines", "--key", "job")
    with broker.paused(broker.pid):
        result = broker.ssectl("--timeout", "50ms", *arguments, input="1\n2\n3\n")
    assert result.returncode == 3 and "lines 1 to 3: not acknowledged" in result.stderr
    assert broker.ssectl(*arguments, input="1\n2\n3\n4\n").returncode == 0
    assert subscriber.data(4) == ["1", "2", "3", "4"]
