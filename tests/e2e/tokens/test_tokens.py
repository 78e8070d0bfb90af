"""Tokens: how they are verified, which topics they grant, and when they expire."""

import base64
import hmac
import json
import time

import jwt
import pytest

from support import events_path
from support.features.tokens import (ALGORITHMS, bearer, key_setting, mint, public_pem, signing_key,
                                     subscribe_status)

WITH_KEY = {"auth.keys": [key_setting()]}


def encode(data):
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def test_every_algorithm_admits_its_own_key_and_no_other(start_broker, folder):
    broker = start_broker({"auth.keys": [key_setting(alg, folder=folder) for alg in ALGORITHMS]})
    for alg in ALGORITHMS:
        token = mint(["a"], ["a"], alg=alg, sub=f"{alg} user")
        subscriber = broker.subscribe("a", headers=bearer(token))
        assert broker.request("POST", events_path("a"), bearer(token), alg).status == 200
        assert subscriber.data(1) == [alg]
        assert broker.streams(id=subscriber.stream_id)[0]["subject"] == f"{alg} user"

        header, claims, signature = token.split(".")
        widened = mint(["*"], alg=alg).split(".")[1]
        for bad in (mint(["a"], alg=alg, key=signing_key(alg, "other")),
                    f"{header}.{widened}.{signature}", f"{header}.{claims}.", token[:-4],
                    token[:-1] + chr(ord(token[-1]) + 1)):
            assert subscribe_status(broker, bad) == 401, alg


def test_a_token_cannot_choose_how_a_key_is_used(start_broker, folder):
    broker = start_broker({"auth.keys": [key_setting("RS256", folder=folder), key_setting("HS512")]})
    header, claims, _ = mint(["a"]).split(".")
    pem = public_pem(signing_key("RS256", "main")).encode()
    swapped = encode(hmac.digest(pem, f"{header}.{claims}".encode(), "sha256"))
    refused = [f"{header}.{claims}.{swapped}",
               mint(["a"], alg="HS256", key=signing_key("HS512", "main")),
               mint(["a"], alg="PS256", key=signing_key("RS256", "main")),
               jwt.encode({"exp": time.time() + 600, "sse": {"subscribe": ["a"]}}, None, "none"),
               *(f"{encode(json.dumps({'alg': alg}).encode())}.{claims}." for alg in ("None", 0))]
    assert [subscribe_status(broker, token) for token in refused] == [401] * len(refused)
    assert subscribe_status(broker, mint(["a"], alg="RS256")) == 200


@pytest.mark.config({**WITH_KEY, "auth.issuer": "us", "auth.audience": "sse",
                     "log.level": "debug"})
def test_a_refusal_names_its_cause_and_never_the_token(broker):
    def token(**claims):
        return mint(["a"], **{"iss": "us", "aud": "sse", **claims})

    now = time.time()
    assert subscribe_status(broker, token(aud=["api", "sse"], nbf=now - 0.5, exp=now + 99.5)) == 200
    for bad, cause in [(token(iss="them"), "iss"), (token(iss=None), "iss"),
                       (token(aud="sse2"), "aud"), (token(aud=["api"]), "aud"),
                       (token(aud=None), "aud"), (token(nbf=now + 300), "not valid yet"),
                       (token(exp=now - 1), "expired"), (token(exp=None), "no exp"),
                       (token(sub="x" * 1025), "sub"), (token(header={"crit": ["x"]}), "crit"),
                       (token() + ".more", "three parts"), ("junk-junk", "three parts")]:
        response = broker.request("GET", events_path("a", token=bad))
        assert (response.status, response.json()["error"]["code"]) == (401, "unauthorized"), cause
        assert cause in response.json()["error"]["message"]
        assert 'error="invalid_token"' in response.headers["www-authenticate"]
        assert bad[-9:] not in response.body.decode() + broker.log
    response = broker.request("GET", events_path("a"))
    assert response.status == 401
    assert response.headers["www-authenticate"] == 'Bearer realm="sse-broker"'


@pytest.mark.config({**WITH_KEY, "auth.cookie": "pass"})
@pytest.mark.parametrize("protocol", ["http/1.1", "h2"])
def test_the_header_comes_first_then_the_query_then_the_cookie(broker, protocol):
    def subject(header=None, query=None):
        cookie = f'bypass=x; pass="{mint(["a"], sub="cookie")}"; sse_token=x'
        subscriber = broker.subscribe("a", protocol=protocol, token=query,
                                      headers={"Cookie": cookie, **(header or {})})
        return subscriber.status == 200 and broker.streams(id=subscriber.stream_id)[0]["subject"]

    in_query = mint(["a"], sub="query")
    assert subject(bearer(mint(["a"], sub="header")), in_query) == "header"
    assert subject(None, in_query) == "query"
    assert subject({"Authorization": "Basic dTpw"}, "") == "cookie"
    assert subject(bearer("junk"), in_query) is False


@pytest.mark.config(WITH_KEY)
@pytest.mark.parametrize("protocol", ["http/1.1", "h2"])
def test_a_stale_cookie_does_not_hide_a_good_one(broker, protocol):
    def cookies(*tokens):
        return {"Cookie": "; ".join(f"sse_token={token}" for token in tokens)}

    good, expired, revoked = mint(["a"], ["a"]), mint(["a"], exp=1), mint(["a"], sub="gone")
    broker.admin.call("revoke", subject="gone")
    for headers in (cookies(expired, good), cookies("", "junk", revoked, good), cookies(good, "x")):
        assert subscribe_status(broker, None, headers=headers, protocol=protocol) == 200
        assert broker.request("POST", events_path("a"), headers, "x", protocol).status == 200
    refusal = broker.request("GET", events_path("a"), cookies(expired, "junk"), protocol=protocol)
    assert refusal.status == 401 and "expired" in refusal.json()["error"]["message"]


@pytest.mark.config(WITH_KEY)
def test_leeway_applies_to_nbf_and_not_to_exp(broker):
    def status(**offsets):
        return subscribe_status(broker, mint(["a"], **{
            claim: time.time() + offset for claim, offset in offsets.items()}))

    assert (status(nbf=3), status(nbf=29), status(nbf=45), status(exp=-1)) == (200, 200, 401, 401)
    broker.reload({"auth.leeway": "0s"})
    assert status(nbf=10) == 401


@pytest.mark.config({**WITH_KEY, "auth.issuer": "us"})
def test_a_nul_in_a_claim_is_an_ordinary_character(broker):
    assert subscribe_status(broker, mint(["a"], iss="us", name="x\0y")) == 200
    assert subscribe_status(broker, mint(["a"], iss="us\0")) == 401
    assert subscribe_status(broker, mint(["a\0b", "*\0"], iss="us")) == 403

    token = mint(["a"], iss="us", sub="u\0v")
    subscriber = broker.subscribe("a", token=token)
    assert broker.streams(id=subscriber.stream_id)[0]["subject"] == "u\0v"
    assert broker.admin.call("revoke", subject="u")["closed"] == 0
    assert broker.admin.call("revoke", subject="u\0v")["closed"] == 1
    assert subscribe_status(broker, token) == 401


@pytest.mark.config(WITH_KEY)
def test_a_grant_that_nearly_matches_gives_nothing_live_or_replayed(broker):
    cursor = broker.publish("start", "")
    topics = ["user/10/x", "user/1", "user/1/x", "user/2/x", "user/1/y/z"]
    broker.admin.publish_all((topic, topic) for topic in topics)
    token = mint(["user/1/*", "exact", "star*"])
    for way in ({}, {"replay": "all"}, {"replay": "latest"}, {"last_event_id": cursor}):
        for selectors in (["user/10/x"], ["user/10/*"], ["user/*"], ["*"], ["user/1"], ["User/1/x"],
                          ["exact/*"], ["exactly"], ["stars"], ["user/1/x", "user/2/x"]):
            assert subscribe_status(broker, token, *selectors, **way) == 403, selectors

    assert subscribe_status(broker, token, "user/1/y/*", "exact") == 200
    subscriber = broker.subscribe("user/1/*", token=token, replay="all", envelope="json")
    broker.admin.publish_all((topic, topic) for topic in topics)
    broker.publish(["user/2/x", "user/1/shared"], "last")
    assert [event.json()["topic"] for event in subscriber.take(5)] == [
        "user/1/x", "user/1/y/z", "user/1/x", "user/1/y/z", "user/1/shared"]


@pytest.mark.config(WITH_KEY)
def test_publishing_needs_a_publish_grant_for_every_topic(broker):
    def post(token, *topics):
        return broker.request("POST", events_path(*topics, token=token), body=topics[-1]).status

    subscriber = broker.subscribe("*", token=mint(["*"]))
    token = mint(publish=["user/1/*"])
    assert subscribe_status(broker, token, "user/1/x") == 403
    assert post(None, "user/1/x") == post(mint(publish=["*"], exp=1), "user/1/x") == 401
    assert post(mint(["*"]), "user/1/x") == post(token, "user/10/x") == 403
    assert post(token, "user/1/x", "user/2/x") == 403
    assert post(token, "user/1/x", "user/1/good") == 200
    assert subscriber.data(1) == ["user/1/good"]


@pytest.mark.config({**WITH_KEY, "auth.public": ["news/*"]})
def test_public_selectors_need_no_token_and_ignore_a_bad_one(broker):
    expired = mint(["a"], sub="old", exp=1)
    assert subscribe_status(broker, None, "news/*") == 200
    assert subscribe_status(broker, "junk", "news/x") == 200
    assert subscribe_status(broker, None, "news/x", "a") == 401
    assert subscribe_status(broker, expired, "news/x", "a") == 401
    assert subscribe_status(broker, None, "*") == 401
    assert subscribe_status(broker, mint(["a"]), "news/x", "a") == 200
    for token, subject in ((expired, None), (mint(sub="named"), "named")):
        subscriber = broker.subscribe("news/x", token=token)
        assert broker.streams(id=subscriber.stream_id)[0]["subject"] == subject


def test_without_keys_all_is_public_and_nothing_may_be_published(broker):
    assert subscribe_status(broker, None, "*") == subscribe_status(broker, mint(), "*") == 200
    for token in (None, mint(publish=["*"])):
        assert broker.request("POST", events_path("a", token=token), body="x").status == 401


@pytest.mark.config(WITH_KEY)
def test_a_stream_ends_when_its_token_expires(broker):
    expiry = time.time() + 2
    token = mint(["a"], exp=expiry)
    subscribers = [broker.subscribe("a", token=token, protocol=each) for each in ("http/1.1", "h2")]
    for subscriber in subscribers:
        assert subscriber.until("broker.bye").json() == {"reason": "token_expired"}
        assert time.time() >= expiry - 0.002
        broker.publish("a", "too late")
        assert (subscriber.rest(), subscriber.ending) == ([], "clean")
        assert broker.end_reason(subscriber.stream_id) == "token_expired"
    assert subscribe_status(broker, token) == 401
