"""Real proxies in front of the broker, with the settings from their guides in docs/guides/."""

import re

import pytest

from support import (Endpoint, LineReader, Subscriber, end_reasons, find_program, reserve_port,
                     spawn, wait_until)
from support.servers.proxies import documented, run_proxy
from support.features.relay import Upload, sse

pytestmark = pytest.mark.plain_only

EVERY_PROXY = pytest.mark.parametrize("program", ["nginx", "haproxy", "caddy", "traefik"])
NGINX_DEFAULTS = "server { listen 80; location / { proxy_pass http://127.0.0.1:8080; } }"


def routes(program):
    return documented(program, block=1 if program == "traefik" else 0)


def proxy(program, settings, broker, upstream=None):
    endpoint = Endpoint(("127.0.0.1", reserve_port()))
    settings = settings.replace("127.0.0.1:8080", (upstream or broker.endpoint()).text)
    settings = re.sub(r"(listen|bind) :?80\b", rf"\1 {endpoint.text}", settings)
    settings = re.sub(r"^:80 {", f":{endpoint.port} {{\n\tbind 127.0.0.1", settings)
    return run_proxy(program, broker.folder, settings, endpoint)


def test_nginx_with_its_defaults_and_gzip_passes_each_event_at_once(start_broker):
    broker = start_broker({"liveness.heartbeat": "1h"})
    with proxy("nginx", NGINX_DEFAULTS, broker) as front:
        curl = [find_program("curl"), "--silent", "--no-buffer", "--compressed", "--noproxy", "*",
                f"http://{front.text}/events?topic=news"]
        with spawn(curl) as client:
            lines = LineReader(client.stdout)
            broker.wait_live(1)
            for number in range(5):
                broker.publish("news", str(number))
                while lines.line() != f"data: {number}":
                    pass
        broker.wait_live(0)


@EVERY_PROXY
def test_the_documented_settings_carry_a_client_through_an_outage(start_broker, program):
    broker = start_broker({"liveness.heartbeat": "1h", "trusted_proxies": ["127.0.0.1/32"]},
                          open_publish=True)
    with proxy(program, routes(program), broker) as front:
        subscriber = Subscriber(front.connect(source="127.0.0.7"), "news")
        for data in "one", "x" * 100_000:
            assert front.request("POST", "/events?topic=news", body=data.encode()).status == 200
            assert subscriber.data(1) == [data]
        assert broker.streams()[0]["peer"].startswith("127.0.0.7:")
        assert front.request("GET", "/events").json()["error"]["code"] == "bad_request"

        broker.stop()
        assert subscriber.until("broker.bye").json() == {"reason": "shutdown"}
        wait_until(lambda: front.request("GET", "/events?topic=news").status == 200)
        away = front.request("GET", "/events?topic=news")
        body, refusal = (b"", 502) if program == "traefik" else (b"retry: 2000\n", 503)
        assert (away.headers["content-type"], away.body) == ("text/event-stream", body)
        assert front.request("POST", "/events?topic=news", body=b"lost").status == refusal

        broker.start().publish("news", "two")
        wait_until(lambda: front.request("POST", "/events?topic=other", body=b"up").status == 200)
        resumed = front.subscribe("news", headers={"Last-Event-ID": subscriber.last_event_id})
        assert resumed.data(1) == ["two"]
        resumed.close()
        broker.wait_live(0)


def test_events_pass_the_documented_nginx_and_a_second_one_in_front_of_it(start_broker):
    broker = start_broker({"liveness.heartbeat": "1h"})
    with (proxy("nginx", documented("nginx"), broker) as inner,
          proxy("nginx", NGINX_DEFAULTS, broker, upstream=inner) as outer):
        subscriber = outer.subscribe("news")
        broker.publish("news", "hello")
        assert subscriber.data(1) == ["hello"]


def test_visitors_who_leave_haproxy_do_not_cut_those_who_share_its_http2_connection(start_broker):
    broker = start_broker({"workers": 1})
    settings = re.sub(r"server one .*", "http-reuse always\n    server one 127.0.0.1:8080 proto h2",
                      documented("haproxy"))
    with proxy("haproxy", "global\n    nbthread 1\n" + settings, broker) as front:
        stayers = [front.subscribe("news") for _ in range(5)]
        for _ in range(40):
            for leaver in [front.subscribe("other") for _ in range(50)]:
                leaver.reset()
        broker.publish("news", "hello")
        assert [stayer.data(1) for stayer in stayers] == [["hello"]] * 5
        assert end_reasons(broker.wait_live(5)) == {"h2_reset": 2000}
    assert "closing the HTTP/2 connection" not in broker.log


@EVERY_PROXY
def test_the_documented_settings_pass_on_a_relayed_body_and_its_stop(start_broker, program):
    broker = start_broker(open_publish=True)
    subscriber = broker.subscribe("a")
    with proxy(program, routes(program), broker) as front:
        upload = Upload(front, "a", final=1)
        for data in "one", "x" * 600_000, "y" * 600_000:
            upload.send(sse(data))
            assert subscriber.data(1) == [data]
        broker.admin.call("finish", topic="a")
        assert upload.response().status == 409
