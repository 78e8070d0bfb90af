"""Replacing a running broker's program, and publishers that tolerate no failure meanwhile."""

import os
import re
import shutil
import time

from ..clients.background_clients import Published
from ..clients.client import events_path
from ..programs import build_dir
from ..waiting import wait_until


def with_version(version):
    """An edit for Installation.replace. The version must be as long as the real one."""
    def edit(program):
        real = re.search(rb"sse-broker (\d+\.\d+\.\d+)\n", program)[1]
        assert len(version) == len(real)
        return re.sub(rb'(?<=[ "\0])' + re.escape(real) + rb'(?=[ "\n\0])', version.encode(), program)
    return edit


def with_string(old, new):
    """An edit that replaces one of the program's strings with another of the same length."""
    def edit(program):
        assert len(old) == len(new) and old.encode() in program
        return program.replace(old.encode(), new.encode())
    return edit


with_other_abi = with_string("sse-broker ABI ", "sse-broker abi ")


class Installation:
    """A private copy of the programs, so that a test can replace sse-broker as a package does."""

    def __init__(self, folder, variant):
        self.folder = folder / "bin"
        self.program = self.folder / "sse-broker"
        self._original = build_dir(variant) / "sse-broker"
        self.folder.mkdir()
        shutil.copy(self._original, self.program)
        (self.folder / "ssectl").symlink_to(build_dir(variant) / "ssectl")

    def start(self, broker):
        broker.build = self.folder
        return broker.start()

    def replace(self, edit=lambda program: program):
        """Installs the original program with its bytes changed by `edit`."""
        staged = self.folder / "staged"
        staged.write_bytes(edit(self._original.read_bytes()))
        staged.chmod(0o755)
        staged.replace(self.program)

    def is_run_by(self, pid):
        return os.path.samefile(f"/proc/{pid}/exe", self.program)


def workers(broker, retiring):
    """The pids of the old workers, or of the current ones."""
    return {worker["pid"] for worker in broker.stats()["workers"] if worker["retiring"] == retiring}


def upgrade(broker):
    """Upgrades, and waits until the old workers have stopped accepting."""
    reply = broker.admin.call("upgrade")
    assert reply["streams_kept"]
    # A worker answers this after the message that retires it.
    broker.admin.call("close", subject="nobody")
    return reply


def wait_commands_held(broker):
    """Waits until an upgrade has reached the steps in which new commands get no answer."""
    probe = broker.connect_admin()

    def is_held():
        probe.send({"cmd": "health"})
        try:
            probe.receive(timeout=0.1)
        except TimeoutError:
            return True
        return False

    wait_until(is_held, "the upgrade to hold commands")


def wait_retired(broker):
    wait_until(lambda: not workers(broker, retiring=True), "the old workers to exit")


class StrictPublisher:
    """For ClientThreads. Every publish must succeed at once. `via` is "admin" or a protocol."""

    def __init__(self, broker, via, topic, reconnects=False):
        self.acknowledged = []
        self._broker, self._via, self._topic, self._reconnects = broker, via, topic, reconnects
        self._connection = None

    def step(self):
        data = f"{self._via} {self._reconnects} {len(self.acknowledged)}"
        if self._via == "admin":
            self._connection = self._connection or self._broker.connect_admin()
            event_id = self._connection.publish(self._topic, data)
        else:
            self._connection = self._connection or self._broker.connect(self._via)
            reply = self._connection.request("POST", events_path(self._topic), None, data.encode())
            assert reply.status == 200, reply.json()
            event_id = reply.json()["id"]
        self.acknowledged.append(Published(self._via, event_id, [self._topic], data))
        if self._reconnects:
            self.close()
        time.sleep(0.003)

    def close(self):
        if self._connection:
            self._connection.close()
        self._connection = None
