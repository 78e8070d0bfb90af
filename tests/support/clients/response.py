"""What an HTTP response looks like to a test, whichever protocol carries it."""

import json

from ..waiting import DEADLINE


class Response:
    """Reads only when read() is called, so a test that never calls it is a client that stalls.

    Each protocol adds read(timeout), which returns the next piece of the body or b"" at its end,
    and raises TimeoutError with nothing lost; close(), an orderly close; and reset().
    """

    def __init__(self, connection):
        self.connection = connection
        self.status = None
        self.headers = {}  # lower-case names; repeated fields are joined with ", "
        self.ending = None  # once the body is over: "clean", or "aborted" if it was cut short
        self.body = None  # set by read_all

    def add_header(self, name, value):
        name = name.lower()
        self.headers[name] = f"{self.headers[name]}, {value}" if name in self.headers else value

    def read_all(self, timeout=DEADLINE):
        """Reads the whole body into self.body, and returns self."""
        self.body = b"".join(iter(lambda: self.read(timeout), b""))
        return self

    def json(self):
        return json.loads(self.body)
