"""presence.webhook_url, on one node and in a cluster."""

import datetime
import json
import subprocess
import time

import pytest

from support import DEADLINE, REPO, holds_for, node_command, wait_until
from support.features.health import wait_degraded, wait_recovered
from support.features.presence import PRESENCE, ROOM, enter, members, token, wait_members


def test_webhooks_are_signed_and_come_in_order(receiver, start_broker, folder):
    settings = {**receiver.settings, "presence.webhook_secret_file": str(folder / "secret")}
    (folder / "secret").write_text(settings.pop("presence.webhook_secret") + "\n")
    broker = start_broker(settings)
    ann = enter(broker, "ann", info={"name": "Ann"})
    receiver.wait("join ann")
    enter(broker, "bob").close()
    receiver.wait("leave bob")
    ann.close()
    assert receiver.wait("empty") == ["occupied", "join ann", "join bob", "leave bob", "leave ann",
                                      "empty"]
    occupied, join = receiver.accepted[:2]
    assert occupied["data"] == {"topic": ROOM}
    assert join["data"] == {"topic": ROOM, "subject": "ann", "info": {"name": "Ann"}}
    sent = datetime.datetime.strptime(join["timestamp"], "%Y-%m-%dT%H:%M:%S.%f%z")
    assert abs(sent.timestamp() - time.time()) < 60
    assert len({webhook_id for _, webhook_id in receiver.attempts}) == 6


VERIFY = """
import {Webhook} from "standardwebhooks";
const {secret, calls} = JSON.parse(process.argv[1]);
for (const {headers, body} of calls) {
  try {
    console.log(new Webhook(secret).verify(body, headers).type);
  } catch (error) {
    console.log(error.name);
  }
}"""


@pytest.mark.plain_only
def test_the_standard_webhooks_library_accepts_the_signatures(receiver, start_broker):
    enter(start_broker(receiver.settings), "ann", info={"name": "Änn"})
    receiver.wait("join ann")
    calls = [{"headers": dict(call.headers), "body": call.raw_body.decode()} for call in receiver.calls]
    calls.append({**calls[1], "body": calls[1]["body"].replace("ann", "bob")})
    given = json.dumps({"secret": receiver.settings["presence.webhook_secret"], "calls": calls})
    output = subprocess.check_output(node_command(VERIFY, given), cwd=REPO / "tests/node", text=True,
                                     timeout=DEADLINE)
    assert output.split() == ["presence.occupied", "presence.join", "WebhookVerificationError"]


def test_a_refused_webhook_is_repeated_with_growing_pauses(receiver, start_broker):
    receiver.status = 500
    broker = start_broker(receiver.settings)
    enter(broker, "ann")
    assert "500" in str(wait_degraded(broker, "webhooks_failing")["warnings"])
    wait_until(lambda: len(receiver.attempts) >= 3)
    receiver.status = 200
    assert receiver.wait("join ann") == ["occupied", "join ann"]
    times, ids = zip(*receiver.attempts[:4])
    assert len(set(ids)) == 1
    assert all(later - earlier >= least
               for earlier, later, least in zip(times, times[1:], (0.24, 0.49, 0.99)))
    wait_recovered(broker, "webhooks_failing")


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_webhooks_and_members_survive_a_restart(receiver, start_broker, end):
    broker = start_broker({**receiver.settings, "presence.grace": "1h"})
    enter(broker, "ann")
    receiver.wait("join ann")
    wait_until(lambda: b"ann" in (broker.history_dir / "presence").read_bytes())
    receiver.status = 503
    enter(broker, "bob")
    wait_degraded(broker, "webhooks_failing")
    refused = receiver.attempts[-1][1]
    getattr(broker, end)()

    receiver.status, receiver.attempts = 204, []
    broker.start()
    enter(broker, "ann")
    wait_members(broker, {"ann": 1, "bob": 0})
    broker.reload({"presence.grace": "50ms"})
    assert list(dict.fromkeys(receiver.wait("leave bob"))) == [
        "occupied", "join ann", "join bob", "leave bob"]
    assert refused in [webhook_id for _, webhook_id in receiver.attempts]
    assert len(receiver.attempts) == 2 or end == "kill"


def test_waiting_webhooks_do_not_wait_for_a_client_after_a_restart(receiver, start_broker):
    receiver.status = 503
    broker = start_broker(receiver.settings)
    enter(broker, "ann")
    wait_degraded(broker, "webhooks_failing")
    broker.stop()
    receiver.status = 204
    broker.start()
    wait_until(lambda: "join ann" in receiver.summary(), "delivery before the 3 s limit", timeout=2)


def test_a_departed_members_name_leaves_the_disk_and_damage_is_reported(receiver, start_broker):
    broker = start_broker({**receiver.settings, "history.erase_within": "1s"})
    file = broker.history_dir / "presence"
    enter(broker, "stays")
    enter(broker, "departs").close()
    receiver.wait("leave departs")
    wait_until(lambda: b"departs" not in file.read_bytes())
    broker.stop()
    file.write_bytes(file.read_bytes() + b"\xff\x00torn")
    broker.start()
    wait_degraded(broker, "webhooks_dropped")
    receiver.wait("leave stays")


@pytest.mark.plain_only
def test_a_full_queue_drops_its_oldest_webhooks_and_says_so(receiver, start_broker):
    receiver.status = 503
    broker = start_broker({**receiver.settings, "limits.selectors": 1000})
    topics = [f"room/{number}" for number in range(500)]
    for number in range(36):
        broker.subscribe(*topics, token=token(f"u{number}", "x" * 4000))
    assert "the queue is full" in str(wait_degraded(broker, "webhooks_dropped")["warnings"])


@pytest.mark.parametrize("settings, words", [
    ({"presence.webhook_secret": None}, "webhook_secret"),
    ({"presence.webhook_secret": "whsec_not base64, although it is long enough"}, "base64"),
    ({"presence.webhook_secret": "short"}, "too short"),
    ({"presence.topics": None}, "presence.topics"),
])
def test_a_bad_webhook_configuration_is_refused(make_broker, settings, words):
    broker = make_broker({**PRESENCE, "presence.webhook_url": "http://127.0.0.1:1/",
                          "presence.webhook_secret": "s" * 32})
    broker.configure(settings)
    result = broker.run("--check")
    assert result.returncode != 0 and words in result.stderr


def test_one_node_sends_and_another_takes_over_what_it_had_not_delivered(receiver, cluster):
    senior, *others = cluster.nodes(3, cluster.redis().url,
                                    {**receiver.settings, "presence.node_timeout": "2s"})
    ann = enter(others[0], "ann")
    receiver.wait("join ann")
    # By then the other nodes have heard that these were delivered.
    holds_for(3.5, lambda: receiver.summary() == ["occupied", "join ann"])

    receiver.status = 503
    enter(senior, "bob")
    wait_degraded(senior, "webhooks_failing")
    wait_until(lambda: "bob" in members(others[0]))
    senior.kill()
    receiver.status = 204
    receiver.wait("leave bob")
    ann.close()
    assert receiver.wait("empty")[2:] == ["join bob", "leave bob", "leave ann", "empty"]
