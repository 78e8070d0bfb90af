"""An event-stream parser that follows the HTML standard, "Interpreting an event stream"."""

import codecs
import json
from dataclasses import dataclass
from typing import Optional


@dataclass(frozen=True)
class Event:
    type: str  # "message" unless the event is named
    data: str
    id: Optional[str]  # this event's own id field
    last_event_id: str  # what a browser would resume from after this event
    retry: Optional[int]  # this event's own retry field

    def json(self):
        return json.loads(self.data)


class Parser:
    """Stricter than the standard in one way: bytes that are not UTF-8 raise an error."""

    def __init__(self, last_event_id=""):
        self.comments = 0
        self.retry = None
        self._last_event_id = last_event_id
        self._decoder = codecs.getincrementaldecoder("utf-8-sig")()
        self._unfinished = []
        self._after_cr = False
        self._begin_event()

    def feed(self, data):
        """Takes any piece of the stream, and returns the events that it completes."""
        text = self._decoder.decode(data)
        if not text:
            return []
        skip = self._after_cr and text[0] == "\n"
        self._after_cr = text[-1] == "\r"
        *lines, rest = text[skip:].replace("\r\n", "\n").replace("\r", "\n").split("\n")
        if lines:
            lines[0] = "".join(self._unfinished) + lines[0]
            self._unfinished = []
        self._unfinished.append(rest)
        return [event for event in map(self._take_line, lines) if event]

    def _begin_event(self):
        self._type, self._data, self._id, self._retry = "", [], None, None

    def _take_line(self, line):
        if not line:
            return self._dispatch()
        field, _, value = line.partition(":")
        value = value.removeprefix(" ")
        if not field:
            self.comments += 1
        elif field == "event":
            self._type = value
        elif field == "data":
            self._data.append(value)
        elif field == "id" and "\0" not in value:
            self._id = self._last_event_id = value
        elif field == "retry" and value.isascii() and value.isdigit():
            self._retry = self.retry = int(value)
        return None

    def _dispatch(self):
        event = None
        if self._data:
            event = Event(self._type or "message", "\n".join(self._data), self._id,
                          self._last_event_id, self._retry)
        self._begin_event()
        return event
