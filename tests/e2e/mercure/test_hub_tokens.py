"""The hub's tokens, cookies and origins."""

import time

from support import wait_until
from support.features.mercure import (DETAIL_TYPE, HUB, ISSUER, URL, data_until, detail, failure, pattern,
                             token_0, token_1)
from support.features.tokens import bearer, key_setting, mint, retry_with_later_expiry, signing_key
from support.servers.identity_provider import IdentityProvider

METADATA = "/.well-known/oauth-protected-resource" + HUB
APP = "https://app.example"


def test_invalid_tokens_get_401_even_with_anonymous_access(hub):
    everything = detail("subscribe", "*")
    for token, words in [
        ("junk", "three parts"), (token_0("publish", "*"), "wrong signature"),
        (token_0("subscribe", "*", exp=1), "expired"),
        (token_0("subscribe", "*", nbf=int(time.time()) + 600), "not valid yet"),
        (token_0("subscribe", mercure={"subscribe": "*"}), "mercure claim"),
        (token_1(everything, typ="JWT"), "wrong signature"),
        (mint(key=signing_key("HS256", "subscriber"), header={"typ": "at+jwt"}), "auth.issuers"),
        (token_1(everything, exp=None), "no exp"), (token_1(everything, aud="other"), "aud"),
        (token_1(everything, iss="other"), "iss"), (token_1(detail("subscribe")), "non-empty"),
        (token_1({**everything, "topics": ["*"]}), "not an object"),
        (token_1(everything, detail("publish", {"match": "a", "match_type": "regexp"})), "match_type"),
        (token_1(detail("subscribe", pattern("/(a)"))), "regular expression"),
        (token_1(detail("subscribe", *map(str, range(101)))), "more than 100"),
    ]:
        subscriber = hub.subscribe(token, match="a")
        status, message = failure(subscriber)
        assert status == 401 and words in message, message
        assert subscriber.headers["www-authenticate"] == (
            f'Bearer error="invalid_token", resource_metadata="https://hub.example{METADATA}"')
    assert hub.subscribe(token_1({"type": "other"}, typ="Application/AT+JWT"), match="a").status == 200
    basic = {"Authorization": "Basic eA=="}
    assert [hub.subscribe(headers=basic, **{name: "a"}).status for name in ("topic", "match")] == [401, 400]


def test_without_a_token_the_challenge_leads_to_the_metadata(start_hub):
    hub = start_hub({"mercure.anonymous": False, "base_path": "/rt",
                     "mercure.url": f"https://hub.example/rt{HUB}"}, open_publish=True)
    for response in hub.subscribe(topic="a"), hub.post(None, topic="a"):
        assert (response.status, response.headers["www-authenticate"]) == (
            401, f'Bearer resource_metadata="https://hub.example/rt{METADATA}"')
    assert hub.get(METADATA).json() == {
        "resource": f"https://hub.example/rt{HUB}", "authorization_servers": [ISSUER],
        "bearer_methods_supported": ["header"], "authorization_details_types_supported": [DETAIL_TYPE],
        "mercure_cookie": "__Secure-mercure_access_token", "mercure_subscriptions": False}
    assert hub.post(token_1(detail("publish", "*")), topic="mercure/subscriptions").status == 400


def test_every_topic_of_an_update_needs_a_publish_grant(hub):
    for token in (token_0("publish", "/books/{id}", "b"),
                  token_0("publish", "*", **{"https://mercure.rocks/": {"publish": ["/books/{id}", "b"]}}),
                  token_1(detail("publish", pattern("/books/:id"), "b"), detail("subscribe", "*"))):
        assert hub.post(token, topic=["/books/1", "b"]).status == 200
        refused = hub.post(token, topic=["/books/1", "c"])
        assert failure(refused) == (403, 'the token has no grant to publish to "c"')
        assert 'error="insufficient_scope"' in refused.headers["www-authenticate"]
    assert "missing or empty" in failure(hub.post(token_0("publish", sse={"publish": ["*"]}), topic="a"))[1]
    assert hub.post(token_0("subscribe", mercure={"publish": ["*"]}), topic="a").status == 401


def test_written_grants_need_trust_grants_and_a_reload_drops_cached_tokens(hub):
    token = token_1(detail("publish", "*"), sub="ann")
    assert hub.post(token, topic="a").status == hub.post(topic="a").status == 200
    hub.broker.reload({"mercure.publisher_keys": [key_setting(name="new")], "auth.issuers": [
        {"issuer": ISSUER, "audience": URL, "keys": [key_setting(name="issuer")], "publish": ["user/{sub}"]}]})
    for _ in range(4):
        assert "trust_grants" in failure(hub.post(token, topic="a"))[1]
        assert hub.post(token, topic="user/ann").status == 200
        assert hub.post(topic="a").status == 401


def test_only_the_first_source_of_a_token_counts(hub):
    old, new = token_0("subscribe", "a"), token_1(detail("subscribe", "a"))
    granted = [hub.subscribe(topic="a", authorization=old, headers={"Cookie": "mercureAuthorization=x"}),
               hub.subscribe(old, topic="a", authorization="x"),
               hub.subscribe(topic="a", headers={"Cookie": f"x=y; mercureAuthorization={old}"}),
               hub.subscribe(match="a", headers={"Cookie": f"__Secure-mercure_access_token={new}"})]
    ignored = hub.subscribe(match="a", authorization=old)
    assert hub.subscribe("x", topic="a", authorization=old).status == 401
    assert "in the URL" in failure(hub.subscribe(topic="a", authorization=new))[1]
    hub.publish("a", "secret", private="")
    hub.publish("a", "end")
    assert [data_until(subscriber, "end") for subscriber in (*granted, ignored)] == [["secret"]] * 4 + [[]]


def test_a_stream_ends_when_its_token_expires(hub):
    def subscribe(exp):
        opened = hub.subscribe(token_0("subscribe", "a", exp=exp), topic="a")
        return opened.status == 200 and opened

    subscriber = retry_with_later_expiry(subscribe)
    assert subscriber.rest() == [] and subscriber.raw.endswith(b": token_expired\n")


def test_publishing_with_a_cookie_needs_a_listed_origin(start_hub):
    hub = start_hub({"cors.origins": [APP, "https://*.app.example", "*"], "mercure.cookie": "jar"})
    for token, refusal in (token_0("publish", "*"), 401), (token_1(detail("publish", "*")), 403):
        for headers, status in [
            ({"Origin": APP}, 200), ({"Referer": APP + "/page?x"}, 200), ({}, refusal),
            ({"Origin": "https://sub.app.example"}, refusal), ({"Referer": APP + ".evil.example/"}, refusal),
            ({"Origin": "null", "Referer": APP + "/"}, refusal),
        ]:
            assert hub.post(None, {"Cookie": f"jar={token}", **headers}, topic="a").status == status
        assert hub.post(token, {"Origin": "https://other.example"}, topic="a").status == 200
        assert hub.post(None, {"Cookie": f"mercureAuthorization={token}", "Origin": APP}, topic="a").status == 401

    listed, other = (hub.subscribe(topic="a", headers={"Origin": origin}).headers for origin in (APP, "http://x"))
    assert (listed["access-control-allow-origin"], listed["access-control-allow-credentials"]) == (APP, "true")
    assert "Mercure-Last-Event-ID" in listed["access-control-expose-headers"]
    assert other["access-control-allow-origin"] == "*" and "access-control-allow-credentials" not in other
    preflight = hub.broker.request("OPTIONS", HUB, {"Origin": APP, "Access-Control-Request-Method": "POST"})
    assert preflight.headers["access-control-allow-methods"] == "GET, HEAD, POST, OPTIONS"


def test_a_cookie_waits_for_its_issuers_keys(start_hub):
    with IdentityProvider() as provider:
        hub = start_hub({"auth.issuers": [provider.setting()]})
        token = mint(alg="ES256", key=signing_key("ES256", "second"), iss=provider.issuer, aud="api",
                     sub="ann", sse=None, header={"kid": "second", "typ": "at+jwt"})
        hub.broker.wait_log("fetched a new key set")
        provider.kids.append("second")
        subscriber = hub.subscribe(match="user/ann/1", headers={"Cookie": f"__Secure-mercure_access_token={token}"})
        hub.publish("user/ann/1", "secret", private="on")
        assert subscriber.data(1) == ["secret"]
        assert hub.post(None, bearer(token), topic="user/ann/1").status == 403


def test_a_short_key_is_refused_by_name(make_broker):
    result = make_broker({"mercure.subscriber_keys": [{"alg": "HS256", "secret": "short"}]}).run("--check")
    assert result.returncode != 0 and "mercure.subscriber_keys[0]" in result.stderr


def test_refused_names_the_subject_and_the_selectors(hub):
    def refusal(subject, token, **parameters):
        assert hub.subscribe(token, **parameters).status == 401
        row = wait_until(lambda: hub.broker.admin.listing("refused", subject=subject))[0]
        return row["subject"], row["claimed_subject"], row["topics"]

    expired = token_0("subscribe", sub="ann", exp=1)
    assert refusal("ann", expired, topic="a") == ("ann", None, ["a"])
    hub.broker.admin.call("revoke", subject="bob")
    revoked = token_1(detail("subscribe", "a"), sub="bob")
    assert refusal("bob", revoked, match="a", match_urlpattern="/b/:id") == ("bob", None, ["a", "/b/:id"])
    wrong_key = token_0("publish", sub="eve")
    assert refusal("eve", None, topic="a", authorization=wrong_key) == (None, "eve", ["a"])


def test_a_reload_that_forbids_anonymous_subscribers_ends_their_streams(hub):
    anonymous, known = hub.subscribe(topic="a"), hub.subscribe(token_0("subscribe"), topic="a")
    hub.broker.reload({"mercure.anonymous": False})
    hub.publish("a", "after")
    assert known.data(1) == ["after"]
    hub.broker.wait_live(1)
    assert anonymous.rest() == []
    assert hub.subscribe(topic="a").status == 401
