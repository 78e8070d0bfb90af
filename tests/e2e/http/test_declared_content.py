"""What requests and responses declare about their bodies: charset and compression."""

import gzip

import pytest

from support import events_path
from support.features.delivery import http1_and_http2


@http1_and_http2
def test_a_stream_declares_its_charset_unless_the_client_names_its_type(broker, protocol):
    for accept, suffix in [(None, "; charset=utf-8"), ("*/*", "; charset=utf-8"),
                           ("text/*, text/event-streams", "; charset=utf-8"),
                           ("text/event-stream", ""),
                           ("application/json, , Text/Event-Stream ;q=0.9", "")]:
        for method in "GET", "HEAD":
            response = broker.connect(protocol).open(method, events_path("a"), {"Accept": accept})
            assert response.headers["content-type"] == "text/event-stream" + suffix


@http1_and_http2
@pytest.mark.config(open_publish=True)
def test_a_compressed_body_gets_415_that_names_the_header(broker, protocol):
    subscriber = broker.subscribe("a")
    connection = broker.connect(protocol)
    for coding in "gzip", "identity, GZIP":
        response = connection.request("POST", events_path("a"), {"Content-Encoding": coding},
                                      gzip.compress(b"hello"))
        assert (response.status, response.headers.get("accept-encoding")) == (415, "identity")
        assert response.json()["error"]["code"] == "unsupported_encoding"
        assert "Content-Encoding: gzip" in response.json()["error"]["message"]
    for coding in "identity", "UTF-8":
        assert connection.request("POST", events_path("a"), {"Content-Encoding": coding},
                                  coding).status == 200
    assert subscriber.data(2) == ["identity", "UTF-8"]
