"""Who may use which command over HTTP, and what they can learn."""

import pytest

from support.clients.api import Api, code_of, grant, replies, verdict
from support.features.tokens import key_setting, mint, signing_key

SETTINGS = {"auth.keys": [key_setting()], "auth.public": ["public/*"],
            "cors.origins": ["https://app.example", "*"]}
pytestmark = pytest.mark.config(SETTINGS)

TOKENS = {"subscriber": {"subscribe": ["org/1/*"]}, "publisher": {"publish": ["org/1/*"]},
          "tenant": {"admin": ["org/1/*", "exact"]}, "operator": {"admin": ["*"]},
          "all but admin": {"subscribe": ["*"], "publish": ["*"]}}
PUBLISHERS, ADMINS = {"publisher", "all but admin"}, {"tenant", "operator"}
ALLOWED = [
    ("publish", {"topic": "org/1/a", "data": "x"}, PUBLISHERS),
    ("publish", {"topic": ["org/1/a", "org/2/a"], "data": "x"}, {"all but admin"}),
    ("publish", {"topic": "public/a", "data": "x"}, {"all but admin"}),
    ("finish", {"topic": "org/1/b"}, PUBLISHERS),
    ("touch", {"topic": "org/1/c"}, PUBLISHERS),
    ("delete", {"topic": ["org/1/*", "exact"]}, ADMINS),
    ("delete", {"topic": ["org/1/a", "org/*"]}, {"operator"}),
    ("topics", {"prefix": "org/1/"}, ADMINS),
    ("topics", {"prefix": "org/1/a"}, ADMINS),
    *(("topics", {"prefix": prefix}, {"operator"}) for prefix in ("org/1", "exact", "", "*", None)),
    *((command, {"topic": "org/1/*"}, ADMINS) for command in ("streams", "close")),
    *((command, {"topic": "org/*"}, {"operator"}) for command in ("streams", "close")),
    *((command, {"subject": "a", "topic": None}, {"operator"}) for command in ("streams", "close")),
    ("close", {"id": "1"}, {"operator"}),
    *((command, {"topic": "org/1/a"}, {"operator"}) for command in ("stuck", "leaked", "ended")),
    ("revoke", {"subject": "a"}, {"operator"}),
    ("stats", {}, {"operator"}),
    ("health", {}, {"operator"}),
    ("reload", {}, set()),
    ("watch", {}, set()),
]


@pytest.mark.parametrize("name", TOKENS)
def test_each_grant_allows_its_commands_and_no_others(broker, name):
    api = Api(broker, grant(**TOKENS[name]))
    batch = replies(api.batch(*({"cmd": command, **fields} for command, fields, _ in ALLOWED)))
    for (command, fields, allowed), line in zip(ALLOWED, batch, strict=True):
        assert (code_of(line) != "forbidden") == (name in allowed), (command, fields, line)
        assert (api.post(command, **fields).status != 403) == (name in allowed), (command, fields)


@pytest.mark.parametrize("token, words", [
    (None, "needs a token"), ("junk", "not a signed JWT"), (grant(["*"], exp=1), "has expired"),
    (grant(["*"], key=signing_key("HS256", "other")), "wrong signature")],
    ids=["missing", "malformed", "expired", "forged"])
def test_a_missing_or_bad_token_gets_401_with_the_cause(broker, token, words):
    api = Api(broker, token)
    for response in (api.get("stats"), api.post("publish", topic="public/a", data="x"),
                     api.batch(b" " * 70_000)):
        assert verdict(response) == (401, "unauthorized")
        assert words in response.json()["error"]["message"]
        assert ("invalid_token" in response.headers["www-authenticate"]) == bool(token)


def test_an_admin_claim_that_is_not_a_list_of_selectors_grants_nothing(broker):
    for claim in (True, "*", [5, ""]):
        token = mint(sse={"admin": claim, "subscribe": ["a"]})
        assert Api(broker, token).get("stats").status == 403
        assert broker.subscribe("a", token=token).status == 200


@pytest.mark.config(SETTINGS, open_publish=True)
def test_open_publish_allows_publishing_and_nothing_else(broker):
    lines = replies(Api(broker).batch(*({"cmd": command, **fields} for command, fields, _ in ALLOWED)))
    assert {command for (command, fields, _), line in zip(ALLOWED, lines, strict=True)
            if code_of(line) not in ("unauthorized", "forbidden")
            and "public/" not in str(fields)} == {"publish", "finish", "touch"}
    assert verdict(Api(broker, "junk").post("publish", topic="a", data="x")) == (200, "ok")


def test_the_master_checks_the_token_before_each_line(broker):
    """The worker accepted the token when the request arrived, so only the master can refuse it."""
    api = Api(broker, grant(["*"], sub="backend"))
    lines = replies(api.batch({"cmd": "health"}, {"cmd": "revoke", "subject": "backend"},
                              {"cmd": "health"}))
    assert list(map(code_of, lines)) == ["ok", "ok", "unauthorized"]
    assert "revoked" in lines[2]["error"]["message"]


def test_the_master_uses_the_keys_of_the_last_reload(broker):
    assert Api(broker, grant(["*"])).get("health").status == 200
    broker.reload({"auth.keys": [key_setting(name="next")]})
    assert Api(broker, grant(["*"])).get("health").status == 401
    assert Api(broker, grant(["*"], key=signing_key("HS256", "next"))).get("health").status == 200


def test_streams_and_close_reach_only_streams_that_lie_within_the_grants(broker):
    reader = grant(subscribe=["*"])
    outside, inside = [], []
    for _ in range(3):
        inside.append(broker.subscribe("org/1/a", "exact", token=reader).stream_id)
        outside.append(broker.subscribe("org/1/a", "org/2/secret", token=reader).stream_id)
    api = Api(broker, grant(**TOKENS["tenant"]))
    pages = [api.get("streams", topic="org/1/a", limit=1).json()]
    while pages[-1]["next"]:
        pages.append(api.get("streams", topic="org/1/a", limit=1, after=pages[-1]["next"]).json())
    assert sorted(row["id"] for page in pages for row in page["streams"]) == sorted(inside)
    assert len(pages) == 3 and not any(each in str(pages) for each in outside)

    assert api.get("streams", topic="org/1/a", id=outside[0]).json()["streams"] == []
    assert api.post("close", topic="org/1/a", id=outside[0]).json()["closed"] == 0
    assert api.post("close", topic="org/1/a\n*").status == 400
    assert api.post("close", topic="org/1/a").json()["closed"] == 3
    broker.wait_live(3)
    assert sorted(row["id"] for row in broker.streams()) == sorted(outside)


@pytest.mark.parametrize("fields", [{}, {"after": "a"}, {"limit": 2}, {"sort": "events"},
                                    {"sort": "rate"}, {"sort": "subscribers"}])
def test_topics_shows_nothing_outside_the_prefix(broker, fields):
    for topics in (["org/1/a", "org/0/secret"], "org/1/b", "org/10/secret", "org/2/secret"):
        broker.publish(topics, "x")
    assert broker.subscribe("org/1/a", "org/2/secret", token=grant(subscribe=["*"])).stream_id
    reply = Api(broker, grant(["org/1/*"])).get("topics", prefix="org/1/", **fields).json()
    assert sorted(row["topic"] for row in reply["topics"]) == ["org/1/a", "org/1/b"]
    assert reply["next"] is None


@pytest.mark.parametrize("origin, may_change", [("https://app.example", True),
                                                ("https://other.example", False), ("null", False)])
def test_a_page_may_change_something_only_from_an_origin_that_is_listed_by_name(
        broker, origin, may_change):
    api = Api(broker, grant(["*"], publish=["*"]), headers={"Origin": origin})
    changes = [{"cmd": "publish", "topic": "a", "data": "x"}, {"cmd": "revoke", "subject": "a"},
               {"cmd": "close", "topic": "a"}]
    expected = "ok" if may_change else "forbidden"
    assert [verdict(api.post(each["cmd"], **each))[1] for each in changes] == [expected] * 3
    assert list(map(code_of, replies(api.batch(*changes, {"cmd": "stats"})))) == [expected] * 3 + ["ok"]
    response = api.get("stats")
    assert response.headers["access-control-allow-origin"] == (origin if may_change else "*")
    assert ("access-control-allow-credentials" in response.headers) == may_change
    assert api.request("OPTIONS", "publish").status == 204
