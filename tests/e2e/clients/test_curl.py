"""curl, over every protocol."""

from support import DEADLINE, Parser, events_path
from support.clients.curl import curl, printed_messages
from support.sample_text import TEXT_LINES, publish_text_file

LISTED_AS = {"http/1.0": ("http/1.0", False), "http/1.1": ("http/1.1", False),
             "https": ("http/1.1", True), "h2c": ("h2", False), "h2": ("h2", True)}


def test_curl_receives_a_text_file_line_for_line(broker, protocol):
    with curl(broker, protocol, events_path("news")) as process:
        broker.wait_live(1)
        [stream] = broker.streams()
        assert (stream["protocol"], stream["tls"]) == LISTED_AS[protocol]
        publish_text_file(broker)
        assert printed_messages(process, len(TEXT_LINES)) == TEXT_LINES
    broker.wait_live(0)


def test_curl_exits_with_success_when_the_broker_ends_the_stream(broker, protocol):
    with curl(broker, protocol, events_path("news")) as process:
        broker.wait_live(1)
        broker.admin.call("close", topic="news")
        output, _ = process.communicate(timeout=DEADLINE)
    assert process.returncode == 0
    assert [event.type for event in Parser().feed(output)] == ["broker.open", "broker.bye"]
