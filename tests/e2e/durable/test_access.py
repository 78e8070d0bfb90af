"""Tokens, origins, budgets and tenants apply to durable streams."""

import pytest

from support import end_reasons, wait_until
from support.features.durable import DURABLE, DurableStream
from support.features.health import wait_degraded
from support.features.tenants import tenants
from support.features.tokens import bearer, key_setting, mint
from support.servers.web_server import WebServer

PRIVATE = {**DURABLE, "auth.keys": [key_setting()], "cors.origins": ["https://app.test", "*"]}


def with_grants(broker, name, subscribe=(), publish=(), **claims):
    return DurableStream(broker, name, headers=bearer(mint(subscribe, publish, **claims)))


@pytest.mark.config(PRIVATE)
def test_reading_needs_subscribe_writing_needs_publish_and_a_fork_needs_both(broker):
    writer = with_grants(broker, "a/1", publish=["a/*"], sub="app").create("secret")
    last_id = broker.admin.call("topic", topic="a/1")["last_id"]
    assert "app" in str(broker.admin.call("event", id=last_id)["publisher"])
    reader = with_grants(broker, "a/1", subscribe=["a/*"])
    methods = "GET", "HEAD", "PUT", "POST", "DELETE"
    assert [DurableStream(broker, "a/1").status(method) for method in methods] == [401] * 5
    assert [reader.status(method) for method in methods] == [200, 200, 403, 403, 403]
    assert [writer.status(), with_grants(broker, "a/none").status()] == [403, 403]
    assert broker.admin.call("refused")["requests"][0]["topics"] == ["a/none"]
    assert DurableStream(broker, "a/1").request("GET", token=mint(["a/1"])).body == b"secret"

    source = {"Stream-Forked-From": writer.path}
    assert with_grants(broker, "b", ["b"], ["b"]).status("PUT", headers=source) == 403
    assert with_grants(broker, "b", ["b", "a/1"], ["b"]).create(headers=source).read() == b"secret"

    assert writer.status("POST", "x", {"Origin": "https://other.test"}) == 403
    response = writer.request("POST", "x", {"Origin": "https://app.test"})
    assert response.status == 204
    assert "Stream-Next-Offset" in response.headers["access-control-expose-headers"]


@pytest.mark.config(PRIVATE)
def test_revoking_ends_event_streams_and_long_polls(broker):
    stream = with_grants(broker, "a", ["a"], ["a"], sub="ann").create()
    reader, poll = stream.follow(), broker.connect()
    poll.send_request("GET", stream.target(live="long-poll", offset="now",
                                           token=mint(["a"], sub="ann")))
    broker.wait_live(2)
    broker.admin.call("revoke", subject="ann")
    assert reader.rest() == b""
    refusal = poll.response().read_all()
    assert refusal.status == 401 and b"revoked" in refusal.body
    assert end_reasons(broker.wait_live(0)) == {"revoked": 2}


def test_the_application_decides_on_readers_with_a_cookie_also_after_a_wait(start_broker):
    def answer(call):
        granted = 200, {"subscribe": ["a"], "expires_in": 60}
        return {"session=ann": granted, "session=fault": (500, {})}.get(call.headers["Cookie"], (401, {}))

    with WebServer(answer) as application:
        broker = start_broker({**PRIVATE, "auth.authorize_url": application.url})
        writer = with_grants(broker, "a", publish=["a"]).create("one")
        ann, stranger, fault = (DurableStream(broker, "a", headers={"Cookie": f"session={name}"})
                                for name in ("ann", "stranger", "fault"))
        assert [ann.status(method) for method in ("GET", "HEAD", "DELETE")] == [200, 200, 401]
        assert [stranger.status(), fault.status(), fault.follow().response.status] == [401, 503, 503]
        poll, reader = ann.start_poll(), ann.follow()
        broker.wait_live(2)
        writer.close("two")
        assert (poll.response().read_all().body, reader.rest()) == (b"two", b"onetwo")


def fill(stream, record):
    """Appends until that is refused, and returns how many were stored and the refusal."""
    for count in range(200):
        if (response := stream.request("POST", record)).status != 204:
            return count, response
    raise AssertionError("no limit was reached")


@pytest.mark.config({"durable_streams.max_bytes": "4MiB", "history.max_age": "1ms",
                     "history.classes": [{"topics": ["a"], "max_events": 1}]}, open_publish=True)
def test_streams_are_never_evicted_and_a_full_store_answers_507_until_one_is_deleted(broker):
    stream, record = DurableStream(broker, "a").create(), b"x" * 100_000
    count, refusal = fill(stream, record)
    assert (count, refusal.status) == (41, 507)
    assert b"durable_streams.max_bytes" in refusal.body
    health = wait_degraded(broker, "durable_streams_full")
    assert health["healthy"] and "durable_streams.max_bytes" in health["warnings"][0]
    assert DurableStream(broker, "b").status("PUT", headers={"Stream-Forked-From": stream.path}) == 507
    broker.publish("other", "x")
    wait_until(lambda: broker.admin.call("topic", topic="other")["events"] == 0)
    stream.close()
    assert stream.read() == record * count
    stream.delete()
    wait_until(lambda: stream.status("PUT", record) == 201)
    assert fill(stream, record)[0] == count - 1


@pytest.mark.config({**DURABLE, **tenants(max_bytes="16KiB", streams=1), "workers": 1},
                    open_publish=True)
def test_a_tenant_has_its_own_room_and_streams_and_empty_streams_count(broker):
    full, other = (DurableStream(broker, f"org/{name}/s").create() for name in "ab")
    count, refusal = fill(full, b"x" * 1000)
    assert refusal.status == 507 and b"tenants.max_bytes" in refusal.body
    assert not broker.admin.call("health")["degraded"]
    assert full.read() == b"x" * 1000 * count and 10 < count < 16
    other.append("x")
    statuses = [DurableStream(broker, f"org/c/{n}").status("PUT") for n in range(65)]
    assert statuses == [201] * 64 + [507]

    full.start_poll()
    broker.wait_live(1)
    assert full.status(live="long-poll", offset="now") == 503
    assert other.follow().response.status == 200


@pytest.mark.config({**DURABLE, **tenants(publish_rate=2)}, open_publish=True)
def test_a_tenant_over_its_rate_gets_429_but_can_delete(broker):
    stream = DurableStream(broker, "org/a/s").create()
    refusal = fill(stream, "x")[1]
    assert (refusal.status, refusal.headers["retry-after"]) == (429, "1")
    stream.delete()


@pytest.mark.plain_only
@pytest.mark.config(DURABLE, open_publish=True)
def test_a_fork_that_would_copy_too_much_is_refused(broker):
    stream = DurableStream(broker, "a").create()
    offsets = stream.append_all([b"x" * 1_000_000] * 17)
    assert DurableStream(broker, "b").status("PUT", headers={"Stream-Forked-From": stream.path}) == 413
    assert len(stream.fork("b", {"Stream-Fork-Offset": offsets[15]}).read()) == 16_000_000
