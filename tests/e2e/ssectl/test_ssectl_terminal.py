"""ssectl on a real terminal, in tmux: top, and what tail and watch show people."""

import re
import shlex
import subprocess

import pytest

from support import DEADLINE, block_streams, find_program, publishing, wait_until

MARKUP = "<b>#[fg=red]%s</b>日本"
pytestmark = pytest.mark.config({"liveness": {
    "stuck_after": "300ms", "audit_interval": "20ms", "drain_timeout": "200ms"}})


class Terminal:
    """A shell in a tmux server of its own."""

    def __init__(self, broker):
        self.broker = broker
        self.tmux("new-session", "-d", "-x", "110", "-y", "30",
                  "env -u NO_COLOR PS1='$ ' HISTFILE=/dev/null bash --norc --noprofile")

    def tmux(self, *arguments):
        command = [find_program("tmux"), "-u", "-f", "/dev/null", "-S", self.broker.folder / "tmux"]
        return subprocess.run([*command, *arguments], check=True, capture_output=True,
                              encoding="utf-8", timeout=DEADLINE).stdout

    def run(self, *arguments, before="", after=""):
        self.press("-l", f"{before} {shlex.join(self.broker.ssectl_command(*arguments))} {after}\n")

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def screen(self, *options):
        return self.tmux("capture-pane", "-p", *options)

    def wait_for(self, pattern):
        try:
            return wait_until(lambda: re.search(pattern, self.screen(), re.M), pattern).string
        except AssertionError:
            print(self.screen())
            raise


@pytest.fixture
def terminal(broker):
    instance = Terminal(broker)
    yield instance
    instance.tmux("kill-server")


def test_top_shows_who_is_stuck_and_why_and_closes_the_chosen_one(broker, terminal):
    subscribers = [broker.subscribe(MARKUP) for _ in range(2)]
    block_streams(broker, MARKUP, 2)
    terminal.run("top", "--interval", "50ms")
    # The pattern runs to the last line, because tmux may show a frame that is only partly drawn.
    screen = terminal.wait_for(r"^> \S+ +not_reading.*\n  \S+ +not_reading(.*\n)+q quit")
    assert screen.count(MARKUP) == 3 and "connected but takes no bytes" in screen
    assert all(str(pid) in screen for pid in broker.worker_pids())
    assert "\x1b[" in terminal.screen("-e")

    chosen = re.search(r"^  (\S+) +not_reading", screen, re.M)[1]
    terminal.press("c")
    terminal.wait_for("Close stream")
    terminal.press("n", "Down", "c")
    terminal.wait_for(f"Close stream {chosen}\\?")
    terminal.press("y")
    assert broker.end_reason(chosen) == "closed_by_admin"
    terminal.wait_for(r"1 live +1 stuck")
    assert len(broker.streams(state="blocked")) == 1
    for subscriber in subscribers:
        subscriber.reset()


def test_top_shows_each_topics_rate_and_orders_by_it(broker, terminal):
    broker.subscribe("popular")
    terminal.run("top", "--interval", "50ms")
    with publishing(broker, "busy"):
        popular, busy = r".* popular +1 +0 +0\n", r".* busy +0 +[1-9][\d.]* +[\d,]+\n"
        terminal.wait_for(f"EVENTS/S +RETAINED\n{popular}{busy}")
        terminal.press("t")
        terminal.wait_for(f"EVENTS/S +RETAINED\n{busy}")


def test_top_follows_the_terminals_size_and_honours_no_color(broker, terminal):
    subscriber = broker.subscribe("long/" * 100)
    block_streams(broker, "long/" * 100)
    terminal.run("top", "--interval", "50ms", before="NO_COLOR=1")
    terminal.wait_for("^> ")
    for width, height in ((60, 16), (8, 3), (200, 50)):
        terminal.tmux("resize-window", "-x", str(width), "-y", str(height))
        terminal.wait_for(rf"\Asse-br.*\n(.*\n){{{height - 2}}}q quit.*\n\Z")
    assert "\x1b[" not in terminal.screen("-e")
    subscriber.reset()


@pytest.mark.plain_only
@pytest.mark.parametrize("key, status", [("q", 0), ("C-c", 0), ("C-z", 148)])
def test_top_restores_the_terminal_even_while_the_broker_is_stopped(broker, terminal, key, status):
    terminal.run("top", "--interval", "50ms", before="echo earlier; modes=$(stty -g);",
                 after='; echo "status $?"; [ "$modes" = "$(stty -g)" ] && echo restored')
    terminal.wait_for("No stuck or leaked streams")
    with broker.paused(broker.pid):
        terminal.press(key)
        screen = terminal.wait_for(f"^status {status}\nrestored$")
    assert re.search("^earlier$", screen, re.M) and "No stuck" not in screen
    assert terminal.tmux("display", "-p", "#{cursor_flag}#{wrap_flag}#{alternate_on}") == "110\n"


def test_top_says_when_the_broker_is_gone_and_finds_it_again(broker, terminal):
    terminal.run("top", "--interval", "50ms")
    terminal.wait_for(" HEALTHY")
    broker.stop()
    terminal.wait_for("NO ANSWER")
    broker.start()
    terminal.wait_for(" HEALTHY")


@pytest.mark.plain_only
def test_top_says_when_the_broker_is_stopped(broker, terminal):
    terminal.run("top", "--interval", "50ms")
    terminal.wait_for(" HEALTHY")
    with broker.paused(broker.pid):
        terminal.wait_for("NO ANSWER.*\nThe broker has not answered")
    terminal.wait_for(" HEALTHY")


def test_top_prints_one_plain_report_into_a_pipe(broker):
    subscriber = broker.subscribe(MARKUP)
    block_streams(broker, MARKUP)
    wait_until(lambda: broker.admin.listing("stuck", state="blocked"))
    result = broker.ssectl("top", "--interval", "20ms")
    assert result.returncode == 0 and "\x1b" not in result.stdout
    assert re.search(f"^  {subscriber.stream_id} +stuck.*{re.escape(MARKUP)}$", result.stdout, re.M)
    assert result.stdout.count("0/s published") == 1
    subscriber.reset()


def test_data_cannot_control_the_terminal_through_tail(broker, terminal):
    broker.publish("a", "\x1b]2;title\x07\u009b2J\tb\nc", event="note")
    terminal.run("tail", "a", "--replay", "all")
    terminal.wait_for(r"^note: \\x1b\]2;title\\x07\\u009b2J\s+b\nc$")


def test_watch_writes_readable_lines_on_a_terminal(broker, terminal):
    terminal.run("watch")
    terminal.wait_for("watching")
    subscriber = broker.subscribe(MARKUP)
    terminal.wait_for(rf"^[\d:]+  opened +id {subscriber.stream_id} .* topics {re.escape(MARKUP)}$")
