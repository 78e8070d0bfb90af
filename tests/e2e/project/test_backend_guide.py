"""Runs the code of the guide to backends exactly as it is printed."""

import sys

import pytest

from support.features.guides import code_in, run_against
from support.features.tokens import key_setting, mint

pytestmark = [pytest.mark.plain_only, pytest.mark.config({"auth.keys": [key_setting()]})]


def all_code(language):
    return "\n".join(code_in("backend.md", language))


def run(broker, command, secret=key_setting()["secret"]):
    return run_against(broker, command, BROKER_SECRET=secret)


def test_the_python_code_does_what_the_guide_says(broker):
    user = broker.subscribe("user/42/*", token=mint(["user/42/*"], sub="42"))
    assert user.stream_id
    result = run(broker, [sys.executable, "-c", all_code("python")])
    assert result.returncode == 0, result.stderr
    [welcome] = user.take(1)
    assert welcome.json() == {"text": "Welcome"}
    assert result.stdout.splitlines() == [
        welcome.last_event_id, "250 orders", "1 streams closed", "2 topics deleted"]
    assert broker.end_reason(user.stream_id) == "revoked"

    refused = run(broker, [sys.executable, "-c", all_code("python")], secret="x" * 32)
    assert "BrokerError: the token has a wrong signature" in refused.stderr


def test_the_shell_code_reaches_the_broker(broker):
    result = run(broker, ["sh", "-euc", all_code("sh")])
    assert (result.returncode, result.stdout) == (0, broker.ssectl("health").stdout)
