"""A publisher that is faster than the master is slowed down, and is not refused."""

import threading

import pytest

from support import DEADLINE, events_path, holds_for, wait_until
from support.features.delivery import http1_and_http2

EVENTS, BODY = 24, b"x" * (1 << 20)


@http1_and_http2
@pytest.mark.config({"workers": 1, "liveness.stuck_after": "1m", "limits.request_timeout": "1s"},
                    open_publish=True)
def test_a_publisher_is_held_back_while_the_master_is_behind(broker, protocol):
    connection = broker.connect(protocol)
    sent = []

    def send_all():
        for _ in range(EVENTS):
            if protocol == "h2c":
                response = connection.start("POST", events_path("a"), end_stream=False)
                response.send_body(BODY)
                sent.append(response.wait_head)
            else:
                connection.socket.sendall(b"POST /events?topic=a HTTP/1.1\r\nHost: a\r\n"
                                          b"Content-Length: %d\r\n\r\n%b" % (len(BODY), BODY))
                sent.append(connection.response)

    sender = threading.Thread(target=send_all, daemon=True)
    with broker.paused(broker.pid):
        sender.start()
        wait_until(lambda: len(sent) >= 2)
        # This is longer than the request timeout, which must not run for a request that is held.
        holds_for(1.5, lambda: len(sent) < EVENTS)
        if protocol == "h2c":
            assert len(sent) <= 4
            assert connection.request("GET", "/nowhere").status == 404
    sender.join(DEADLINE)
    assert [read_head().read_all().status for read_head in sent] == [200] * EVENTS
