"""The benchmark can be trusted: its load generator refuses wrong deliveries, and its tables say
when a target is missed. Nothing here measures speed."""

import json
import shutil
import socket
import subprocess
import sys

import pytest

from support import REPO

sys.path.append(str(REPO))
from bench import docs, tables
from bench.results import Results, Series

pytestmark = pytest.mark.plain_only

HEAD = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"


def event(sequence, topic=0, filler="x" * 96):
    return f"data: {topic:08x}{sequence:08x}{0:016x}{filler}\nid: any\n\n"


def report_on(body, chunk_bytes=4096, hang_up=False):
    """What the load generator says of a stream with this body, where three events are due."""
    pieces = [body[at : at + chunk_bytes].encode() for at in range(0, len(body), chunk_bytes)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        subprocess.Popen([REPO / "build/bench/load", "0"], **pipes) as load,
    ):
        listener.settimeout(30)
        port = listener.getsockname()[1]
        print(f"subscribe address=127.0.0.1:{port}", file=load.stdin, flush=True)
        with listener.accept()[0] as stream:
            assert stream.recv(4096).startswith(b"GET /events?topic=t0 ")
            stream.sendall(HEAD)
            assert load.stdout.readline() == "{}\n"
            print("report deliveries=3", file=load.stdin, flush=True)
            stream.sendall(b"".join(b"%x\r\n%s\r\n" % (len(piece), piece) for piece in pieces))
            if hang_up:
                stream.shutdown(socket.SHUT_WR)
            return json.loads(load.stdout.readline())


@pytest.mark.parametrize("chunk_bytes", [1, 7, 4096])
def test_a_correct_stream_counts_however_it_is_cut(chunk_bytes):
    opening = 'retry: 2000\nevent: broker.open\ndata: {"stream":"s"}\n\n'
    report = report_on(opening + event(0) + ":\n" + event(1) + event(2), chunk_bytes)
    assert report["deliveries"] == sum(count for _, count in report["latencies"]) == 3


WRONG_STREAMS = {
    "lost": (event(0) + event(2), "event 2 where event 1 was due"),
    "repeated": (event(0) + event(0), "event 0 where event 1 was due"),
    "reordered": (event(1) + event(0), "event 1 where event 0 was due"),
    "misrouted": (event(0, topic=0xFA09B1C7), f"an event of topic {0xFA09B1C7}"),
    "shortened": (event(0, filler="x" * 95), "damaged"),
    "altered": (event(0, filler="x" * 95 + "y"), "damaged"),
    "gap": ("event: broker.gap\ndata: {}\n\n", "broker.gap"),
    "cut off": (event(0) + event(1) + event(2)[:-1], "ended a connection"),
}


@pytest.mark.parametrize("fault", WRONG_STREAMS)
def test_a_wrong_delivery_fails_the_run(fault):
    body, complaint = WRONG_STREAMS[fault]
    assert complaint in report_on(body, hang_up=True)["error"]


def table_rows(text):
    lines = [[cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines()]
    return {cells[0]: cells[1:] for cells in lines if cells}


def test_separate_runs_merge_into_a_page_that_shows_losses(tmp_path):
    def save(scenario, server, *costs, failures=()):
        runs = [{"cpu_us": cost} for cost in costs]
        Results(tmp_path).save(Series(scenario, server, "a machine", "0", runs, list(failures)))

    save("unicast", "sse-broker", 1, 30, 10)
    save("unicast", "Nchan", 30)
    save("unicast", "Bun", 5)
    save("churn", "sse-broker", 50, failures=["a gap"])
    save("churn", "Nchan", 40)
    (tmp_path / docs.PAGE).parent.mkdir()
    shutil.copy(REPO / "docs" / docs.PAGE, tmp_path / docs.PAGE)
    docs.write(Results(tmp_path), tmp_path)

    rows = table_rows(tables.render(Results(tmp_path), {"unicast", "churn"})["comparison"])
    assert rows["Unicast: CPU per event"] == [
        "10 µs (1–30)", "30 µs", "3×", "5 µs", "0.5× **(behind)**", "2.5× or more", "yes"]
    assert rows["Churn: CPU per stream"][2:] == ["0.8× **(behind)**", "", "", "1× or more", "**no**"]

    # The page has the same figures as the terminal, without the targets.
    page = (tmp_path / docs.PAGE).read_text(encoding="utf-8")
    for title in "Unicast: CPU per event", "Churn: CPU per stream":
        assert table_rows(page)[title] == rows[title][:5]
    assert "`churn` on sse-broker that did not count: 1" in page
    assert (tmp_path / docs.CHART).read_text(encoding="utf-8").count('class="behind"') == 1
