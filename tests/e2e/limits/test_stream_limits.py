"""Limits on the number of streams: in all, for each address, and for each token subject."""

import pytest

from support import Subscriber, end_reasons
from support.features.delivery import assert_serves, is_admitted
from support.features.tokens import key_setting, mint


@pytest.mark.config({"limits.streams": 4})
def test_the_stream_limit_spans_workers_and_sheds_until_a_slot_is_free(broker, protocol):
    admitted = []
    for worker in broker.worker_pids():
        with broker.paused(worker):
            admitted += [broker.subscribe("news") for _ in range(2)]
    assert all(map(is_admitted, admitted))
    assert not is_admitted(broker.subscribe("news", protocol=protocol))
    assert end_reasons(broker.wait_live(4)) == {"overloaded": 1}
    assert broker.request("GET", "/healthz").status == 200

    admitted.pop().close()
    broker.wait_live(3)
    assert is_admitted(broker.subscribe("news", protocol=protocol))
    assert_serves(broker, admitted[0])


@pytest.mark.config({"limits.streams": 2})
def test_a_dead_workers_streams_no_longer_count_against_the_limit(broker):
    victim, other = broker.worker_pids()
    with broker.paused(other):
        assert all(is_admitted(broker.subscribe("news")) for _ in range(2))
    broker.kill_worker(victim)
    broker.wait_live(0)
    assert [is_admitted(broker.subscribe("news")) for _ in range(3)] == [True, True, False]


@pytest.mark.config({"limits.streams_per_address": 2})
def test_the_limit_for_an_address_spans_workers_and_spares_other_addresses(broker):
    def subscribe_from(source):
        return Subscriber(broker.connect(source=source), "news")

    admitted = []
    for worker in broker.worker_pids():
        with broker.paused(worker):
            admitted.append(subscribe_from("127.0.0.2"))
    assert all(map(is_admitted, admitted))
    assert not is_admitted(subscribe_from("127.0.0.2"))
    assert is_admitted(subscribe_from("127.0.0.3"))
    admitted[0].close()
    broker.wait_live(2)
    assert is_admitted(subscribe_from("127.0.0.2"))


@pytest.mark.config({"limits.streams_per_address": 1, "trusted_proxies": ["127.0.0.0/8"]})
def test_behind_a_trusted_proxy_the_limit_is_for_the_clients_address(broker):
    clients = ["192.0.2.1", "192.0.2.2", "192.0.2.1"]
    assert [is_admitted(broker.subscribe("news", headers={"X-Forwarded-For": client}))
            for client in clients] == [True, True, False]


@pytest.mark.config({"limits.streams_per_address": 1, "trusted_proxies": ["127.0.0.0/8"]})
def test_ipv6_clients_are_counted_by_their_64(broker):
    clients = ["2001:db8:0:1::1", "2001:db8:0:1:8000::2", "2001:db8::1",
               "::ffff:192.0.2.1", "::ffff:192.0.2.2"]
    assert [is_admitted(broker.subscribe("news", headers={"X-Forwarded-For": client}))
            for client in clients] == [True, False, True, True, True]


@pytest.mark.config({"limits.streams_per_subject": 2, "auth.public": ["news"],
                     "auth.keys": [key_setting()]})
def test_the_limit_for_a_subject_spans_workers_and_spares_other_subjects(broker):
    def subscribe_as(subject):
        return broker.subscribe("news", token=mint(sub=subject))

    admitted = []
    for worker in broker.worker_pids():
        with broker.paused(worker):
            admitted.append(subscribe_as("alice"))
    assert all(map(is_admitted, admitted))
    assert not is_admitted(subscribe_as("alice"))
    assert is_admitted(subscribe_as("bob"))
    assert all(is_admitted(broker.subscribe("news")) for _ in range(3))
    admitted[0].close()
    broker.wait_live(5)
    assert is_admitted(subscribe_as("alice"))
