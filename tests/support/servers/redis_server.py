"""A real redis-server, or Sentinel, in a folder of its own."""

import contextlib
import signal
import socket
import subprocess

from ..network import reserve_port
from ..programs import find_program
from ..waiting import DEADLINE, wait_until


class RedisError(Exception):
    pass


class RedisServer:
    """`settings` are lines of its configuration file."""

    def __init__(self, folder, *settings, sentinel=False):
        self.port = reserve_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self.folder = folder / f"redis-{self.port}"
        self.folder.mkdir()
        self.process = None
        file = self.folder / "redis.conf"
        common = [f"port {self.port}", "bind 127.0.0.1", f"dir {self.folder}", "logfile log"]
        if not sentinel:
            common += ['save ""', "repl-diskless-sync-delay 0", "hz 100"]
        file.write_text("\n".join([*common, *settings, ""]))
        self._command = [find_program("redis-server"), file, *["--sentinel"] * sentinel]

    def start(self):
        self.process = subprocess.Popen(self._command, stdin=subprocess.DEVNULL)
        wait_until(self._answers, "Redis to start")
        return self

    def _answers(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        try:
            return self.call("PING")
        except ConnectionError:
            return False
        except RedisError as error:
            return not str(error).startswith("LOADING")

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()
        self.process = None

    def save_and_stop(self):
        with contextlib.suppress(ConnectionError):
            self.call("SHUTDOWN", "SAVE")
        self.process.wait(DEADLINE)

    @contextlib.contextmanager
    def paused(self):
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def follow(self, master):
        """Makes this server a replica of `master`, and waits until it has caught up."""
        self.call("REPLICAOF", "127.0.0.1", master.port)
        self.wait_caught_up(master)

    def wait_caught_up(self, master):
        mark = master.call("INCR", "in-step")
        wait_until(lambda: self._answers() and self.call("GET", "in-step") == str(mark)
                   and "state=online" in master.call("INFO", "replication"), "the replica")

    def call(self, *words):
        with socket.create_connection(("127.0.0.1", self.port), DEADLINE) as connection:
            encoded = [str(word).encode() for word in words]
            connection.sendall(b"*%d\r\n" % len(encoded) + b"".join(
                b"$%d\r\n%s\r\n" % (len(word), word) for word in encoded))
            with connection.makefile("rb") as replies:
                return _read_reply(replies)


def _read_reply(replies):
    line = replies.readline().decode()
    if not line:
        raise ConnectionError("Redis closed the connection")
    kind, value = line[0], line[1:-2]
    if kind == "-":
        raise RedisError(value)
    if kind == "+":
        return value
    if kind == ":":
        return int(value)
    if int(value) < 0:
        return None
    if kind == "*":
        return [_read_reply(replies) for _ in range(int(value))]
    return replies.read(int(value) + 2)[:-2].decode(errors="replace")
