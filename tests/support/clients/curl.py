"""curl as a subscriber."""

from ..programs import LineReader, spawn
from .sse import Parser

CURL_FLAGS = {"http/1.0": ["--http1.0"], "http/1.1": [], "https": ["--http1.1"],
              "h2c": ["--http2-prior-knowledge"], "h2": ["--http2"]}


def printed_messages(process, count):
    """The data of the first unnamed events in the stream that a program prints."""
    lines, parser, messages = LineReader(process.stdout), Parser(), []
    while len(messages) < count:
        events = parser.feed(lines.line().encode() + b"\n")
        messages += [event.data for event in events if event.type == "message"]
    return messages


def curl(broker, protocol, path):
    return spawn(["curl", "--silent", "--show-error", "--no-buffer", "--noproxy", "*", "--cacert",
                  broker.ca_file, *CURL_FLAGS[protocol], broker.url(path, protocol)])
