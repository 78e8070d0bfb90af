"""auth.issuers: fetching and rotating keys, grants from claims, and refusals."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import events_path, wait_until
from support.clients.api import Api, verdict
from support.features.health import wait_degraded, wait_recovered
from support.features.tokens import bearer, key_setting, mint, subscribe_status
from support.servers.identity_provider import IdentityProvider

INBOX = "user/ann/inbox"


def start(start_broker, provider, settings=None, **fields):
    broker = start_broker({"auth.issuers": [provider.setting(**fields)], **(settings or {})})
    broker.wait_log("fetched a new key set")
    # A worker answers this after it has taken the set. Until then, a token could cause another fetch.
    broker.admin.call("close", subject="nobody")
    return broker


def refusal(broker, token, topic=INBOX):
    response = broker.request("GET", events_path(topic), bearer(token))
    return response.status, response.json()["error"]["message"]


def test_claims_become_grants_and_refusals_say_what_to_fix(start_broker, provider):
    broker = start(start_broker, provider, subject="id:{sub}",
                   subscribe=["user/{sub}/*", "org/{org.id}/*", "team/{teams}"])
    token = provider.token(org={"id": 7}, teams=["red", "a/b", "blue"])
    subscriber = broker.subscribe(INBOX, "org/7/news", "team/red", "team/blue", token=token)
    broker.publish("team/blue", "hello")
    assert subscriber.data(1) == ["hello"]
    assert broker.streams()[0]["subject"] == "id:ann"
    assert subscribe_status(broker, None, "news") == 401

    for bad, topic, status, words in [
        (token, "team/a/b", 403, ['claim teams, which "team/{teams}" needs, holds a "/"']),
        (provider.token(), "org/7/news", 403, ["claim org.id", "is missing"]),
        (provider.token(sse={"subscribe": ["*"]}, org={"id": 1}, teams="x"), "news", 403,
         ["trust_grants"]),
        (provider.token(sub=None), INBOX, 401, ["claim sub", "is missing"]),
        (provider.token(iss=provider.url), INBOX, 401,
         [f'iss is "{provider.url}"', f'"{provider.issuer}"']),
        (provider.token(aud="account"), INBOX, 401, ['"account" instead of "api"']),
        (provider.token(kid="stranger"), INBOX, 401, ['kid "stranger" is unknown', "ten seconds"]),
        (mint(iss=provider.issuer), INBOX, 401, ["HS256", '"keys"']),
    ]:
        got, message = refusal(broker, bad, topic)
        assert got == status and all(word in message for word in words), message
        assert not any(part in message + broker.log for part in bad.split("."))


def test_requests_with_a_new_kid_wait_for_one_fetch_and_then_succeed(start_broker, provider):
    broker = start(start_broker, provider, publish=["user/{sub}/*"], admin=["user/{sub}/*"])
    watcher = broker.subscribe(INBOX, token=provider.token())
    assert verdict(Api(broker, provider.token()).post("delete", topic="user/ann/x")) == (200, "ok")
    provider.kids.append("second")
    token, data = provider.token("second"), "x" * 200_000
    with ThreadPoolExecutor(5) as pool:
        with provider.held():
            waiting = [pool.submit(broker.request, "POST", events_path(INBOX), bearer(token), data,
                                   protocol) for protocol in ("http/1.1", "h2c")]
            waiting += [pool.submit(broker.subscribe, INBOX, token=token, protocol=protocol)
                        for protocol in ("http/1.1", "h2c")]
            waiting.append(pool.submit(Api(broker, token).post, "delete", topic="user/ann/x"))
            wait_until(lambda: len(provider.calls) == 3)
            assert subscribe_status(broker, provider.token(), INBOX) == 200
            assert not any(request.done() for request in waiting)
        assert [request.result().status for request in waiting] == [200] * 5
    assert watcher.data(2) == [data, data]
    assert verdict(Api(broker, token).post("delete", topic="user/bob/x")) == (403, "forbidden")

    for number in range(20):
        assert subscribe_status(broker, provider.token(f"unknown {number}"), INBOX) == 401
    assert provider.fetches == 2


def test_a_withdrawn_key_stops_working_without_a_reload(start_broker, provider):
    broker = start(start_broker, provider, {"workers": 1}, refresh_interval="100ms")
    old = provider.token()
    assert subscribe_status(broker, old, INBOX) == 200
    provider.kids = ["second"]
    wait_until(lambda: subscribe_status(broker, old, INBOX) == 401)
    assert subscribe_status(broker, provider.token("second"), INBOX) == 200


def test_the_last_good_set_outlasts_an_outage_a_reload_and_restarts(start_broker, provider):
    broker = start(start_broker, provider, {"workers": 1}, refresh_interval="100ms")
    provider.is_down = True
    health = wait_degraded(broker, "key_set_stale")
    assert "it answered 500" in str(health) and provider.issuer in str(health)
    for disturb in (broker.reload, broker.restart, broker.kill_worker):
        disturb()
        assert subscribe_status(broker, provider.token(), INBOX) == 200

    provider.kids, provider.is_down = [], False
    wait_until(lambda: "has no signing key" in str(broker.admin.call("health")))
    assert subscribe_status(broker, provider.token(), INBOX) == 200
    provider.kids = ["first"]
    wait_recovered(broker, "key_set_stale")


def test_clients_are_told_to_retry_while_no_key_has_ever_been_fetched(start_broker, provider):
    provider.is_down = True
    broker = start_broker({"auth.issuers": [provider.setting(jwks_url=provider.url + "/jwks")]})
    broker.publish(INBOX, "private")
    subscriber = broker.subscribe(INBOX, token=provider.token(), replay="all")
    assert [event.type for event in subscriber.rest()] == ["broker.bye"]
    assert verdict(Api(broker, provider.token()).get("history", topic=INBOX)) == (503, "unavailable")


def test_each_issuer_has_its_own_keys_and_other_tokens_use_auth_keys(start_broker, provider):
    partner = {"issuer": "partner", "audience": "api", "trust_grants": True,
               "keys": [key_setting("HS384")]}
    broker = start_broker({"auth.keys": [key_setting()],
                           "auth.issuers": [provider.setting(), partner]})
    assert "auth.issuers[1].subject: is the same" in broker.run("--check").stderr
    assert subscribe_status(broker, mint(["a"])) == 200
    assert subscribe_status(broker, mint(["a"], alg="HS384", iss="partner", aud="api")) == 200
    assert subscribe_status(broker, mint(["a"], iss="partner", aud="api")) == 401
    assert subscribe_status(broker, mint(["a"], alg="HS384")) == 401
    assert subscribe_status(broker, provider.token(iss="partner", sse={"subscribe": ["a"]})) == 401

    token = provider.token(iat=int(time.time()) - 1)
    subscriber = broker.subscribe(INBOX, token=token)
    broker.admin.call("revoke", subject="ann")
    assert subscriber.until("broker.bye").json() == {"reason": "revoked"}
    assert subscribe_status(broker, token, INBOX) == 401


def test_discovery_refuses_a_provider_that_has_another_name(start_broker, provider):
    broker = start_broker({"auth.issuers": [provider.setting(issuer=provider.url)]})
    assert "calls itself" in str(wait_degraded(broker, "key_set_stale"))
    assert provider.fetches == 0


@pytest.mark.plain_only
@pytest.mark.parametrize("fields, words", [
    ({"audience": None}, "audience: is missing"),
    ({"jwks_url": "http://id.example.com/jwks"}, "must start with https://"),
    ({"jwks_url": "http://localhost@id.example.com/"}, "no user or password"),
    ({"issuer": "http://id.example.com"}, "for OpenID discovery"),
    ({"jwks_url": "https://id.example.com/", "keys": [key_setting()]}, "both jwks_url and keys"),
    ({"keys": [{"alg": "HS256", "secret": "short"}]}, "auth.issuers[0].keys[0]"),
    ({"subscribe": ["user/{sub"]}, "brace"),
    ({"subject": "everyone"}, "names no claim"),
])
def test_check_names_the_mistake_in_an_issuer(make_broker, fields, words):
    issuer = {"issuer": "https://id.example.com", "audience": "api", **fields}
    result = make_broker({"auth.issuers": [issuer]}).run("--check")
    assert result.returncode == 1 and words in result.stderr


def test_https_is_verified_against_the_configured_authorities(make_broker):
    broker = make_broker()
    with IdentityProvider(tls=broker.config["listen"][1]["tls"]) as provider:
        broker.configure({"auth.issuers": [provider.setting()]})
        broker.start()
        assert "certificate" in str(wait_degraded(broker, "key_set_stale"))
        assert not provider.calls
        broker.reload({"outgoing.ca_file": str(broker.ca_file)})
        assert subscribe_status(broker, provider.token(), INBOX) == 200


def test_a_reload_to_another_jwks_url_drops_the_old_keys(start_broker, provider):
    broker = start(start_broker, provider, admin=["user/{sub}/*"])
    api = Api(broker, provider.token())
    assert verdict(api.post("delete", topic=INBOX)) == (200, "ok")
    other = {"issuer": "other", "audience": "api", "keys": [key_setting()], "trust_grants": True}
    broker.reload({"auth.issuers": [other, provider.setting(admin=["user/{sub}/*"])]})
    assert verdict(api.post("delete", topic=INBOX)) == (200, "ok")
    broker.reload({"auth.issuers": [provider.setting(jwks_url=provider.url + "/gone")]})
    assert verdict(api.get("topic", topic=INBOX)) == (503, "unavailable")
