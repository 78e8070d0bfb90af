"""ssectl's command line, and its commands that ask the admin socket."""

import json
import re
import subprocess

import pytest

from support import DEADLINE, LineReader, block_streams, spawn, wait_until

COMMANDS = """publish finish touch delete topic history presence topics health stats streams stuck leaked
    ended refused event publishers why watch close revoke pass backup reload upgrade top tail token""".split()


@pytest.fixture
def unstarted(make_broker):
    """A broker that is configured, but not running."""
    return make_broker()


def output(broker, *arguments, **options):
    result = broker.ssectl(*arguments, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.plain_only
def test_every_command_has_help(unstarted):
    overview = output(unstarted, "--help")
    assert re.findall(r"^  ([a-z]+) ", overview, re.M) == COMMANDS
    for command in COMMANDS:
        text = output(unstarted, command, "--help")
        assert text.startswith(f"Usage: ssectl {command} ") and "Example:" in text
    assert output(unstarted, "help", "tail") == output(unstarted, "tail", "-h")
    assert re.fullmatch(r"ssectl [0-9.]+\n", output(unstarted, "--version"))


@pytest.mark.parametrize("arguments, words", [
    ([], "name a command"),
    (["strems"], "did you mean streams?"),
    (["streams", "--subjcet", "a"], "did you mean --subject?"),
    (["streams", "--limit", "0"], "--limit takes a whole number"),
    (["streams", "--state", "asleep"], "one of: opening streaming"),
    (["streams", "--topic"], "--topic needs a value"),
    (["revoke", "u", "--for", "5"], "with a unit"),
    (["publish"], "TOPIC is missing"),
    (["publish", "a", "two", "words"], 'unexpected "words"'),
    (["publish", "a", "x", "--lines"], "takes no DATA"),
    (["close"], "say what to close"),
    (["tail"], "name a topic"),
    (["token", "u"], "name a key"),
])
def test_bad_usage_exits_2_and_says_what_is_wrong(unstarted, arguments, words):
    result = unstarted.ssectl(*arguments)
    assert (result.returncode, result.stdout) == (2, "") and words in result.stderr


def test_without_a_broker_it_exits_3_and_names_the_socket(unstarted):
    for arguments in (["stats"], ["streams"], ["publish", "a", "x"], ["watch"], ["top"], ["tail", "a"]):
        result = unstarted.ssectl(*arguments)
        assert result.returncode == 3 and str(unstarted.admin_socket) in result.stderr


def test_a_stopped_broker_makes_it_exit_3_rather_than_hang(broker):
    with broker.paused(broker.pid):
        for arguments in (["health"], ["top"], ["watch"], ["publish", "a", "--lines"]):
            result = broker.ssectl("--timeout", "50ms", *arguments, input="x\n")
            assert result.returncode == 3 and "did not answer within 50ms" in result.stderr


def test_it_finds_the_default_socket_or_the_one_in_the_environment(make_broker, build):
    broker = make_broker({"admin.socket": None})
    broker.env["RUNTIME_DIRECTORY"] = str(broker.folder)
    broker.start()
    for variables in ({"RUNTIME_DIRECTORY": str(broker.folder)},
                      {"SSE_BROKER_SOCKET": str(broker.admin_socket)}):
        result = subprocess.run([build / "ssectl", "--json", "stats"], env=variables,
                                capture_output=True, timeout=DEADLINE)
        assert json.loads(result.stdout)["master"]["pid"] == broker.pid


def test_stats_shows_the_counts(broker):
    subscriber = broker.subscribe("a")
    broker.publish("a", "x")
    subscriber.take(1)
    wait_until(lambda: broker.stats()["events"]["delivered"] == 1)
    text = output(broker, "stats")
    assert re.search(r"^Streams +1 live +0 stuck", text, re.M) and "1 published   1 delivered" in text
    assert all(re.search(f"^{pid} ", text, re.M) for pid in broker.worker_pids())


def test_json_prints_the_reply_as_the_broker_wrote_it_even_a_refusal(broker):
    broker.admin.call("finish", topic="é/1")
    assert output(broker, "--json", "topics") == (
        '{"ok":true,"topics":[{"topic":"é/1","subscribers":0,"events":0,"bytes":0,"rate":0.00,'
        '"finished":true}],"next":null,"prefixes":[]}\n')
    result = broker.ssectl("publish", "a/*", "x", "--json")
    assert result.returncode == 1 and json.loads(result.stdout)["error"]["code"] == "bad_request"


def test_streams_lists_filters_and_shows_one_in_full(broker):
    assert output(broker, "streams") == "no live streams\n"
    first, second = broker.subscribe("a", "b/*"), broker.subscribe("c", protocol="h2")
    title, *rows = output(broker, "streams").splitlines()
    assert {row.split()[0] for row in rows} == {first.stream_id, second.stream_id}
    assert {row[title.index("TOPICS"):] for row in rows} == {"a, b/*", "c"}
    assert first.stream_id not in output(broker, "streams", "--topic=c").split()
    detail = output(broker, "streams", second.stream_id)
    assert re.search(r"^Protocol +h2\nTLS +yes$", detail, re.M) and "Trail" in detail


def test_a_table_has_every_page_unless_it_is_limited(broker):
    names = [f"t/{number:04}" for number in range(1100)]
    broker.admin.publish_all((name, "x") for name in [*names, "other"])
    assert [row.split()[0] for row in output(broker, "topics", "t/").splitlines()] == ["TOPIC", *names]

    page = broker.ssectl("topics", "t/", "--limit", "2")
    assert len(page.stdout.splitlines()) == 3
    after = re.search(r"--after '(.*)'", page.stderr)[1]
    assert "t/0002" in output(broker, "topics", "--limit", "1", "--after", after)

    pages = output(broker, "--json", "topics", "t/", "--all", "--limit", "500").splitlines()
    assert [row["topic"] for line in pages for row in json.loads(line)["topics"]] == names


def test_text_that_would_move_the_cursor_or_the_line_is_escaped(broker):
    broker.publish("a\u202eb", "x")
    assert "a\\u202eb" in output(broker, "topics")
    assert "\\x1b[2J" in broker.ssectl("\x1b[2J").stderr


def test_close_ends_a_stream_and_ended_gives_the_reason(broker):
    subscriber = broker.subscribe("a")
    assert output(broker, "close", subscriber.stream_id) == "closed 1 stream\n"
    broker.wait_listed("ended", subscriber.stream_id)
    assert output(broker, "close", "--topic", "a") == "closed 0 streams\n"
    assert subscriber.stream_id in output(broker, "ended", "--reason", "closed_by_admin")
    assert output(broker, "ended", "--reason", "stalled") == "no ended streams\n"
    assert "an operator or application closed it" in output(broker, "ended", subscriber.stream_id)


@pytest.mark.config({"liveness": {"stuck_after": "100ms", "audit_interval": "20ms"}})
def test_stuck_explains_the_cause_and_what_to_do(broker):
    assert output(broker, "stuck") == "no stuck streams\n"
    subscriber = broker.subscribe("a")
    block_streams(broker, "a")
    text = wait_until(lambda: "not_reading" in (text := output(broker, "stuck")) and text)
    assert re.search(f"^{subscriber.stream_id} +not_reading", text, re.M)
    assert "connected but takes no bytes" in text and "liveness.stall_timeout" in text
    subscriber.reset()


@pytest.mark.config({"workers": 1, "liveness": {"stuck_after": "100ms", "audit_interval": "20ms"}})
def test_leaked_explains_the_cause_and_health_exits_1(broker):
    broker.expect_leaks = True
    wait_until(lambda: broker.ssectl("health").stdout == "healthy\n")
    subscriber = broker.subscribe("a")
    stream_id = subscriber.stream_id
    with broker.paused(broker.worker_pids()[0]):
        subscriber.reset()
        broker.wait_listed("leaked", stream_id)
        text = output(broker, "leaked")
        assert stream_id in text and "socket_gone: the kernel says" in text and "To do" in text
        health = broker.ssectl("health")
        assert health.returncode == 1 and re.match(r"unhealthy\n  \w", health.stdout)
        assert broker.ssectl("--json", "health").returncode == 1


def test_reload_applies_the_file_or_prints_why_not(broker):
    broker.configure({"retry": "1234ms"})
    assert output(broker, "reload") == "reloaded\n"
    broker.configure({"workers": 3})
    result = broker.ssectl("reload")
    assert result.returncode == 1 and "workers" in result.stderr and "restart" in result.stderr


def test_watch_prints_each_change_at_once_until_the_broker_goes(broker):
    with spawn(broker.ssectl_command("--json", "watch", "--topic", "a")) as watch:
        lines = LineReader(watch.stdout)
        assert lines.line() == '{"ok":true}'
        broker.subscribe("other")
        subscriber = broker.subscribe("a")
        opened = json.loads(lines.line())
        assert (opened["event"], opened["id"]) == ("opened", subscriber.stream_id)
        subscriber.close()
        assert json.loads(lines.line())["reason"] == "client_closed"
        broker.kill()
        assert watch.wait(DEADLINE) == 3
