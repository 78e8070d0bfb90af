"""An HTTP/2 client on python3-h2, in which the test controls windows, resets and reading.

As in a browser, the connection is always read (by a thread), so PINGs are answered; and a stream's
window reopens only as the test reads that stream.
"""

import collections
import contextlib
import os
import select
import ssl
import socket
import threading

import h2.config
import h2.connection
import h2.errors
import h2.events
import h2.exceptions
import h2.settings

from ..network import abort
from .response import Response
from ..waiting import DEADLINE

DEFAULT_WINDOW = 65535
WOULD_BLOCK = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


class _StateMachine(h2.connection.H2ConnectionStateMachine):
    """python3-h2 takes any GOAWAY as final, but streams already open may go on."""

    def process_input(self, input_):
        if input_ == h2.connection.ConnectionInputs.RECV_GOAWAY:
            return []
        return super().process_input(input_)


class Http2Connection:
    def __init__(self, sock, host="localhost", window=DEFAULT_WINDOW, connection_window=1 << 30):
        self.socket = sock
        self.host = host
        self.goaway = None  # the error code of the peer's GOAWAY
        self.open_at_goaway = None  # how many streams had not ended by then
        self.closed = False  # the peer closed the connection, or we did
        self.pings = 0  # received from the peer
        self.ping_acks = 0
        self.settings = {}  # the peer's
        self.arrivals = []  # (stream id, size) of each DATA frame
        self._streams = {}
        self._output = bytearray()
        self._paused = False
        self._failure = None
        self._changed = threading.Condition()
        self._h2 = h2.connection.H2Connection(h2.config.H2Configuration(
            header_encoding="latin-1", validate_outbound_headers=False))
        self._h2.state_machine = _StateMachine()
        self._h2.local_settings = h2.settings.Settings(initial_values={
            h2.settings.SettingCodes.INITIAL_WINDOW_SIZE: window})
        self._h2.initiate_connection()
        if connection_window > DEFAULT_WINDOW:
            self._h2.increment_flow_control_window(connection_window - DEFAULT_WINDOW)
        sock.setblocking(False)
        self._flush()
        self._wakeup = os.eventfd(0)
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    @contextlib.contextmanager
    def frames(self):
        """Yields the h2.connection.H2Connection. What the block queues is sent in one write."""
        with self._changed:
            yield self._h2
            self._flush()
            if not self.closed:
                os.eventfd_write(self._wakeup, 1)

    def send(self, data):
        """Sends bytes that python3-h2 would refuse to make."""
        with self.frames():
            self._output += data

    def wait(self, condition, timeout=DEADLINE):
        """Waits until what has arrived makes condition() true."""
        with self._changed:
            if not self._changed.wait_for(lambda: self._failure or condition(), timeout):
                raise TimeoutError(f"nothing came over HTTP/2 in {timeout} s")
        if self._failure:
            raise self._failure

    def start(self, method, path, headers=None, end_stream=True):
        """Sends a request's head, and returns its Http2Response without waiting."""
        scheme = "https" if isinstance(self.socket, ssl.SSLSocket) else "http"
        fields = {":method": method, ":scheme": scheme, ":authority": self.host, ":path": path}
        fields.update((name.lower(), value) for name, value in (headers or {}).items())
        with self.frames() as frames:
            response = Http2Response(self, frames.get_next_available_stream_id())
            self._streams[response.id] = response
            if self.closed:
                response.ending = "aborted"
            frames.send_headers(response.id, [(name, str(value)) for name, value in fields.items()
                                              if value is not None], end_stream=end_stream)
        return response

    def open(self, method, path, headers=None, body=None):
        """Sends a request, and returns the response once its head has come."""
        response = self.start(method, path, headers, end_stream=body is None)
        if body is not None:
            response.send_body(body)
        return response.wait_head()

    def request(self, method, path, headers=None, body=None):
        return self.open(method, path, headers, body).read_all()

    def ping(self):
        """A round trip: the peer has then dealt with all that was sent before."""
        with self.frames() as frames:
            acks = self.ping_acks
            frames.ping(b"barrier!")
        self.wait(lambda: self.ping_acks > acks or self.closed)
        assert self.ping_acks > acks, "the connection closed before the PING was answered"

    def pause(self):
        """Stops reading the socket, so PINGs go unanswered too."""
        with self.frames():
            self._paused = True

    def resume(self):
        with self.frames():
            self._paused = False

    def wait_closed(self, timeout=DEADLINE):
        self.wait(lambda: self.closed, timeout)

    def close(self):
        """Sends FIN, with no GOAWAY."""
        self._stop()
        # With unread bytes, close alone would send only RST.
        with contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_WR)
        self.socket.close()

    def reset(self):
        self._stop()
        abort(self.socket)

    def _stop(self):
        with self._changed:
            if not self.closed:
                os.eventfd_write(self._wakeup, 1)
                self._lose_connection()
        # Bounded, since pytest's timeout can interrupt this thread with the lock held.
        self._thread.join(DEADLINE)

    def _lose_connection(self):
        self.closed = True
        for response in self._streams.values():
            response.ending = response.ending or "aborted"
        self._changed.notify_all()

    def _flush(self):
        self._output += self._h2.data_to_send()
        try:
            while self._output:
                del self._output[:self.socket.send(self._output[:1 << 14])]
        except WOULD_BLOCK:
            pass
        except OSError:
            self._output.clear()  # The reading side reports the loss, after what is left to read.

    def _run(self):
        poller = select.poll()
        poller.register(self._wakeup, select.POLLIN)
        while True:
            with self._changed:
                if not self.closed:
                    self._exchange()
                if self.closed:
                    os.close(self._wakeup)
                    return
                poller.register(self.socket, select.POLLIN | select.POLLOUT * bool(self._output))
                if self._paused:
                    poller.unregister(self.socket)
            if any(fd == self._wakeup for fd, _ in poller.poll()):
                os.eventfd_read(self._wakeup)

    def _exchange(self):
        try:
            if not self._paused:
                data = self.socket.recv(1 << 16)  # More than a TLS record, so none is left over.
                if not data:
                    self._lose_connection()
                for event in self._h2.receive_data(data):
                    self._take_event(event)
        except WOULD_BLOCK:
            pass
        except OSError:
            self._lose_connection()
        except h2.exceptions.ProtocolError as error:
            self._failure = error
            self._lose_connection()
        self._flush()
        self._changed.notify_all()

    def _take_event(self, event):
        if isinstance(event, h2.events.ConnectionTerminated):
            self.goaway = event.error_code
            self.open_at_goaway = sum(not stream.ending for stream in self._streams.values())
        elif isinstance(event, h2.events.PingReceived):
            self.pings += 1
        elif isinstance(event, h2.events.PingAckReceived):
            self.ping_acks += 1
        elif isinstance(event, h2.events.RemoteSettingsChanged):
            self.settings.update((code, change.new_value)
                                 for code, change in event.changed_settings.items())
        elif response := self._streams.get(getattr(event, "stream_id", None)):
            response.take_event(event)


class Http2Response(Response):
    def __init__(self, connection, stream_id):
        super().__init__(connection)
        self.id = stream_id
        self.reset_code = None  # of the peer's RST_STREAM
        self.auto_window = True  # False: only grant() reopens the window
        self._pieces = collections.deque()

    def take_event(self, event):
        if isinstance(event, h2.events.ResponseReceived):
            for name, value in event.headers:
                self.add_header(name, value)
            self.status = int(self.headers.pop(":status"))
        elif isinstance(event, h2.events.DataReceived) and event.data:
            self._pieces.append(event.data)
            self.connection.arrivals.append((self.id, len(event.data)))
        elif isinstance(event, h2.events.StreamEnded):
            self.ending = "clean"
        elif isinstance(event, h2.events.StreamReset):
            self.reset_code = event.error_code
            self.ending = self.ending or "aborted"

    def wait_head(self):
        self.connection.wait(lambda: self.status or self.ending)
        if not self.status:
            raise ConnectionError(f"no response: RST_STREAM {self.reset_code!r}, "
                                  f"GOAWAY {self.connection.goaway!r}")
        return self

    def send_body(self, body, end_stream=True):
        """Sends as the peer's windows allow, and gives up if the peer answers first."""
        rest = memoryview(body.encode() if isinstance(body, str) else body)
        with self.connection.frames() as frames:
            while not self.ending:
                size = min(len(rest), frames.local_flow_control_window(self.id),
                           frames.max_outbound_frame_size)
                with self.connection.frames():
                    frames.send_data(self.id, bytes(rest[:size]), end_stream and size == len(rest))
                if not (rest := rest[size:]):
                    return
                self.connection.wait(
                    lambda: self.ending or frames.local_flow_control_window(self.id) > 0)

    def read(self, timeout=DEADLINE):
        self.connection.wait(lambda: self._pieces or self.ending, timeout)
        data = b"".join(self._pieces.popleft() for _ in range(len(self._pieces)))
        if data and self.auto_window:
            with self.connection.frames() as frames:
                if not self.connection.closed:
                    frames.acknowledge_received_data(len(data), self.id)
        return data

    def grant(self, size):
        """Sends WINDOW_UPDATE for this stream."""
        with self.connection.frames() as frames:
            frames.increment_flow_control_window(size, self.id)

    def reset(self):
        """Sends RST_STREAM, and leaves the connection open."""
        with self.connection.frames() as frames:
            if not self.ending:
                frames.reset_stream(self.id, h2.errors.ErrorCodes.CANCEL)
                self.ending = "aborted"

    def close(self):
        """Closes the whole connection."""
        self.connection.close()
