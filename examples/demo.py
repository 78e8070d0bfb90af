"""What the examples share: a broker of their own, and a small web server for the page.

Pages subscribe to the broker directly. The web server stands for your application, and never
holds a stream.
"""

import argparse
import contextlib
import http.server
import json
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import Any, Iterator

HERE = Path(__file__).resolve().parent


class Broker:
    def __init__(self, build: Path, folder: Path, port: int) -> None:
        self.build, self.folder = build, folder
        self.url = f"http://127.0.0.1:{port}"
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.RLock()

    def start(self) -> None:
        self._process = subprocess.Popen(
            [self.build / "sse-broker", "--config", self.folder / "broker.json"])
        ask = [str(self.build / "ssectl"), "--socket", str(self.folder / "admin.sock"), "health"]
        while subprocess.run(ask, capture_output=True).returncode != 0:
            if self._process.poll() is not None:
                sys.exit("The broker did not start.")
            time.sleep(0.05)

    def stop(self) -> None:
        with self._lock:
            if self._process:
                self._process.terminate()
                self._process.wait()
            self._process = None

    def restart(self) -> None:
        """Stops the broker for a second, which is long enough to see in the page."""
        with self._lock:
            if self._process:
                self.stop()
                time.sleep(1)
                self.start()

    def publish(self, topic: str, data: Any, **fields: Any) -> None:
        """Publishes on the publish socket: one line of JSON out, and one back."""
        with socket.socket(socket.AF_UNIX) as link:
            link.connect(str(self.folder / "publish.sock"))
            request = {"cmd": "publish", "topic": topic, "data": data, **fields}
            link.sendall(json.dumps(request).encode() + b"\n")
            line = link.makefile("rb").readline()
        if not line:
            raise ConnectionError("the broker closed the socket")
        reply = json.loads(line)
        if not reply["ok"]:
            raise RuntimeError(reply["error"]["message"])


class Page(http.server.BaseHTTPRequestHandler):
    """Serves `html` and the style sheet. An example adds do_POST for its own actions."""

    html: str
    broker: Broker

    def do_GET(self) -> None:
        path = self.path.partition("?")[0]
        if path == "/":
            page = (HERE / self.html).read_text("utf-8").replace("{{broker}}", self.broker.url)
            self.answer(page, "text/html")
        elif path == "/style.css":
            self.answer((HERE / "style.css").read_text("utf-8"), "text/css")
        else:
            self.send_error(404)

    def answer(self, body: str = "", kind: str = "text/plain", cookie: str = "") -> None:
        self.send_response(200)
        self.send_header("Content-Type", f"{kind}; charset=utf-8")
        if cookie:
            self.send_header("Set-Cookie", cookie)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, format: str, *args: Any) -> None:
        pass


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def _find_programs(description: str | None) -> Path:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--build", type=Path, help="the folder with sse-broker and ssectl")
    build = parser.parse_args().build
    if build:
        return build
    if not (HERE.parent / "build/sse-broker").exists():
        print("Building the broker first...", flush=True)
        for command in (["scripts/install-packages", "build"], ["make", "--silent"]):
            subprocess.run(command, cwd=HERE.parent, check=True)
    return HERE.parent / "build"


@contextlib.contextmanager
def _running(broker: Broker, config: dict[str, Any]) -> Iterator[None]:
    (broker.folder / "broker.json").write_text(json.dumps(config))
    try:
        broker.start()
        yield
    finally:
        broker.stop()


@contextlib.contextmanager
def demo(page: type[Page], description: str | None, open_publish: bool = False,
         **settings: Any) -> Iterator[http.server.HTTPServer]:
    """Starts a broker with these settings, sets page.broker, and yields the page's server.

    Ctrl-C stops both, and nothing is left on disk.
    """
    build = _find_programs(description)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (contextlib.suppress(KeyboardInterrupt),
          tempfile.TemporaryDirectory(prefix="sse-example-") as name,
          http.server.ThreadingHTTPServer(("127.0.0.1", 0), page) as server):
        folder, port = Path(name), _free_port()
        origin = f"http://127.0.0.1:{server.server_port}"
        page.broker = Broker(build, folder, port)
        with _running(page.broker, {
            "listen": [{"address": f"127.0.0.1:{port}", "open_publish": open_publish}],
            "workers": 1,
            "admin": {"socket": "admin.sock", "publish_socket": "publish.sock"},
            "history": {"dir": "history"},
            "cors": {"origins": [origin]},
            "log": {"level": "warning"},
            **settings,
        }):
            print(f"Open {origin}/ in a browser. Ctrl-C stops the example.", flush=True)
            print(f"To look inside: {build}/ssectl --socket {folder}/admin.sock top", flush=True)
            yield server
