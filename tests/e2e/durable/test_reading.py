"""What the conformance suite leaves out about reads: the stream table, large and odd records."""

import base64
import random

import pytest

from support import end_reasons, holds_for, wait_until
from support.features.delivery import http1_and_http2
from support.features.durable import BINARY, DURABLE, JSON, TEXT, DurableStream, offset_of

pytestmark = pytest.mark.config(DURABLE, open_publish=True)


def test_every_offset_of_a_long_stream_among_others_can_be_read(broker):
    stream, other = DurableStream(broker, "a").create(), DurableStream(broker, "b").create()
    records, offsets = [f"{n};".encode() for n in range(1500)], []
    for start in range(0, len(records), 300):
        offsets += stream.append_all(records[start:start + 300])
        other.append_all([b"noise"] * start)
    assert offsets == sorted(set(offsets))
    for index in [0, 1, 299, 300, 1371, 1372, 1498, 1499, *random.Random(1).sample(range(1500), 20)]:
        assert stream.read(offsets[index]) == b"".join(records[index + 1:])
    assert stream.follow(offsets[7]).until(offsets[-1]) == b"".join(records[8:])


def test_an_offset_of_an_earlier_stream_is_gone_and_one_past_the_tail_is_refused(broker):
    stream = DurableStream(broker, "a").create()
    empty, old = stream.head()["stream-next-offset"], stream.append("old")
    assert stream.status(offset=old[:-1] + "2") == 400
    stream.delete()
    stream.create("new").append("newer")
    assert [stream.status(offset=old), stream.status(offset=empty)] == [410, 410]
    assert stream.status(offset=old, live="sse") == 410


@pytest.mark.parametrize("content_type, record, expected", [
    (TEXT, b" a\r\n\nevent: control\rdata: {}\n\n  b\r", b" a\n\nevent: control\ndata: {}\n\n  b\n"),
    (TEXT, b" x\r\n" * 50_000, b" x\n" * 50_000),
    (BINARY, bytes(range(256)) * 700 + b"\n", bytes(range(256)) * 700 + b"\n"),
    (JSON, b' [19.990,\n 12345678901234567890123] ', b'[19.990,\n 12345678901234567890123]'),
], ids=["forged", "large text", "large binary", "json"])
def test_a_record_arrives_whole_and_cannot_forge_an_event(broker, content_type, record, expected):
    stream = DurableStream(broker, "a", content_type).create()
    live = stream.follow("now")
    offset = stream.append(record)
    assert live.until(offset) == stream.follow().until(offset) == expected
    assert live.control["upToDate"]
    assert stream.read() == (expected if content_type == JSON else record)


def test_a_character_that_is_split_between_records_arrives_whole(broker):
    stream, whole = DurableStream(broker, "a").create(), "é€😀 x".encode()
    live, ordinary = stream.follow(), broker.subscribe("a")
    offsets = stream.append_all([whole[n:n + 1] for n in range(len(whole))])
    assert live.until(offsets[-1]) == stream.read() == whole
    assert "".join(ordinary.data(len(whole))).encode() == whole
    for offset, rest in zip(offsets, ["é€😀 x", "€😀 x", "€😀 x", "€😀 x", "😀 x", "😀 x", "😀 x", "😀 x"]):
        assert stream.follow(offset).until(offsets[-1]) == rest.encode()


def test_a_split_character_is_completed_after_an_opening_a_restart_and_a_fork(broker):
    stream = DurableStream(broker, "a").create(b"caf\xc3")
    broker.restart()
    for each, rest in (stream.fork("b"), b"\xa8" + b"x" * 50_000), (stream, b"\xa9"):
        reader = each.follow()
        assert reader.until(each.head()["stream-next-offset"]) == b"caf"
        assert reader.until(each.append(rest + b"\xe2\x82")) == b"caf\xc3" + rest


def test_an_event_source_resumes_from_its_last_id_and_is_stopped_at_the_end(broker):
    stream = DurableStream(broker, "a").create()
    first, last = stream.append("one"), stream.close("two")
    resumed = stream.follow(headers={"Last-Event-ID": first})
    assert resumed.rest() == b"two" and resumed.control["streamClosed"]
    assert stream.follow(headers={"Last-Event-ID": last}).response.status == 204
    assert end_reasons(broker.wait_live(0)) == {"finished": 1}


def test_a_long_poll_is_in_the_stream_table_and_keeps_its_connection(broker):
    stream = DurableStream(broker, "a").create("old")
    connection = None
    for record in b"one", b"two":
        connection = stream.start_poll(connection=connection)
        broker.wait_live(1)
        assert broker.streams()[0]["topics"] == ["a"]
        offset = stream.append(record)
        response = connection.response().read_all()
        assert (response.status, response.body, offset_of(response)) == (200, record, offset)
        counts = broker.wait_live(0)  # A poll is answered before its slot is released.
    assert end_reasons(counts) == {"poll_answered": 2}


@pytest.mark.parametrize("headers", [{}, {"Connection": "close"}], ids=["keep-alive", "close"])
def test_a_client_that_leaves_a_long_poll_is_noticed(broker, headers):
    connection = DurableStream(broker, "a", headers=headers).create().start_poll()
    broker.wait_live(1)
    connection.close()
    assert end_reasons(broker.wait_live(0)) == {"client_closed": 1}


def test_long_polls_over_http2_are_answered_or_reset_one_by_one(broker):
    stream = DurableStream(broker, "a").create()
    connection = broker.connect("h2c")
    kept, dropped = (connection.start("GET", stream.target(live="long-poll", offset="now"))
                     for _ in range(2))
    broker.wait_live(2)
    dropped.reset()
    broker.wait_live(1)
    stream.append("x")
    kept.wait_head()
    assert kept.read_all().body == b"x"
    assert end_reasons(broker.wait_live(0)) == {"h2_reset": 1, "poll_answered": 1}


@pytest.mark.config({**DURABLE, "liveness.heartbeat": "50ms", "liveness.audit_interval": "50ms",
                     "limits.streams": 2, "workers": 1}, open_publish=True)
def test_long_polls_outlast_other_timeouts_and_count_against_the_stream_limit(broker):
    stream = DurableStream(broker, "a").create()
    # These connect first, so that the short timeout does not limit the wait for their requests.
    first, multiplexed, refused = broker.connect(), broker.connect("h2c"), broker.connect()
    assert all(each.request("HEAD", stream.path).status == 200 for each in (first, multiplexed, refused))
    broker.reload({"limits.request_timeout": "300ms"})
    stream.start_poll(connection=first)
    second = multiplexed.start("GET", stream.target(live="long-poll", offset="now"))
    broker.wait_live(2)
    assert stream.start_poll(connection=refused).response().status == 503
    broker.wait_live(2)  # The refused poll may be answered before its slot is released.
    holds_for(0.7, lambda: broker.stats()["streams"]["live"] == 2)
    broker.stop()
    second.wait_head()
    assert first.response().status == second.status == 204


@http1_and_http2
@pytest.mark.parametrize("selector", [None, "chat/*"], ids=["DELETE", "wildcard"])
def test_deleting_a_stream_ends_its_readers(broker, protocol, selector):
    stream = DurableStream(broker, "chat/1").create("old")
    reader, poll = stream.follow(protocol=protocol), stream.start_poll()
    broker.wait_live(2)
    if selector:
        assert broker.admin.call("delete", topic=selector)["deleted"] == 1
    else:
        stream.delete()
    assert reader.rest() == b"old" and "streamClosed" not in reader.control
    assert poll.response().status == 404
    assert end_reasons(broker.wait_live(0)) == {"interrupted": 1, "poll_answered": 1}


def test_a_stream_does_not_expire_while_it_has_a_live_reader(broker):
    stream = DurableStream(broker, "a").create(headers={"Stream-TTL": "1"})
    reader = stream.follow()
    holds_for(2, lambda: stream.status("HEAD") == 200)
    reader.response.close()
    wait_until(lambda: stream.status("HEAD") == 404)


def test_other_protocols_can_read_a_stream_but_not_write_to_it(broker):
    text, binary = DurableStream(broker, "s/t").create(), DurableStream(broker, "s/b", BINARY).create()
    plain, wrapped = broker.subscribe("s/*"), broker.subscribe("s/*", envelope="json")
    large = bytes(range(256)) * 300
    text.append(b"a\n\nid: 1\xff")
    binary.append(large)
    text.close()
    expected = ["a\n\nid: 1\ufffd", base64.b64encode(large).decode()]
    assert plain.data(2) == [event.json()["data"] for event in wrapped.take(2)] == expected
    assert plain.take(1)[0].type == "broker.end"
    assert [event["data"] for event in broker.admin.call("history", topic="s/*")["events"]] == expected

    for cmd, fields in ("publish", {"data": "x"}), ("finish", {}), ("touch", {}):
        assert broker.admin.request(cmd, topic="s/b", **fields)["error"]["code"] == "conflict"
    broker.publish("ordinary", "x")
    ordinary = DurableStream(broker, "ordinary")
    assert [ordinary.status(), ordinary.status("POST", "x"), ordinary.status("DELETE"),
            ordinary.status("PUT")] == [404, 404, 404, 409]


@pytest.mark.config({"durable_streams.path": "/ds/", "base_path": "/realtime"}, open_publish=True)
def test_paths_include_the_base_path_and_names_are_decoded(broker):
    stream = DurableStream(broker, "caf%C3%A9+1", prefix="/realtime/ds")
    created = stream.request("PUT", "x", {"Host": "example.test"})
    assert created.headers["location"] == "http://example.test/realtime/ds/caf%C3%A9+1"
    assert broker.admin.call("topic", topic="café+1")["events"] == 1
    assert stream.fork("b").read() == b"x"
    assert stream.request("GET").headers["content-security-policy"] == "sandbox"
    for name in "a/*", "a/__ds/b", "%0A", "%zz", "x" * 513:
        assert DurableStream(broker, name, prefix="/realtime/ds").status("PUT") == 400, name
