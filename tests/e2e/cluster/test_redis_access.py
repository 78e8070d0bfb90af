"""The ways to reach Redis: passwords, ACL users, Unix sockets, names and TLS."""

import re
import socket

import pytest

from support import REPO, Authority, default_authority, reserve_port
from support.features.delivery import summarize
from support.waiting import DEADLINE
from support.features.health import wait_problem
from support.features.refusals import refusal

PASSWORD = "p@ss/w0rd"


def delivers_an_event(node):
    subscriber = node.subscribe("a")
    node.publish("a", "hello")
    return subscriber.data(1) == ["hello"]


def test_a_password_comes_from_the_url_or_a_file_and_is_never_shown(cluster, folder):
    redis = cluster.redis(f"requirepass {PASSWORD}")
    (folder / "password").write_text(PASSWORD + "\n")
    nodes = [cluster.node(f"redis://:p%40ss%2Fw0rd@localhost:{redis.port}", {"log.level": "debug"}),
             cluster.node(redis.url, {"redis.password_file": str(folder / "password")})]
    assert all(map(delivers_an_event, nodes))

    wrong = cluster.node(redis.url, {"redis.password": "wrong w0rd"}, ready=False)
    wait_problem(wrong, "WRONGPASS")
    for node in *nodes, wrong:
        assert "w0rd" not in node.log + str(node.stats()) + str(node.admin.call("health"))


def test_a_name_that_does_not_resolve_shows_in_health(cluster, namespace):
    node = cluster.node("redis://redis.invalid", ready=False, namespace=namespace)
    wait_problem(node, "cannot resolve the name")
    assert "redis.invalid" in str(node.admin.call("health")["problems"])
    assert refusal(node, "a", "refused") == "unavailable"
    assert node.request("GET", "/healthz").status == 200


def test_a_silent_name_server_does_not_hold_up_the_master(cluster, namespace, folder):
    (folder / "resolv.conf").write_text("nameserver 127.0.0.1\noptions timeout:30 attempts:5\n")
    (folder / "nsswitch.conf").write_text("hosts: dns\n")
    with_own_files = ["unshare", "--mount", "sh", "-ec", """
        for file in resolv.conf nsswitch.conf; do mount --bind "$0/$file" "/etc/$file"; done
        exec "$@"
    """, folder]
    with namespace.socket(socket.AF_INET, socket.SOCK_DGRAM) as name_server:
        name_server.bind(("127.0.0.1", 53))
        name_server.settimeout(DEADLINE)
        node = cluster.node("redis://redis.invalid", ready=False, namespace=namespace,
                            prefix=with_own_files)
        assert b"\5redis\7invalid" in name_server.recv(512)
        assert refusal(node, "a", "refused") == "unavailable"
        wait_problem(node, "Redis is unavailable")
        assert node.request("GET", "/healthz").status == 200
        node.stop()


def test_the_documented_rights_are_enough_for_an_acl_user(cluster):
    page = (REPO / "docs/reference/redis.md").read_text()
    rights = re.search(r"```acl\n(.*?)```", page, re.S)[1].split()
    redis, replica = cluster.redis(), cluster.redis()
    redis.call("ACL", "SETUSER", "broker", "on", ">" + PASSWORD, *rights)
    replica.follow(redis)
    node = cluster.node(redis.url + "/2", {"redis.user": "broker", "redis.password": PASSWORD,
                                           "redis.replicas": 1})
    subscriber = node.subscribe("a", "b")
    node.publish("a", "last", key="k", final=True)
    node.publish("b", "first", finish_after="100ms")
    assert summarize(subscriber.rest()) == ["last", "end a finished", "first", "end b abandoned"]
    node.admin.call("revoke", subject="ann")
    node.admin.call("close", topic="c")
    redis.call("FLUSHALL")
    node.publish("c", "in a new epoch")
    assert "user=broker" in redis.call("CLIENT", "LIST")
    assert redis.call("ACL", "LOG") == []


def test_a_unix_socket_works(cluster, folder):
    cluster.redis(f"unixsocket {folder}/redis.sock")
    assert delivers_an_event(cluster.node(f"unix:{folder}/redis.sock?db=1"))


def test_tls_verifies_the_authority_and_the_name_and_can_send_a_client_certificate(cluster, folder):
    ours, theirs = folder / "ours.crt", folder / "theirs.crt"
    ours.write_text(default_authority().root_pem)
    theirs.write_text(Authority().root_pem)
    pair, port = default_authority().issue(folder), reserve_port()
    cluster.redis("bind 127.0.0.1 127.0.0.2", f"tls-port {port}", f"tls-cert-file {pair['cert']}",
                  f"tls-key-file {pair['key']}", f"tls-ca-cert-file {ours}")
    settings = {"redis.ca_file": str(ours), "redis.cert_file": pair["cert"],
                "redis.key_file": pair["key"]}
    node = cluster.node(f"rediss://localhost:{port}", settings)
    subscriber = node.subscribe("a")
    node.publish("a", "x" * 1_000_000)
    assert subscriber.data(1) == ["x" * 1_000_000]

    stranger = cluster.node(f"rediss://localhost:{port}", {**settings, "redis.ca_file": str(theirs)},
                            ready=False)
    wait_problem(stranger, "certificate")
    wait_problem(cluster.node(f"rediss://127.0.0.2:{port}", settings, ready=False), "mismatch")


def test_a_replica_is_not_taken_for_the_master(cluster):
    redis = cluster.redis(f"replicaof 127.0.0.1 {reserve_port()}")
    node = cluster.node(redis.url, ready=False)
    wait_problem(node, "not a master")
    assert refusal(node, "a", "x") == "unavailable"


@pytest.mark.parametrize("url", ["redis://:s3cret@127.0.0.1:0", "redis://:s3cret@127.0.0.1/x",
                                 "unix:relative.sock"])
def test_check_refuses_a_bad_url_without_repeating_it(make_broker, url):
    result = make_broker({"redis.url": url}).run("--check")
    assert result.returncode == 1
    assert "redis.url" in result.stderr and "s3cret" not in result.stderr
