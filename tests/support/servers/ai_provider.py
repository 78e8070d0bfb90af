"""A local stand-in for the streaming APIs of OpenAI and Anthropic."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from ..waiting import DEADLINE

WORDS = [f"{word}{number} " for number in range(12)
         for word in ("plain", "café", '"quoted"', "line\nbreak", "🙂")]
ANSWER = "".join(WORDS)


def _event(data, name=None):
    text = data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)
    return ((f"event: {name}\n" if name else "") + f"data: {text}\n\n").encode()


def openai_stream(words):
    """The chunks before the words, one for each word, and those after them."""
    def chunk(delta, finish_reason=None):
        return _event({"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1,
                       "model": "mock",
                       "choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]})
    return ([chunk({"role": "assistant", "content": ""})],
            [chunk({"content": word}) for word in words],
            [chunk({}, "stop"), _event("[DONE]")])


def anthropic_stream(words):
    def chunk(name, **fields):
        return _event({"type": name, **fields}, name)
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": "mock",
               "content": [], "stop_reason": None, "stop_sequence": None,
               "usage": {"input_tokens": 1, "output_tokens": 1}}
    return ([chunk("message_start", message=message),
             chunk("content_block_start", index=0, content_block={"type": "text", "text": ""}),
             chunk("ping")],
            [chunk("content_block_delta", index=0, delta={"type": "text_delta", "text": word})
             for word in words],
            [chunk("content_block_stop", index=0),
             chunk("message_delta", delta={"stop_reason": "end_turn", "stop_sequence": None},
                   usage={"output_tokens": len(words)}),
             chunk("message_stop")])


STREAMS = {"/v1/chat/completions": openai_stream, "/v1/messages": anthropic_stream}


class AiProvider:
    """Answers every request with `words`. Use it in a `with` block.

    After hold(n), each answer waits after n words, until release() or die().
    """

    def __init__(self, words=WORDS):
        self.words = words
        self.requests = []  # the JSON body of each request
        self.disconnects = 0  # answers whose client left before the end
        self._held_at, self._dies = None, False
        self._released = threading.Event()
        provider = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def do_POST(self):
                provider._answer(self)

            def log_message(self, *arguments):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.die()
        self._server.shutdown()
        self._server.server_close()

    def hold(self, words):
        self._held_at, self._dies = words, False
        self._released.clear()

    def release(self):
        self._released.set()

    def die(self):
        """Cuts the connections of the answers that are held."""
        self._dies = True
        self._released.set()

    def _answer(self, handler):
        body = handler.rfile.read(int(handler.headers.get("Content-Length", 0)))
        self.requests.append(json.loads(body or "null"))
        before, words, after = STREAMS[handler.path.partition("?")[0]](self.words)
        handler.send_response(200)
        handler.send_header("Content-Type", "text/event-stream")
        handler.send_header("Transfer-Encoding", "chunked")
        handler.send_header("Connection", "close")
        handler.end_headers()
        try:
            for index, chunk in enumerate([*before, *words, *after, b""], -len(before)):
                if index == self._held_at and (not self._released.wait(DEADLINE * 3) or self._dies):
                    return
                handler.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        except ConnectionError:
            self.disconnects += 1
