"""A real broker in a folder of its own, and the checks that end every test that runs one."""

import contextlib
import copy
import json
import os
import re
import signal
import subprocess

from .. import processes
from ..clients.admin import Admin
from .certificates import default_authority
from ..clients.client import TLS_ALPN, Endpoint
from ..network import reserve_port
from ..programs import build_dir
from ..waiting import DEADLINE, wait_until

CRASH_REPORT = re.compile(r"Sanitizer|runtime error:|Assertion .* failed|stack smashing")
SANITIZER_OPTIONS = {"ASAN_OPTIONS": "detect_leaks=1", "UBSAN_OPTIONS": "print_stacktrace=1",
                     "TSAN_OPTIONS": "handle_sigbus=0"}


class Broker:
    """settings: configuration keys, dotted or nested, over two workers and private paths.

    listeners: any of "plain", "tls", "ipv6" and "unix"; each becomes one of self.endpoints.
    open_publish: set on every listener.
    admin_http: also bind admin.http, as the endpoint "admin".
    variant: "faults" runs the build with planted faults.
    env: more environment variables.
    prefix: a command to run the broker under, which must exec it: ["prlimit", "--nofile=64"].
    namespace: a NetworkNamespace, for the broker and its clients.
    """

    def __init__(self, folder, settings=None, *, variant, listeners=("plain", "tls"),
                 open_publish=False, admin_http=False, env=None, prefix=(), namespace=None):
        self.folder = folder
        self.build = build_dir(variant)
        self.config_file = folder / "broker.json"
        self.log_file = folder / "log"
        self.admin_socket = folder / "admin.sock"
        self.history_dir = folder / "history"
        self.ca_file = folder / "ca.crt"
        self.env = {**SANITIZER_OPTIONS, **os.environ, **(env or {})}
        self.prefix = [*(namespace.prefix if namespace else ()), *prefix]
        self.arguments = []  # more of the command line
        self.process = None
        # The end of a test fails on a dead worker or a leaked stream, unless these say otherwise.
        self.expect_worker_deaths = False
        self.expect_leaks = variant == "faults"
        self.endpoints = {name: Endpoint(self._address(name), namespace)
                          for name in (*listeners, *["admin"] * admin_http)}
        self.config = {
            "listen": [self._listener(name, open_publish) for name in listeners],
            "workers": 2,
            "admin": {"socket": str(self.admin_socket)},
            "history": {"dir": str(self.history_dir)},
        }
        if admin_http:
            self.config["admin"]["http"] = self.endpoints["admin"].text
        self._admin = None
        self._admin_clients = []
        self.log_file.touch()
        self.configure(settings or {})

    def _address(self, name):
        if name == "unix":
            return str(self.folder / "http.sock")
        host = "::1" if name == "ipv6" else "127.0.0.1"
        return host, reserve_port(host)

    def _listener(self, name, open_publish):
        listener = {"address": self.endpoints[name].text}
        if name == "tls":
            listener["tls"] = default_authority().issue(self.folder)
            self.ca_file.write_text(default_authority().root_pem)
        if open_publish:
            listener["open_publish"] = True
        return listener

    def configure(self, settings):
        """Merges settings into self.config, and writes the file. None removes a key."""
        _merge(self.config, settings)
        self.config_file.write_text(json.dumps(self.config, indent=2))

    # The processes

    @property
    def command(self):
        return [*self.prefix, str(self.build / "sse-broker"), "--config", str(self.config_file),
                *self.arguments]

    @property
    def pid(self):
        return self.process.pid

    def start(self, wait=True, **options):
        """Starts it and waits until it serves. The options are Popen's."""
        assert not self.process, "already started"
        with self.log_file.open("ab") as log:
            options = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log, **options}
            self.process = subprocess.Popen(self.command, env=self.env, start_new_session=True,
                                            **options)
        if wait:
            wait_until(self._serving, "the broker to start")
        return self

    def _serving(self):
        if self.process.poll() is not None:
            raise AssertionError(f"the broker exited with {self.wait_exit()}:\n{self.log}")
        try:
            return self.stats()
        except (FileNotFoundError, ConnectionError, EOFError):
            self._forget_admin()
            return False

    def run(self, *arguments):
        """Runs sse-broker on this configuration to its end: for --check, or a refused start."""
        return self._run([*self.command, *arguments])

    def stop(self, signal_number=signal.SIGTERM):
        """Asks it to drain, and requires a clean exit."""
        self.process.send_signal(signal_number)
        status = self.wait_exit()
        assert status == 0, f"the broker exited with {status}"

    def kill(self):
        """SIGKILL for the master and every worker, none of which can react to another's death."""
        _signal(self.pid, signal.SIGSTOP)
        for pid in [*self.worker_pids(), self.pid]:
            _signal(pid, signal.SIGKILL)
        self.wait_exit()

    def wait_exit(self, timeout=DEADLINE):
        """Waits until the master and all its workers are gone. Returns the master's status."""
        wait_until(lambda: self.process.poll() is not None, "the master to exit", timeout)
        wait_until(lambda: not self.pids(), "the workers to exit", timeout)
        status, self.process = self.process.returncode, None
        self._forget_admin()
        return status

    def restart(self):
        self.stop()
        return self.start()

    def reload(self, settings=None):
        """Applies settings with the reload command. Raises AdminError if it refuses."""
        self.configure(settings or {})
        self.admin.call("reload")

    def pids(self):
        return processes.session_members(self.pid)

    def worker_pids(self):
        return [pid for pid in self.pids() if pid != self.pid]

    def kill_worker(self, pid=None):
        """SIGKILL for one worker, or the first. Returns its pid once it is dead."""
        self.expect_worker_deaths = True
        pid = pid or next(child for child in self.worker_pids() if not processes.is_outgoing(child))
        os.kill(pid, signal.SIGKILL)
        wait_until(lambda: not processes.process_alive(pid))
        return pid

    @contextlib.contextmanager
    def paused(self, pid):
        """Holds the master or a worker under SIGSTOP for the block."""
        os.kill(pid, signal.SIGSTOP)
        try:
            wait_until(lambda: processes.process_state(pid) in ("T", "Z", None))
            yield
        finally:
            _signal(pid, signal.SIGCONT)

    def descriptors(self):
        """Open descriptors over all its processes, but for history files, which come and go."""
        return sum(not target.startswith(str(self.history_dir))
                   for pid in self.pids() for target in processes.descriptor_targets(pid))

    def kernel_queue(self, protocol="http/1.1"):
        """Bytes that the kernel holds for the clients of a listener."""
        return processes.queued_bytes(self.pid, self.endpoint(protocol).port)

    def memory(self):
        """Bytes of heap and shared memory resident over all its processes."""
        return sum(map(processes.memory_bytes, self.pids()))

    @property
    def log(self):
        """All that it has logged, over every start."""
        return self.log_file.read_text(errors="replace")

    def wait_log(self, pattern):
        return wait_until(lambda: re.search(pattern, self.log), f"{pattern!r} in the log")

    # The operator's side

    @property
    def admin(self):
        """A connection to the admin socket, made anew after a restart. For one thread."""
        self._admin = self._admin or Admin(self.admin_socket)
        return self._admin

    def connect_admin(self, path=None):
        """A further connection, closed at the end of the test."""
        self._admin_clients.append(Admin(path or self.admin_socket))
        return self._admin_clients[-1]

    def _forget_admin(self):
        if self._admin:
            self._admin.close()
        self._admin = None

    def publish(self, topic, data, **fields):
        return self.admin.publish(topic, data, **fields)

    def stats(self):
        return self.admin.call("stats")

    def metrics(self):
        """The text of /metrics. It needs admin_http=True."""
        return self.endpoints["admin"].request("GET", "/metrics").body.decode()

    def streams(self, **filters):
        return self.admin.listing("streams", **filters)

    def wait_live(self, count, timeout=DEADLINE):
        """Waits for this many live streams, and returns the `streams` part of stats.

        None is still opening, so each will get what is published next.
        """
        def reached():
            counts = self.stats()["streams"]
            return (counts["live"] == count == counts["opened"] - counts["completed"]
                    and not counts["by_state"]["opening"] and counts)
        return wait_until(reached, f"{count} live streams", timeout)

    def wait_listed(self, cmd, stream_id, timeout=DEADLINE):
        """Waits until streams, stuck, leaked or ended lists a stream, and returns its row."""
        return wait_until(lambda: self.admin.listing(cmd, id=stream_id),
                          f"stream {stream_id} in `{cmd}`", timeout)[0]

    def end_reason(self, stream_id, timeout=DEADLINE):
        return self.wait_listed("ended", stream_id, timeout)["reason"]

    def ssectl_command(self, *arguments):
        return [str(self.build / "ssectl"), "--socket", str(self.admin_socket), *arguments]

    def ssectl(self, *arguments, **options):
        """Runs ssectl to its end. The options are subprocess.run's: input="...", stdin=file."""
        return self._run(self.ssectl_command(*arguments), **options)

    def _run(self, command, **options):
        defaults = {"capture_output": True, "text": True, "env": self.env, "timeout": DEADLINE}
        if "input" not in options:
            defaults["stdin"] = subprocess.DEVNULL
        result = subprocess.run(command, **{**defaults, **options})
        assert not CRASH_REPORT.search(str(result.stderr)), result.stderr
        return result

    # The subscriber's side. Connections are closed at the end of the test.

    def endpoint(self, protocol="http/1.1"):
        return self.endpoints["tls" if protocol in TLS_ALPN else "plain"]

    def url(self, path="", protocol="http/1.1"):
        scheme = "https" if protocol in TLS_ALPN else "http"
        return f"{scheme}://{self.endpoint(protocol).text}{path}"

    def connect(self, protocol="http/1.1", **options):
        return self.endpoint(protocol).connect(protocol, **options)

    def request(self, method, path, headers=None, body=None, protocol="http/1.1"):
        return self.endpoint(protocol).request(method, path, headers, body, protocol)

    def subscribe(self, *topics, protocol="http/1.1", headers=None, **parameters):
        """A Subscriber on a connection of its own. Other keywords go into the query."""
        return self.endpoint(protocol).subscribe(*topics, protocol=protocol, headers=headers,
                                                 **parameters)

    # The end of a test

    def finish(self):
        """Stops it, and fails on a bad exit, a sanitizer's report, a dead worker or a leak."""
        try:
            for endpoint in self.endpoints.values():
                endpoint.close_clients()
            for client in self._admin_clients:
                client.close()
            if self.process:
                self._check_and_stop()
        finally:
            if self.process:
                self.kill()
            print(f"--- log of the broker in {self.folder}\n{self.log[-20000:]}")
        report = CRASH_REPORT.search(self.log)
        assert not report, f"the log holds a crash report: {report[0]}"

    def _check_and_stop(self):
        assert self.process.poll() is None, f"the broker exited with {self.process.returncode}"
        self._forget_admin()  # The test may have left replies unread.
        stats = self.stats()
        self.stop()
        restarts = sum(worker["restarts"] for worker in stats["workers"])
        assert self.expect_worker_deaths or not restarts, "a worker died"
        assert self.expect_leaks or not stats["streams"]["leaked_total"], "a stream leaked"


def _merge(config, settings):
    for key, value in settings.items():
        name, dot, rest = key.partition(".")
        if dot:
            _merge(config.setdefault(name, {}), {rest: value})
        elif isinstance(value, dict):
            _merge(config.setdefault(name, {}), value)
        elif value is None:
            config.pop(name, None)
        else:
            config[name] = copy.deepcopy(value)


def _signal(pid, signal_number):
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, signal_number)
