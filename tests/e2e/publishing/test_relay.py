"""POST /events with split: each event of the body is published as it arrives."""

import subprocess
import threading
import time

import pytest

from support import DEADLINE, events_path, holds_for, wait_until
from support.servers.cluster import FORMAT_2
from support.features.delivery import SMALL_HISTORY, flood, http1_and_http2
from support.servers.ai_provider import WORDS, AiProvider
from support.features.relay import Upload, sse
from support.features.tokens import bearer, key_setting, mint
from support.features.upgrades import upgrade

pytestmark = pytest.mark.config({"workers": 1}, open_publish=True, listeners=("plain",))
KEY = {"Idempotency-Key": "answer-1"}


def state(broker, topic="a"):
    return broker.admin.call("topic", topic=topic)["state"]


def wait_state(broker, wanted, topic="a"):
    wait_until(lambda: state(broker, topic) == wanted, f"the topic to be {wanted}")


def stored(broker, topic="a"):
    return [event["data"] for event in broker.admin.call("history", topic=topic)["events"]]


def failure(response):
    reply = response.json()
    assert f"(events stored: {reply['events']})" in reply["error"]["message"]
    return response.status, reply["error"]["code"], reply["events"]


def post(broker, body, headers=None, topic="a", **parameters):
    return broker.request("POST", events_path(topic, **{"split": "sse", **parameters}), headers, body)


@http1_and_http2
def test_the_head_makes_the_topic_known_and_each_event_arrives_before_the_next(broker, protocol):
    upload = Upload(broker, "a", protocol=protocol, final=1, until="stop", event="other")
    wait_state(broker, "open")
    subscriber = broker.subscribe("a", missing=204)
    upload.send(": hello\r\nid: 7\r\nevent: delta\r\ndata: é\r\ndata: 2\r\n\r\ndata: n")
    assert [(event.type, event.data) for event in subscriber.take(1)] == [("delta", "é\n2")]
    response = upload.send("ext\n\nevent: stop\ndata:\n\n").end()
    other, stop, end = subscriber.rest()
    assert (other.type, other.data, stop.type) == ("other", "next", "stop")
    assert end.json()["reason"] == "finished"
    assert response.json() == {"id": stop.id, "events": 3}


def test_lines_are_events_and_without_final_the_topic_stays_open(broker):
    assert post(broker, "", split="lines").json() == {"id": None, "events": 0}
    assert broker.restart().subscribe("a", missing=204).status == 200
    assert post(broker, "\ufeffone\r\n\ndata: three", split="lines").json()["events"] == 3
    assert (stored(broker), state(broker)) == (["one", "", "data: three"], "open")


@pytest.mark.config(SMALL_HISTORY, open_publish=True)
def test_first_and_ttl_count_although_the_head_creates_the_topic(broker):
    flood(broker)
    assert post(broker, sse(1), final=1, first=1, ttl="1h").status == 200
    assert [event.data for event in broker.subscribe("a", format="openai").rest()] == ["1"]
    assert post(broker, sse(1), topic="brief", final=1, first=1, ttl="1s").json()["events"] == 1
    wait_state(broker, "unknown", "brief")


@http1_and_http2
def test_a_body_that_is_cut_off_keeps_its_whole_events_and_abandons_the_topic(broker, protocol):
    Upload(broker, "a", protocol=protocol, final=1).send(sse(1, 2) + "data: 3").cut()
    wait_state(broker, "abandoned")
    assert stored(broker) == ["1", "2"]


@pytest.mark.config({"limits.event_bytes": "1KiB"}, open_publish=True)
def test_a_bad_or_incomplete_body_says_how_many_events_were_stored(broker):
    good = sse(*["x" * 1024] * 2)
    for topic, (body, parameters, expected) in enumerate([
            (": nothing\n\n", {}, (400, "bad_request", 0)),
            ('{"error": "the provider refused"}\n', {}, (400, "bad_request", 0)),
            (good + "data: 3\n", {}, (400, "bad_request", 2)),
            (good, {"until": "[DONE]"}, (400, "bad_request", 2)),
            (good + "event: broker.end\n" + good, {}, (400, "bad_request", 2)),
            (good.encode() + b"data: \xff\n\n", {}, (400, "bad_request", 2)),
            (good + sse("x" * 1025, 4), {}, (413, "too_large", 2))]):
        topic = str(topic)
        assert failure(post(broker, body, topic=topic, final=1, **parameters)) == expected
        assert (state(broker, topic), len(stored(broker, topic))) == ("abandoned", expected[2])


def test_bad_parameters_are_refused_before_the_topic_exists(broker):
    for headers, parameters in [({}, {"split": "words"}), ({}, {"split": None, "until": "x"}),
                                ({"Idempotency-Key": "k" * 250}, {})]:
        assert post(broker, sse(1), headers, **parameters).status == 400
    assert state(broker) == "unknown"


@http1_and_http2
@pytest.mark.parametrize("command, code, after", [("finish", "topic_finished", "finished"),
                                                  ("delete", "topic_deleted", "unknown")])
def test_finishing_or_deleting_the_topic_stops_a_silent_upload(broker, protocol, command, code, after):
    upload = Upload(broker, "a", protocol=protocol, final=1).send(sse(1))
    wait_until(lambda: stored(broker))
    broker.admin.call(command, topic="a")
    assert failure(upload.response()) == (409, code, 1)
    assert state(broker) == after


def test_an_event_that_races_with_a_deletion_does_not_bring_the_topic_back(broker):
    upload = Upload(broker, "a", final=1).send(sse(1))
    wait_until(lambda: stored(broker))
    broker.admin.call("delete", topic="a")
    assert failure(upload.send(sse(2)).response()) == (409, "topic_deleted", 1)
    assert state(broker) == "unknown"


def test_a_key_lets_the_body_be_sent_again_across_a_restart_and_after_the_end(broker):
    keyed = Upload(broker, "a", headers=KEY, final=1).send(sse(1, 2))
    plain = Upload(broker, "b", final=1).send(sse(1))
    wait_until(lambda: len(stored(broker)) == 2 and stored(broker, "b"))
    broker.process.terminate()
    assert failure(keyed.response()) == (503, "unavailable", 2)
    assert failure(plain.response()) == (503, "unavailable", 1)
    keyed.cut(), plain.cut()
    assert broker.wait_exit() == 0
    broker.start()
    assert (state(broker), state(broker, "b")) == ("open", "abandoned")

    first = post(broker, sse(1, 2, 3), KEY, final=1).json()
    assert first["events"] == 3
    assert post(broker, sse(1, 2, 3), KEY, final=1).json() == first
    assert failure(post(broker, sse(1, 2, 3, 4), KEY, final=1)) == (409, "topic_finished", 3)
    assert failure(post(broker, sse(1), final=1)) == (409, "topic_finished", 0)
    assert (stored(broker), state(broker)) == (["1", "2", "3"], "finished")


def check_nothing_follows_a_refused_event(broker):
    broker.publish("elsewhere", "takes the second event's key", key="answer-1:2")
    assert failure(post(broker, sse(1, 2, 3), KEY, topic="c", final=1)) == (
        409, "key_conflict", 1)
    assert (stored(broker, "c"), state(broker, "c")) == (["1"], "abandoned")
    assert post(broker, sse(1), KEY, topic="c", final=1).status == 409


def test_nothing_is_stored_after_an_event_that_the_master_refuses(broker):
    check_nothing_follows_a_refused_event(broker)


@http1_and_http2
@pytest.mark.config({"workers": 1, "limits.idle_timeout": "800ms", "limits.request_timeout": "300ms"},
                    open_publish=True)
def test_the_idle_timeout_applies_to_each_pause_and_comments_keep_the_topic_open(broker, protocol):
    with broker.paused(broker.worker_pids()[0]):  # The timeouts start when the worker accepts.
        upload = Upload(broker, "a", protocol=protocol, final=1).send(sse(1))
    wait_state(broker, "open")
    # This is longer than the timer that abandons the topic if the worker dies.
    until = time.monotonic() + (3.2 if protocol == "h2c" else 1)
    while time.monotonic() < until:
        upload.send(":\n")
        holds_for(0.1, lambda: state(broker) == "open")
    assert failure(upload.response()) == (408, "request_timeout", 1)
    assert state(broker) == "abandoned"


@pytest.mark.config({"limits.idle_timeout": "500ms", "workers": 1}, open_publish=True)
def test_the_topic_is_abandoned_although_the_worker_dies(broker):
    with broker.paused(broker.worker_pids()[0]):  # The timeout starts when the worker accepts.
        Upload(broker, "a", final=1).send(sse(1))
    wait_until(lambda: stored(broker))
    broker.kill_worker()
    wait_state(broker, "abandoned")


@pytest.mark.config({"auth.keys": [key_setting()]})
def test_a_relay_needs_a_grant_and_ends_when_its_token_is_revoked(broker):
    assert post(broker, sse(1), bearer(mint(publish=["b"]))).status == 403
    upload = Upload(broker, "a", headers=bearer(mint(publish=["a"], sub="app")), final=1)
    upload.send(sse(1))
    wait_until(lambda: stored(broker))
    broker.admin.call("revoke", subject="app")
    assert failure(upload.response()) == (401, "unauthorized", 1)
    assert state(broker) == "abandoned"


@http1_and_http2
@pytest.mark.plain_only
def test_a_fast_sender_is_held_back_while_the_master_is_busy(broker, protocol):
    upload = Upload(broker, "a", protocol=protocol, final=1).send(sse("first"))
    wait_until(lambda: stored(broker))
    before, responses = broker.memory(), []
    sender = threading.Thread(
        target=lambda: responses.append(upload.send(sse("x" * 8000) * 3000).end()))
    with broker.paused(broker.pid):
        sender.start()
        holds_for(0.5, lambda: sender.is_alive() and broker.memory() - before < 2 << 20)
    sender.join(DEADLINE)
    assert responses[0].json()["events"] == 3001


@pytest.mark.parametrize("dies", [False, True])
def test_curl_relays_a_provider_and_until_notices_that_it_died(broker, dies):
    with AiProvider() as provider:
        if dies:
            provider.hold(5), provider.die()
        url = broker.url("/events?topic=a&split=sse&final=1&until=message_stop")
        subprocess.run(f"curl -sN -d '{{}}' {provider.url}/v1/messages | curl -sT - -X POST '{url}'",
                       shell=True, timeout=DEADLINE, check=True)
    assert (state(broker), len(stored(broker))) == (
        ("abandoned", 3 + 5) if dies else ("finished", 6 + len(WORDS)))


def test_a_relay_in_a_cluster_is_read_stopped_and_resumed_on_another_node(cluster):
    url = cluster.redis().url
    one, other = [cluster.node(url, FORMAT_2, open_publish=True) for _ in range(2)]
    for topic, command, final in [("f", "finish", 1), ("d", "delete", None)]:
        upload = Upload(one, topic, final=final)
        wait_state(other, "open", topic)
        subscriber = other.subscribe(topic, format="openai")
        upload.send(sse(1, 2))
        assert subscriber.data(2) == ["1", "2"]
        other.admin.call(command, topic=topic)
        assert failure(upload.response())[0] == 409

    Upload(one, "cut", final=1).send(sse(1)).cut()
    wait_state(other, "abandoned", "cut")
    check_nothing_follows_a_refused_event(one)

    key = {"Idempotency-Key": "answer-2"}
    Upload(one, "a", headers=key, final=1).send(sse(1, 2))
    wait_until(lambda: len(stored(other)) == 2)
    one.kill()
    assert post(other, sse(*range(1, 3001)), key, final=1).json()["events"] == 3000
    assert (other.admin.call("topic", topic="a")["events"], state(other)) == (3000, "finished")


def test_a_cluster_in_format_1_relays_and_refuses_only_first_and_ttl(cluster):
    redis = cluster.redis()
    one, other = [cluster.node(redis.url, {"limits.idle_timeout": "2s"}, open_publish=True)
                  for _ in range(2)]
    for node in (one, other):
        assert post(node, sse(1, 2), KEY, final=1).json()["events"] == 2
    assert (stored(other), state(other)) == (["1", "2"], "finished")
    assert failure(post(one, sse(3))) == (409, "topic_finished", 0)
    assert failure(post(one, "", topic="empty", final=1))[0] == 400
    assert state(one, "empty") == "abandoned"
    refused = post(one, sse(1), topic="ttl", ttl="1h")
    assert refused.status == 400 and "redis.format" in refused.json()["error"]["message"]

    stopped, orphaned = [Upload(one, topic, final=1).send(sse(1)) for topic in ("stop", "orphan")]
    wait_until(lambda: stored(other, "stop") and stored(other, "orphan"))
    other.admin.call("finish", topic="stop")
    assert failure(stopped.response()) == (409, "topic_finished", 1)
    one.kill()
    orphaned.cut()
    wait_state(other, "abandoned", "orphan")


def test_a_relay_goes_on_through_an_upgrade(broker):
    upload = Upload(broker, "a", final=1).send(sse(1))
    wait_until(lambda: stored(broker))
    upgrade(broker)
    assert upload.send(sse(2)).end().json()["events"] == 2
    assert (stored(broker), state(broker)) == (["1", "2"], "finished")


@pytest.mark.config({"tenants": {"topics": "org/{tenant}/*", "publish_rate": 10}}, open_publish=True)
def test_a_tenant_over_its_rate_keeps_a_start_without_holes(broker):
    status, code, count = failure(post(broker, sse(*range(100)), topic="org/1/a", final=1))
    assert (status, code, state(broker, "org/1/a")) == (429, "rate_limited", "abandoned")
    assert stored(broker, "org/1/a") == [str(number) for number in range(count)] != []
