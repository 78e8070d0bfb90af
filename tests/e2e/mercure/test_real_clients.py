"""The guide's code with Symfony's publisher, Chromium and UX Turbo; and Chromium's URLPattern."""

import json
import random
import re
import subprocess

import pytest

from support import DEADLINE, REPO, find_program
from support.features.guides import environment, snippets
from support.features.mercure import HUB, URL, data_until, detail, pattern
from support.features.tokens import mint

pytestmark = pytest.mark.plain_only

SECRET = "!ChangeThisMercureHubJWTSecretKey!"
# The hub refuses a host with a slash in it, whereas Chromium silently cuts the host off there.
HOST_WITH_SLASH = re.compile(r"https://a\.com[^/?#]*\{/")
NODE = REPO / "tests/node"


def symfony_token(**grants):
    return mint(key=SECRET, exp=None, sse=None, mercure=grants)


@pytest.fixture
def guide(make_broker, browser):
    """A hub with the guide's configuration, and the guide's code by language."""
    found = snippets("mercure.md")
    broker = make_broker(listeners=("plain",), env={"MERCURE_JWT_SECRET": SECRET})
    for language, code in found:
        if language == "json":
            broker.configure(json.loads(code))
    broker.configure({"cors.origins": [browser.origin]})
    return broker.start(), dict(found)


def run_php(broker, code, token=None):
    return subprocess.run([find_program("php")], input=code, capture_output=True, text=True, timeout=DEADLINE,
                          env=environment(MERCURE_URL=broker.url(HUB), TOKEN=token or symfony_token(publish=["*"])))


def set_cookie(browser, name, token):
    browser.run("document.cookie = arguments[0]", f"{name}={token}; path={HUB}")


def test_symfony_publishes_and_an_event_source_with_a_cookie_receives_and_resumes(guide, browser):
    broker, code = guide
    browser.show()
    subscribe = ("const MERCURE_PUBLIC_URL = arguments[0];" + code["js"]
                 + "const seen = window[arguments[1]] = []; window.opened = false;"
                 "source.onopen = () => window.opened = true;"
                 "source.onmessage = event => seen.push(event.lastEventId);")
    browser.run(subscribe, broker.url(HUB), "anonymous")
    browser.wait("opened")
    set_cookie(browser, "mercureAuthorization", symfony_token(subscribe=["https://example.com/users/42/{+rest}"]))
    browser.run(subscribe, broker.url(HUB), "granted")
    browser.wait("opened")

    private = run_php(broker, code["php"])
    assert private.returncode == 0 and private.stdout.startswith("urn:"), private
    assert run_php(broker, code["php"].replace("private: true", "id: 'own id', retry: 50")).stdout == "own id"
    assert run_php(broker, code["php"], symfony_token(publish=["other"])).returncode != 0
    browser.wait("anonymous.length == 1 && granted.length == 2")
    assert browser.run("return [anonymous, granted]") == [["own id"], [private.stdout, "own id"]]

    broker.stop()
    listeners = broker.config["listen"]
    broker.configure({"listen": [{"address": f"unix:{broker.folder}/out-of-reach.sock"}]})
    broker.start()
    missed = broker.publish(["https://example.com/books/2", "https://example.com/users/42/x"], "while away")
    broker.stop()
    broker.configure({"listen": listeners})
    broker.start()
    browser.wait("granted.length == 3")
    assert browser.run("return granted[2]") == f"urn:sse-broker:{missed}"


def test_ux_turbo_appends_what_symfony_publishes(guide, browser):
    broker, code = guide
    bundle = subprocess.run([NODE / "node_modules/.bin/esbuild", "--bundle"], cwd=NODE, check=True, text=True,
                            capture_output=True, timeout=DEADLINE, input="""
        import {Application} from "@hotwired/stimulus";
        import Controller from "./node_modules/@symfony/ux-turbo/dist/turbo_stream_controller.js";
        import "./node_modules/@symfony/ux-turbo/dist/mercure_stream_source_element.js";
        Application.start().register("stream", Controller);""").stdout
    browser.show()
    set_cookie(browser, "mercureAuthorization", symfony_token(subscribe=["*"]))
    topic = "https://example.com/books/1"
    browser.show(f"""<!doctype html><body><ul id="books"></ul>
        <turbo-mercure-stream-source private src="{broker.url(HUB)}?topic={topic}"></turbo-mercure-stream-source>
        <div data-controller="stream" data-stream-hub-value="{broker.url(HUB)}" data-stream-topic-value="{topic}"
             data-stream-with-credentials-value="true"></div>""")
    browser.run(bundle)
    broker.wait_live(2)
    run_php(broker, code["php"]).check_returncode()
    browser.wait("document.querySelector('#books').textContent == 'DuneDune'")


def test_a_page_publishes_and_subscribes_in_1_0_with_its_cookie(guide, browser):
    broker, _ = guide
    rooms = pattern("https://example.com/rooms/:id")
    token = mint(key=SECRET, header={"typ": "at+jwt"}, sse=None, iss="https://app.example.com",
                 aud="https://example.com" + HUB,
                 authorization_details=[{**detail("publish", rooms), "actions": ["publish", "subscribe"]}])
    browser.show()
    browser.run("document.cookie = arguments[0]", f"__Secure-mercure_access_token={token}; Secure")
    browser.run("""
        const [hub, match] = arguments;
        const source = new EventSource(hub + "?" + new URLSearchParams({match_urlpattern: match}),
                                       {withCredentials: true});
        source.onopen = () => fetch(hub, {method: "POST", credentials: "include", body: new URLSearchParams(
            {topic: "https://example.com/rooms/1", data: "hello there", private: "on", id: "1"})});
        source.onmessage = async event => window.result = [event.data, (await fetch(
            hub + "?match=a", {headers: {"Last-Event-ID": event.lastEventId}})).headers.get("Mercure-Last-Event-ID")];
        """, broker.url(HUB), rooms["match"])
    assert browser.wait("window.result") == ["hello there", "1"]


def random_texts(rng, count, starts, pieces):
    return sorted({rng.choice(starts) + "".join(rng.choices(pieces, k=rng.randint(1, 4))) for _ in range(count)})


def test_url_patterns_match_what_chromium_matches(hub, browser):
    rng = random.Random(1)
    topics = random_texts(
        rng, 150, ["https://a.com/", "HTTPS://A.com:443", "http://u:p@b.a.com:8/", "/", "", "urn:", "//a.com/"],
        ["a", "b", "/", "/", "/a", "/b", ".", "/..", "?a", "#b", "é", "%41", "\\"])
    patterns = random_texts(
        rng, 500, ["https://a.com/", "https://a.com", "http{s}?://*.a.com:*/", "*://:h.com/", "/", "/", "", "urn\\:"],
        ["a", "b", "/", "/a", "/:x", ":y", "*", "/*", "?", "+", "{/a}", "{/:z}", "{b}", "#", "é", "\\?", "/../"])
    patterns = [source for source in patterns if source != "*" and not HOST_WITH_SLASH.match(source)]
    browser.show()
    expected = browser.run("""
        const [patterns, topics, base] = arguments;
        return patterns.map(source => {
            let pattern;
            // With a base, the path of urn\\:a would be put below the base's.
            try { pattern = new URLPattern(source, ...source.startsWith('urn') ? [] : [base]); } catch { return null; }
            return topics.filter(topic => pattern.test(topic, base));
        });""", patterns, topics, URL)
    assert sum(map(bool, expected)) > 50

    for topic in topics:
        hub.publish(topic, topic)
    hub.publish("end", "end")
    differences = []
    for source, matching in zip(patterns, expected):
        subscriber = hub.subscribe(match_urlpattern=source, match="end", last_event_id="earliest")
        actual = data_until(subscriber, "end") if subscriber.status == 200 else None
        subscriber.close()
        if actual != matching:
            differences.append(f"{source}: {actual and actual[:3]} instead of {matching and matching[:3]}")
    assert not differences, "\n".join(differences)
