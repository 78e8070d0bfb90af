"""Starting up: listeners, socket files, resource limits, and giving up root."""

import os
import pwd
import re
import socket
import stat
from pathlib import Path

import pytest

from support import Endpoint, wait_until
from support.features.delivery import assert_delivers

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can change user")


def test_every_kind_of_listener_serves_and_is_logged_once(start_broker):
    broker = start_broker(listeners=("plain", "ipv6", "unix"), admin_http=True)
    for name in "plain", "ipv6", "unix":
        assert_delivers(broker, broker.endpoints[name])
    for endpoint in broker.endpoints.values():
        assert broker.log.count(endpoint.text) == 1


@pytest.mark.parametrize("hosts", [["[::]"], ["[::]", "0.0.0.0"]])
def test_the_ipv6_wildcard_takes_ipv4_unless_that_is_listed_too(start_broker, namespace, hosts):
    broker = start_broker({"listen": [{"address": f"{host}:8080"} for host in hosts]},
                          namespace=namespace)
    for host in "127.0.0.1", "::1":
        endpoint = Endpoint((host, 8080), namespace)
        assert_delivers(broker, endpoint)
        endpoint.close_clients()


def test_socket_files_have_their_modes_whatever_the_umask_and_go_at_exit(make_broker):
    broker = make_broker({"admin.publish_socket": "new/folder/publish.sock"}, listeners=("unix",))
    broker.start(umask=0o077)
    modes = {"admin.sock": 0o660, "new/folder/publish.sock": 0o660, "http.sock": 0o666}
    assert {name: stat.S_IMODE((broker.folder / name).stat().st_mode) for name in modes} == modes
    broker.stop()
    assert not [name for name in modes if (broker.folder / name).exists()]


@pytest.mark.parametrize("shared", ["admin.socket", "history.dir", "listen"])
def test_a_second_broker_refuses_to_start_and_harms_nothing(broker, make_broker, shared):
    value = {"admin.socket": str(broker.admin_socket), "history.dir": str(broker.history_dir),
             "listen": broker.config["listen"]}[shared]
    subscriber = broker.subscribe("news")
    broker.publish("news", "before")
    second = make_broker({shared: value})

    result = second.run()

    assert result.returncode == 1 and "another" in result.stderr
    assert not second.admin_socket.exists() and not second.history_dir.exists()
    broker.connect_admin().publish("news", "after")
    assert subscriber.data(2) == ["before", "after"]
    assert broker.subscribe("news", replay="all").data(2) == ["before", "after"]


def test_a_stale_socket_file_does_not_block_a_start(make_broker):
    broker = make_broker(listeners=("unix",))
    for path in broker.admin_socket, broker.endpoints["unix"].address:
        with socket.socket(socket.AF_UNIX) as stale:
            stale.bind(str(path))
    assert_delivers(broker.start(), broker.endpoints["unix"])


def test_a_regular_file_at_the_sockets_path_is_never_deleted(make_broker):
    broker = make_broker()
    broker.admin_socket.write_text("precious")
    result = broker.run()
    assert result.returncode == 1 and "not a socket" in result.stderr
    assert broker.admin_socket.read_text() == "precious"


def test_a_broker_leaves_the_socket_of_its_successor_alone(broker, make_broker):
    broker.admin_socket.unlink()
    successor = make_broker({"admin.socket": str(broker.admin_socket)})
    successor.admin_socket = broker.admin_socket
    successor.start()
    broker.stop()
    assert successor.connect_admin().call("health")["healthy"]


def test_the_soft_descriptor_limit_is_raised_for_the_workers(start_broker):
    broker = start_broker(prefix=["prlimit", "--nofile=128:999"])
    for pid in broker.pids():
        assert re.search(r"open files +999 +999", Path(f"/proc/{pid}/limits").read_text())


def test_it_starts_with_its_standard_descriptors_closed(start_broker):
    broker = start_broker(prefix=["sh", "-c", 'exec "$@" <&- >&- 2>&-', "sh"])
    assert os.readlink(f"/proc/{broker.pid}/fd/2") == "/dev/null"
    assert_delivers(broker)


@needs_root
@pytest.mark.plain_only  # The leak check cannot trace a process that has changed user.
def test_user_gives_up_root_once_a_low_port_is_bound(make_broker, folder, namespace):
    nobody = pwd.getpwnam("nobody")
    broker = make_broker({"user": "nobody", "listen": [{"address": "127.0.0.1:80"}]},
                         namespace=namespace)
    broker.endpoints["plain"] = Endpoint(("127.0.0.1", 80), namespace)
    for path in folder, broker.folder, broker.config_file:
        path.chmod(0o755)
    broker.start()

    broker.kill_worker()
    wait_until(lambda: len(broker.worker_pids()) == 2)
    broker.reload({"retry": "3s"})
    assert_delivers(broker)
    for pid in broker.pids():
        status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").open())
        assert set(status["Uid"].split()) == {str(nobody.pw_uid)}
        assert set(status["Gid"].split() + status["Groups"].split()) == {str(nobody.pw_gid)}
    for path in broker.admin_socket, broker.history_dir:
        assert path.stat().st_uid == nobody.pw_uid


def test_only_the_master_has_the_batch_scheduling_policy(broker):
    assert os.sched_getscheduler(broker.pid) == os.SCHED_BATCH
    assert {os.sched_getscheduler(pid) for pid in broker.worker_pids()} == {os.SCHED_OTHER}
