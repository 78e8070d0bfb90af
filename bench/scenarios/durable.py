"""Durable Streams: the same load on sse-broker, and then on the protocol's Node reference server.

The broker has its history on disk, and the reference server keeps everything in memory.
"""

import http.client
import json
import socket
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

from bench import REPO, Metrics, RunFailed
from bench.processes import find_program, memory, wait_until_quiet
from bench.servers import Server
from bench.trial import Scenario, Trial

WRITERS = 16
APPENDS = 48_000
# Short streams, so that the reference server is not charged for any cost that grows with length.
APPENDS_PER_STREAM = 500
READERS = 5000
READ_STREAMS = 100
RECORD = json.dumps({"type": "text-delta", "delta": "x" * 93}).encode()


class ReferenceServer(Server):
    def __init__(self, stack: ExitStack) -> None:
        super().__init__(stack, "durable-reference")
        program = REPO / "tests/node/durable/reference-server.js"
        self.command = [find_program("node"), program, str(self.port)]

    def answers(self) -> bool:
        socket.create_connection(("127.0.0.1", self.port), timeout=10).close()
        return True


class Connection:
    """A kept-alive connection. Sending and receiving are apart, so that many can be in flight."""

    def __init__(self, stack: ExitStack, server: Server) -> None:
        address = ("127.0.0.1", server.port)
        self.socket = stack.enter_context(socket.create_connection(address, timeout=60))

    def send(self, method: str, target: str, body: bytes = b"") -> None:
        head = (
            f"{method} /v1/stream/{target} HTTP/1.1\r\nHost: localhost\r\n"
            f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
        )
        self.socket.sendall(head.encode() + body)

    def receive_until(self, ending: bytes) -> bytes:
        received = b""
        while ending not in received:
            if not (piece := self.socket.recv(65536)):
                raise RunFailed(f"the connection closed after {received!r}")
            received += piece
        return received

    def expect_no_content(self) -> None:
        if not (head := self.receive_until(b"\r\n\r\n")).startswith(b"HTTP/1.1 204"):
            raise RunFailed(f"an append was answered with {head!r}")

    def call(self, method: str, target: str, status: int) -> tuple[http.client.HTTPMessage, bytes]:
        self.send(method, target)
        response = http.client.HTTPResponse(self.socket)
        response.begin()
        if response.status != status:
            raise RunFailed(f"{method} {target} was answered with {response.status}")
        return response.headers, response.read()

    def count_records(self, stream: str) -> int:
        """A server may end a page before the tail."""
        count, offset = 0, "-1"
        for _ in range(APPENDS_PER_STREAM):
            headers, body = self.call("GET", f"{stream}?offset={offset}", 200)
            count += len(json.loads(body))
            if "Stream-Up-To-Date" in headers:
                break
            offset = headers["Stream-Next-Offset"]
        return count


def fill_streams(writers: list[Connection], prefix: str, count: int) -> None:
    """Each writer creates a stream, and then has one append to it in flight at a time."""
    for index, writer in enumerate(writers):
        writer.call("PUT", f"{prefix}/{index}", 201)
    for _ in range(count):
        for index, writer in enumerate(writers):
            writer.send("POST", f"{prefix}/{index}", RECORD)
        for writer in writers:
            writer.expect_no_content()


def cpu_per_append(trial: Trial, server: Server) -> float:
    each = trial.size(APPENDS_PER_STREAM)
    rounds = APPENDS // APPENDS_PER_STREAM // WRITERS
    with ExitStack() as stack:
        writers = [Connection(stack, server) for _ in range(WRITERS)]
        # This gives Node's compiler time to optimise.
        for turn in range(2):
            fill_streams(writers, f"warm-up/{turn}", each)
        with trial.measure(server) as usage:
            for turn in range(rounds):
                fill_streams(writers, f"measured/{turn}", each)
        if writers[0].count_records("measured/0/0") != each:
            raise RunFailed("a stream does not hold what was appended")
    return usage.per(rounds * each * WRITERS)["cpu_us"]


def memory_per_reader(trial: Trial, server: Server, live: str) -> float:
    count = trial.size(READERS)
    with ExitStack() as stack:
        writer = Connection(stack, server)

        def open_readers(streams: range) -> list[Connection]:
            readers = []
            for index in streams:
                readers.append(Connection(stack, server))
                readers[-1].send("GET", f"read/{index % READ_STREAMS}?offset=now&live={live}")
                if index % READ_STREAMS == 0:  # so that no listen queue overflows
                    writer.call("GET", "read/0?offset=-1", 200)
            wait_until_quiet(server.pids())
            return readers

        for index in range(READ_STREAMS):
            writer.call("PUT", f"read/{index}", 201)
        # The first readers page in code, which is no cost of a reader.
        readers = open_readers(range(READ_STREAMS))
        before = memory(server.pids()).total
        readers += open_readers(range(count))
        after = memory(server.pids()).total
        writer = Connection(stack, server)
        for index in range(READ_STREAMS):
            writer.send("POST", f"read/{index}", b'"delivered"')
            writer.expect_no_content()
        for reader in readers:
            reader.receive_until(b'"delivered"')
    return (after - before) / count


def compare(trial: Trial, metric: str, measure: Callable[[Trial, Server], float]) -> Metrics:
    ours = measure(trial, trial.broker({"durable_streams": {}}))
    reference = ReferenceServer(trial)
    reference.start()
    theirs = measure(trial, reference)
    return {metric: ours, f"reference_{metric}": theirs, "share_percent": 100 * ours / theirs}


def readers_scenario(live: str) -> Scenario:
    measure = partial(memory_per_reader, live=live)
    return Scenario(f"durable-{live}", partial(compare, metric="reader_bytes", measure=measure))


SCENARIOS = [
    Scenario("durable-appends", partial(compare, metric="cpu_us", measure=cpu_per_append)),
    readers_scenario("sse"),
    readers_scenario("long-poll"),
]
