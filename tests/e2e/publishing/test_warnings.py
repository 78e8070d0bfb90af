"""Likely mistakes are accepted, and the reply or the log says what was wrong."""

import pytest

from support import events_path
from support.features.delivery import http1_and_http2

STAR = 'has a "*" that is taken literally'


@http1_and_http2
@pytest.mark.config(open_publish=True)
def test_an_http_publish_warns_of_what_it_ignored(broker, protocol):
    def publish(path):
        response = broker.request("POST", path, body="x", protocol=protocol)
        assert response.status == 200
        return response.json()

    subscriber = broker.subscribe("a")
    assert list(publish(events_path("a", event="e", final=0, token="t") + "&&")) == ["id"]
    key, timer = publish(events_path("a", key="secret-k1", finishAfter="30s"))["warnings"]
    assert '"key"' in key and "Idempotency-Key" in key and "secret" not in key
    assert '"finishAfter"' in timer and 'did you mean "finish_after"' in timer
    assert subscriber.data(2) == ["x", "x"]

    assert f"topic number 2 {STAR}" in publish(events_path("b", "org/*/inbox"))["warnings"][0]
    odd_names = "".join(f"&%22%0A%FF{number}{'n' * 200}=1" for number in range(50))
    warnings = publish(events_path("b") + odd_names)["warnings"]
    assert len(warnings) == 8 and all(len(warning) < 120 for warning in warnings)


DOUBTFUL = {"auth.public": ["news/*", "org/*/inbox/*"], "limits.header_bytes": "1MiB",
            "history.classes": [{"topics": ["a/*", "b*"]}, {"topics": ["c", "a/b/*"]}]}
SENTENCES = [f'auth.public: "org/*/inbox/*" {STAR}', f'history.classes[0].topics: "b*" {STAR}',
             'history.classes[1].topics: "a/b/*" has no effect', "limits.header_bytes: on HTTP/2"]


def test_check_accepts_a_doubtful_configuration_with_warnings(make_broker):
    assert make_broker().run("--check").stderr == ""
    result = make_broker(DOUBTFUL).run("--check")
    assert result.returncode == 0 and result.stdout.endswith(": ok\n")
    for line, sentence in zip(result.stderr.splitlines(), SENTENCES, strict=True):
        assert line.startswith(f"sse-broker: warning: {sentence}")


@pytest.mark.config(DOUBTFUL)
def test_a_start_and_a_reload_log_the_warnings(broker):
    broker.reload()
    assert [broker.log.count(sentence) for sentence in SENTENCES] == [2] * len(SENTENCES)


def test_ssectl_token_warns_of_a_literal_star(broker):
    (broker.folder / "secret").write_text("s" * 32)
    result = broker.ssectl("token", "--secret-file", broker.folder / "secret",
                           "--subscribe", "org/*/inbox")
    assert result.returncode == 0 and STAR in result.stderr


@pytest.mark.config(open_publish=True)
def test_first_and_ttl_are_parameters_of_an_http_publish(broker):
    assert list(broker.request("POST", events_path("a", first=1, ttl="1h"), body="x").json()) == ["id"]
    for name in "first", "ttl":
        response = broker.request("POST", events_path("b", **{name: "5"}), body="x")
        assert response.status == 400 and response.json()["error"]["message"].startswith(name)


def test_admin_commands_warn_of_a_literal_star(broker):
    for command, fields in [("publish", {"topic": ["a", "org/*/inbox"], "data": "x"}),
                            ("finish", {"topic": "b*"}), ("close", {"topic": "org/*/inbox/*"}),
                            ("streams", {"topic": "news*"}), ("topics", {"prefix": "org/*"})]:
        (warning,) = broker.admin.call(command, **fields)["warnings"]
        assert STAR in warning
    assert "warnings" not in broker.admin.call("close", topic="org/*")
    assert "warnings" not in broker.admin.call("publish", topic="a", data="*")
    for arguments in ("publish", "org/*/inbox", "x"), ("topic", "org/*/inbox"):
        result = broker.ssectl(*arguments)
        assert result.returncode == 0 and STAR in result.stderr and STAR not in result.stdout
