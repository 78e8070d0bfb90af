"""The admin socket as a protocol: lines, order, errors and back-pressure."""

import json
import socket
import threading

import pytest

from support import LineReader, holds_for, memory_bytes, wait_until

STATS = b'{"cmd":"stats"}\n'


def publish_line(data, more=b""):
    return b'{"cmd":"publish","topic":"t","data":%s%s}\n' % (data, more)


def refusal(admin, line):
    admin.send(line)
    reply = admin.receive()
    assert reply["ok"] is False, line[:100]
    return reply


def test_pipelined_replies_keep_their_order_and_see_earlier_effects(broker):
    requests = []
    for number in range(200):
        requests += [{"cmd": "publish", "topic": f"t{number:03}", "data": "x"}, {"cmd": "nonsense"},
                     {"cmd": "publish", "topic": "", "data": "x"}, {"cmd": "stats"}]
    broker.admin.send(*({**request, "ref": ref} for ref, request in enumerate(requests)))
    replies = [broker.admin.receive() for _ in requests]
    assert [reply["ref"] for reply in replies] == list(range(len(requests)))
    assert [reply["ok"] for reply in replies] == [True, False, False, True] * 200
    assert [reply["events"]["published"] for reply in replies[3::4]] == list(range(1, 201))


@pytest.mark.config({"history.sync": "always"})
def test_a_close_pipelined_after_a_publish_does_not_overtake_it(broker):
    for _ in range(20):
        subscriber = broker.subscribe("t")
        broker.admin.send(publish_line(b'"last words"'), {"cmd": "close", "topic": "t"})
        assert broker.admin.receive()["ok"] and broker.admin.receive()["closed"] == 1
        assert [event.type for event in subscriber.rest()] == ["message", "broker.bye"]


def test_the_reply_echoes_ref_byte_for_byte(broker):
    admin = broker.connect_admin()
    lines = LineReader(admin.socket)
    for ref in (b"19.990", b"1234567890123456789012345", b'"\\u00e9"', b'{"a": [1]}', b"null"):
        admin.send(b'{"ref": %s ,"cmd":"health"}\n' % ref)
        assert lines.line().startswith('{"ok":true,"ref":%s,' % ref.decode())
    admin.send(STATS)
    assert "ref" not in json.loads(lines.line())


def test_data_arrives_as_it_was_written(broker):
    subscriber = broker.subscribe("t")
    values = [b"19.99", b"1234567890123456789012345", b"1E400", b"-0.0", b"null", b"false",
              b'{"b": 1,  "a":["\\u00e9\\n"], "b":2}', b"[" * 500 + b"]" * 500]
    strings = {b'"a\\u0000b"': "a\0b", b'"\\ud83d\\ude00 \xc3\xa9\\/"': "😀 é/", b'""': ""}
    for data in [*values, *strings]:
        broker.admin.send(publish_line(data))
        assert broker.admin.receive()["ok"], data
    expected = [value.decode() for value in values] + list(strings.values())
    assert subscriber.data(len(expected)) == expected


BAD_LINES = {
    b"stats": "object", b"[1]": "object", b'{"cmd":"stats"': "byte 15", b"{}": '"cmd"',
    b'{"cmd":"stats"}{"cmd":"stats"}': "one request a line", b'{"cmd":7}': '"cmd"',
    b'{"cmd":"stats"}\0': "bad JSON", b'{"cmd":"stats","cmd":"stats"}': "twice",
    b'{"cmd":"publish","topic":"t"}': '"data"', b'{"cmd":"publish","data":1}': '"topic"',
    b'{"cmd":"publish","topic":5,"data":1}': '"topic"',
    b'{"cmd":"publish","topic":[],"data":1}': '"topic"',
    b'{"cmd":"publish","topic":["a",1],"data":1}': '"topic"',
    b'{"cmd":"publish","topic":"a/*","data":1}': "topic",
    b'{"cmd":"publish","topic":"a\\u0000","data":1}': "topic",
    publish_line(b'"\xff"'): "UTF-8", publish_line(b'"\\ud800"'): "UTF-8",
    publish_line(b"1", b',"data":2'): '"data" is given twice',
    publish_line(b"1", b',"final":"yes"'): '"final"', publish_line(b"1", b',"key":1'): '"key"',
    publish_line(b"1", b',"event":"a\\nb"'): "event", publish_line(b"1", b',"evnt":"a"'): '"evnt"',
    publish_line(b"1", b',"finish_after":30'): '"finish_after"',
    b'{"cmd":"finish","topic":"t","data":1}': '"data"', b'{"cmd":"close"}': "at least one",
    b'{"cmd":"close","topic":"t","state":"blocked"}': '"state"', b'{"cmd":"close","id":1}': '"id"',
    b'{"cmd":"revoke"}': '"subject"', b'{"cmd":"revoke","subject":"s","for":"soon"}': '"for"',
    b'{"cmd":"streams","limit":0}': '"limit"', b'{"cmd":"streams","limit":"5"}': '"limit"',
    b'{"cmd":"streams","state":"stuck"}': "blocked", b'{"cmd":"stuck","after":"x"}': '"after"',
    b'{"cmd":"ended","reason":"x"}': "client_closed", b'{"cmd":"ended","after":"1-2"}': '"after"',
    b'{"cmd":"topics","sort":"x"}': '"sort"', b'{"cmd":"watch","topic":[]}': '"topic"',
}


def test_a_bad_request_is_refused_with_its_cause_and_changes_nothing(broker):
    for line, cause in BAD_LINES.items():
        error = refusal(broker.admin, line.rstrip(b"\n") + b"\n")["error"]
        assert error["code"] == "bad_request" and cause in error["message"], (line, error)
    error = refusal(broker.admin, b'{"cmd":"stat"}\n')["error"]
    assert error["code"] == "unknown_command" and "stats" in error["message"]
    assert broker.stats()["events"]["published"] == 0


@pytest.mark.config({"limits.event_bytes": "4KiB"})
def test_huge_and_deep_requests_are_refused_with_their_ref_and_the_next_is_served(broker):
    huge = b'"%s"' % (b"x" * (20 << 20))
    cases = [(publish_line(b'"%s"' % (b"x" * 4097), b',"ref":1'), "too_large"),
             (publish_line(huge, b',"ref":1'), "too_large"),
             (b'{"ref":1,"cmd":"publish","topic":"t","data":%s}\n' % huge, "too_large"),
             (publish_line(b"[%s1]" % (b"{}," * 100_000), b',"ref":1'), "too_large"),
             (publish_line(b"[" * 100_000 + b"]" * 100_000, b',"ref":1'), "bad_request"),
             (publish_line(b'"\xff"', b',"ref":1'), "bad_request")]
    for line, code in cases:
        reply = refusal(broker.admin, line)
        assert (reply["error"]["code"], reply["ref"]) == (code, 1)
    assert broker.publish("t", "\x01" * 4096)


@pytest.mark.plain_only
def test_unfinished_lines_cost_bounded_memory_and_short_requests_still_pass(broker):
    senders = [broker.connect_admin() for _ in range(80)]
    for sender in senders:
        sender.send(b'{"cmd":"publish","topic":"t","data":"' + b"x" * (5 << 20))
    assert memory_bytes(broker.pid) < 300 << 20
    assert broker.publish("t", "short")
    assert refusal(senders[-1], b'"}\n')["error"]["code"] == "unavailable"
    for sender in senders:
        sender.close()
    wait_until(lambda: broker.admin.request("publish", topic="t", data="x" * 500_000)["ok"])


def test_lines_may_be_split_or_blank_have_a_bom_or_end_at_a_half_close(broker):
    admin = broker.connect_admin()
    for byte in b'\xef\xbb\xbf{"cmd":"health","ref":1}\r\n\n \t\r\n':
        admin.send(bytes([byte]))
    admin.send(publish_line(b"1", b',"ref":2'), b'{"cmd":"stats","ref":3}')
    admin.socket.shutdown(socket.SHUT_WR)
    assert [(reply["ref"], reply["ok"]) for reply in (admin.receive() for _ in range(3))] == [
        (1, True), (2, True), (3, True)]
    with pytest.raises(EOFError):
        admin.receive()


def test_a_client_that_leaves_without_reading_still_has_everything_published(broker):
    wait_until(lambda: broker.admin.call("health")["healthy"])
    descriptors = broker.descriptors()
    admin = broker.connect_admin()
    admin.send(*[publish_line(b"1") * 999 + STATS] * 10)
    admin.close()
    wait_until(lambda: broker.stats()["events"]["published"] == 9990)
    wait_until(lambda: broker.descriptors() == descriptors)


def test_a_client_that_does_not_read_gets_back_pressure_and_later_every_reply(broker, variant):
    count, padding = 6000, b"p" * 4000
    admin, sent = broker.connect_admin(), []
    memory = memory_bytes(broker.pid)

    def send():
        for number in range(count):
            admin.send(b'{"cmd":"health","ref":[%d,"%s"]}\n' % (number, padding))
            sent.append(number)

    sender = threading.Thread(target=send)
    sender.start()
    wait_until(lambda: len(sent) > 1000)
    holds_for(0.3, lambda: broker.stats() and len(sent) < 2000)
    assert variant == "asan" or memory_bytes(broker.pid) - memory < 8 << 20
    assert [admin.receive()["ref"][0] for _ in range(count)] == list(range(count))
    sender.join()


def test_a_flood_of_publishes_is_slowed_down_and_loses_nothing(start_broker):
    broker = start_broker({"history.sync": "always"})
    admins, line = [broker.connect_admin() for _ in range(3)], publish_line(b'"%s"' % (b"x" * 50_000))
    senders = [threading.Thread(target=admin.send, args=[line * 300]) for admin in admins]
    for sender in senders:
        sender.start()
    assert len({admin.receive()["id"] for admin in admins for _ in range(300)}) == 900
    for sender in senders:
        sender.join()
