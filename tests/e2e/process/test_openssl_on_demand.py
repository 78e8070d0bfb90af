"""A broker with no TLS and no token keys never starts OpenSSL, which costs each process memory."""

import re

import pytest

from support import end_reasons, events_path
from support.features.tokens import key_setting, mint
from support.preload.library import build_library

# The sanitizer's runtime refuses to run after another preloaded library.
pytestmark = pytest.mark.plain_only


@pytest.fixture
def reporting_library(folder):
    return build_library("report_openssl_start", folder, "-lcrypto")


def pids_that_started_openssl(broker):
    return {int(pid) for pid in re.findall(r"OpenSSL started in (\d+)", broker.log)}


def test_no_process_starts_openssl_until_a_reload_adds_a_key(start_broker, reporting_library):
    no_policy = reporting_library.with_name("openssl.cnf")
    no_policy.write_text("openssl_conf = init\n[init]\n# providers = provider_sect\n")
    broker = start_broker({"workers": 1}, listeners=("plain",), open_publish=True,
                          env={"LD_PRELOAD": str(reporting_library), "OPENSSL_CONF": str(no_policy)})
    for protocol in ("http/1.0", "http/1.1", "h2c"):
        ended, closed, reset = (broker.subscribe("a", protocol=protocol, token=mint(["a"]))
                                for _ in range(3))
        assert broker.request("POST", events_path("a"), {"Idempotency-Key": protocol}, "x",
                              protocol).status == 200
        assert ended.data(1) == closed.data(1) == reset.data(1) == ["x"]
        broker.admin.call("close", id=ended.stream_id)
        assert [event.type for event in ended.rest()] == ["broker.bye"]
        closed.close()
        reset.connection.reset()
    assert end_reasons(broker.wait_live(0)) == {
        "closed_by_admin": 3, "client_closed": 3, "client_reset": 3}
    broker.reload()
    assert pids_that_started_openssl(broker) == set()

    # This shows that the library does report, from the master and from the worker.
    broker.reload({"auth.keys": [key_setting()]})
    assert broker.subscribe("a", token=mint(["a"])).status == 200
    assert pids_that_started_openssl(broker) == set(broker.pids())
