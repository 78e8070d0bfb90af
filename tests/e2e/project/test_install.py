"""make install and make uninstall."""

import os
import re
import shlex
import subprocess

import pytest

from support import REPO

pytestmark = pytest.mark.plain_only


def make(*arguments):
    """Runs make without rebuilding the programs, which other tests are using."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("MAKE")}
    subprocess.run(["make", "-C", REPO, "--assume-old=all", *arguments], env=env, check=True)


def files_under(root):
    return {str(path.relative_to(root)) for path in root.rglob("*") if path.is_file()}


def test_destdir_gets_every_file_and_uninstall_removes_them(folder):
    make("install", f"DESTDIR={folder}", "PREFIX=/usr")
    assert files_under(folder) >= {
        "etc/sse-broker/broker.json", "usr/bin/sse-broker", "usr/bin/ssectl",
        "usr/lib/systemd/system/sse-broker.service", "usr/lib/systemd/system/sse-broker.socket",
        "usr/lib/systemd/system/sse-broker-admin.socket", "usr/lib/sysusers.d/sse-broker.conf",
        "usr/share/man/man1/ssectl.1", "usr/share/man/man5/broker.json.5",
        "usr/share/man/man8/sse-broker.8", "usr/share/bash-completion/completions/ssectl",
        "usr/share/sse-broker/broker.schema.json", "usr/share/doc/sse-broker/README.md",
    }
    assert files_under(folder / "usr/share/doc/sse-broker/docs") == files_under(REPO / "docs")
    assert str(folder) not in (folder / "usr/lib/systemd/system/sse-broker.service").read_text()

    make("uninstall", f"DESTDIR={folder}", "PREFIX=/usr")
    assert not files_under(folder) and not list(folder.rglob("sse-broker"))


def test_an_edited_configuration_survives_install_and_uninstall(folder):
    make("install", f"DESTDIR={folder}")
    config = folder / "etc/sse-broker/broker.json"
    config.write_text('{"workers": 3}')
    make("install", f"DESTDIR={folder}")
    make("uninstall", f"DESTDIR={folder}")
    assert files_under(folder) == {"etc/sse-broker/broker.json"}
    assert config.read_text() == '{"workers": 3}'


def test_installed_programs_publish_and_deliver_outside_the_checkout(folder, make_broker):
    prefix = folder / "with space"
    make("install", f"PREFIX={prefix}")
    unit = (prefix / "lib/systemd/system/sse-broker.service").read_text()
    command = shlex.split(re.search(r"^ExecStart=(.*)", unit, re.M)[1])
    assert command[0] == str(prefix / "bin/sse-broker")
    subprocess.run([*command, "--check"], check=True)

    broker = make_broker()
    broker.build = prefix / "bin"
    broker.start(cwd="/")
    subscriber = broker.subscribe("news")
    assert broker.ssectl("publish", "news", "--lines", input="a\nb\n", cwd="/").returncode == 0
    assert subscriber.data(2) == ["a", "b"]

    # An upgrade replaces the file; a worker must still be of the running master's version.
    (prefix / "bin/sse-broker").unlink()
    for pid in broker.worker_pids():
        broker.kill_worker(pid)
    assert broker.subscribe("news", replay="all").data(2) == ["a", "b"]
