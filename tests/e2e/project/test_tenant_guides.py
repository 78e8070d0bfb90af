"""Runs the code of the guides to tenants and to erasing a user exactly as it is printed."""

import contextlib
import json
import sys

import pytest

from support import wait_until
from support.features.guides import code_in, run_against
from support.features.tenants import events, replayed
from support.features.tokens import key_setting, mint, subscribe_status

pytestmark = pytest.mark.plain_only


def run(broker, *command):
    result = run_against(broker, command, SSE_BROKER_SOCKET=str(broker.admin_socket))
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_tenants_are_kept_apart_and_a_publisher_waits_out_its_rate(make_broker, provider):
    settings = code_in("multi-tenant.md", "json")[0]
    broker = make_broker(json.loads(settings.replace("https://id.example.com/", provider.issuer)))
    (broker.folder / "token.secret").write_text("s" * 64 + "\n")
    broker.configure({"tenants.publish_rate": 1})
    broker.start()

    def python(code):
        return run(broker, sys.executable, "-c", "\n".join([*code_in("multi-tenant.md", "python"), code]))

    assert python("""
for number in range(3):
    publish_order("acme", number)
publish_order("other", 0)
try:
    publish_order("acme/user/7", 0)
except ValueError:
    print("refused")""") == "refused\n"
    acme = provider.token(sub="7", org_id="acme")
    assert replayed(broker, "org/acme/orders", "org/acme/user/7/*", token=acme) == [
        json.dumps({"order": number}) for number in range(3)]
    for intruder in ("other", "acme/user/7", "*"):
        token = provider.token(sub="7", org_id=intruder)
        assert subscribe_status(broker, token, "org/acme/user/7/orders") == 403
    broker.admin.call("revoke", subject="org/other/user/7")
    assert subscribe_status(broker, provider.token(sub="7", org_id="other"), "org/other/orders") == 401
    assert subscribe_status(broker, acme, "org/acme/orders") == 200
    assert code_in("multi-tenant.md", "")[0] in broker.log

    assert python('print(remove_tenant("acme"))') == "1\n"
    assert events(broker, "org/") == 1 and events(broker, "org/other/") == 1


def stored_bytes(broker):
    """Starts again if a file goes away, since its content may have moved to a new one."""
    while True:
        with contextlib.suppress(FileNotFoundError):
            return b"".join(path.read_bytes() for path in list(broker.history_dir.iterdir()))


def test_an_erased_user_leaves_only_what_the_guide_lists(start_broker):
    settings = json.loads(code_in("erase-a-user.md", "json")[0])
    broker = start_broker({**settings, "history.erase_within": "2s", "auth.keys": [key_setting()],
                           "tenants": {"topics": "user/{tenant}/*", "max_bytes": "1KiB"}})
    broker.publish("user/42/inbox", "private and evicted " * 50)
    broker.publish("user/42/inbox", "private letter", key="private-key")
    broker.publish(["user/42/sent", "room/lobby"], "said in the lobby")
    broker.publish("user/43/inbox", "another user's")
    token = mint(["user/42/*"], sub="42")
    user = broker.subscribe("user/42/*", token=token)
    assert user.stream_id and b"private and evicted" in stored_bytes(broker)

    revoke, delete, check = code_in("erase-a-user.md", "sh")
    run(broker, "sh", "-euc", revoke + delete)
    assert broker.end_reason(user.stream_id) == "revoked"
    assert subscribe_status(broker, token, "user/42/inbox") == 401
    assert "user/42" not in run(broker, "sh", "-euc", check)

    wait_until(lambda: b"private" not in stored_bytes(broker), "the data to leave the disk")
    left = stored_bytes(broker)
    assert all(text in left for text in (b"said in the lobby", b"another user's", b"user/42/"))
    broker.kill()
    assert [event["topic"] for event in broker.start().admin.call("history", topic="*")["events"]] == [
        "room/lobby", "user/43/inbox"]
    assert subscribe_status(broker, token, "user/42/inbox") == 401
