"""The servers under test. Each answers GET and POST on /events?topic=NAME."""

import http.client
import json
import os
import signal
import socket
import subprocess
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from string import Template
from typing import Any

from bench import BUILD, OUTPUT, REPO, RunFailed
from bench.processes import LOAD_CORE, SERVER_CORE, find_program, pinned, tree, wait_until

BROKER = "sse-broker"
NCHAN = "Nchan"
BUN = "Bun"
BUN_PROGRAM = REPO / "bench/bun/node_modules/@oven/bun-linux-x64/bin/bun"


@dataclass(frozen=True)
class Transport:
    tls: bool = False
    http2: int = 0  # streams on each connection; 0 for HTTP/1.1


HTTP1 = Transport()
HTTP1_TLS = Transport(tls=True)
HTTP2 = Transport(http2=100)
HTTP2_TLS = Transport(tls=True, http2=100)


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.socket()) for _ in range(count)]
        for each in sockets:
            each.bind(("127.0.0.1", 0))
        ports = [each.getsockname()[1] for each in sockets]
    return ports


def make_certificate(folder: Path) -> tuple[Path, Path]:
    cert, key = folder / "cert.pem", folder / "key.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost"
    command = [find_program("openssl"), *request.split(), "-out", str(cert), "-keyout", str(key)]
    subprocess.run(command, check=True, capture_output=True)
    return cert, key


class Server:
    """A server's processes, stopped when `stack` closes. Its log is kept under build/bench/."""

    core = SERVER_CORE

    def __init__(self, stack: ExitStack, name: str) -> None:
        self.stack = stack
        self.log = OUTPUT / f"{name}.log"
        self.port, self.tls_port = free_ports(2)
        self.command: Sequence[str | Path] = []

    def start(self) -> None:
        with self.log.open("w") as log:
            options = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self.process = self.stack.enter_context(pinned(self.command, self.core, **options))
        self.stack.push(self._stop_unless_failed)
        wait_until(self._is_up, f"{self.command[0]} to start")

    def stop(self) -> None:
        self.process.terminate()
        self.process.wait(60)

    def kill(self) -> None:
        os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait(60)

    def pids(self) -> list[int]:
        return tree(self.process.pid)

    def address(self, transport: Transport = HTTP1) -> str:
        return f"127.0.0.1:{self.tls_port if transport.tls else self.port}"

    def answers(self) -> bool:
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)
        try:
            connection.request("GET", "/healthz")
            return connection.getresponse().status == 200
        finally:
            connection.close()

    def _stop_unless_failed(self, failure: object, *_: object) -> None:
        """After a failure the server may be hung, so it is left to be killed."""
        if not failure:
            self.stop()

    def _is_up(self) -> bool:
        if self.process.poll() is not None:
            raise RunFailed(f"{self.command[0]} did not start: {self.log.read_text()[-500:]}")
        try:
            return self.answers()
        except ConnectionError:
            return False


class Broker(Server):
    """sse-broker with one worker, its own addresses, `settings` (dotted keys), and defaults."""

    def __init__(
        self, stack: ExitStack, folder: Path, history: Path, tls: bool, settings: dict[str, Any]
    ) -> None:
        super().__init__(stack, folder.name)
        self.admin_path = folder / "admin.sock"
        self.admin_address = f"unix:{self.admin_path}"
        listeners: list[Any] = [{"address": self.address(), "open_publish": True}]
        if tls:
            cert, key = make_certificate(folder)
            files = {"cert": str(cert), "key": str(key)}
            listeners.append({"address": self.address(HTTP1_TLS), "tls": files})
        config: dict[str, Any] = {
            "listen": listeners,
            "workers": 1,
            "admin": {"socket": str(self.admin_path)},
            "history": {"dir": str(history)},
        }
        for dotted, value in settings.items():
            section, _, name = dotted.rpartition(".")
            (config.setdefault(section, {}) if section else config)[name] = value
        (folder / "broker.json").write_text(json.dumps(config))
        self.command = [BUILD / "sse-broker", "--config", folder / "broker.json"]

    def call(self, command: str, **fields: Any) -> dict[str, Any]:
        with socket.socket(socket.AF_UNIX) as connection, connection.makefile() as replies:
            connection.settimeout(60)
            connection.connect(str(self.admin_path))
            connection.sendall(json.dumps({"cmd": command, **fields}).encode() + b"\n")
            reply: dict[str, Any] = json.loads(replies.readline() or "{}")
        if not reply.get("ok"):
            raise RunFailed(f"{command} was refused: {reply}")
        return reply

    def answers(self) -> bool:
        return super().answers() and bool(self.call("health")["healthy"])


class Nchan(Server):
    """nginx with bench/nchan.conf, and the directives in `tuning`."""

    def __init__(
        self, stack: ExitStack, folder: Path, transport: Transport, connections: int, tuning: str
    ) -> None:
        super().__init__(stack, folder.name)
        tls = ""
        if transport.tls:
            cert, key = make_certificate(folder)
            tls = (
                f"listen {self.address(transport)} ssl {'http2' if transport.http2 else ''}"
                f" backlog=4096; ssl_certificate {cert}; ssl_certificate_key {key};"
            )
        # nginx allocates these at its start, so no more than the run needs; but with under a
        # sixteenth of them free it begins to close idle connections.
        slots = connections + connections // 8 + 256
        template = Template((REPO / "bench/nchan.conf").read_text())
        config = folder / "nginx.conf"
        config.write_text(
            template.safe_substitute(ADDRESS=self.address(), TLS=tls, SLOTS=slots, TUNING=tuning)
        )
        self.command = ["nginx", "-p", folder, "-c", config]


class Bun(Server):
    """bench/bun/server.js, which speaks only HTTP/1.1 without TLS."""

    def __init__(self, stack: ExitStack, folder: Path) -> None:
        super().__init__(stack, folder.name)
        self.command = [BUN_PROGRAM, REPO / "bench/bun/server.js", str(self.port)]


class Redis(Server):
    """Redis without persistence. It runs on the load generator's core, not on the brokers'."""

    core = LOAD_CORE

    def __init__(self, stack: ExitStack, folder: Path) -> None:
        super().__init__(stack, folder.name)
        self.url = f"redis://{self.address()}"
        self.command = ["redis-server", "--bind", "127.0.0.1", "--port", str(self.port)]
        self.command += ["--save", "", "--dir", folder]

    def answers(self) -> bool:
        with socket.create_connection(("127.0.0.1", self.port), timeout=10) as connection:
            connection.sendall(b"PING\r\n")
            return connection.recv(16).startswith(b"+PONG")
