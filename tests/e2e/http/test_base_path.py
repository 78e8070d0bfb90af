"""base_path, the prefix of every public route."""

import subprocess

import pytest

from support.features.tokens import key_setting, mint


@pytest.mark.config({"base_path": "/live/v1/", "auth.keys": [key_setting()], "auth.public": ["*"]},
                    open_publish=True)
def test_every_route_is_under_the_prefix_until_a_reload_removes_it(broker):
    for protocol in "http/1.1", "h2":
        def status(method, path, body=None):
            return broker.request(method, path, None, body, protocol).status

        assert status("POST", f"/live/v1/events?topic={protocol[:2]}&final=true", b"hello") == 200
        replay = broker.request("GET", f"/live/v1/events?topic={protocol[:2]}&replay=all",
                                protocol=protocol)
        assert b"data: hello" in replay.body
        assert status("GET", "/live/v1/readyz") == 200
        assert status("PUT", "/live/v1/events") == 405
        for outside in "/events?topic=a", "/healthz", "/live/v1", "/live/v1x/healthz", "/live":
            assert status("GET", outside) == 404
    assert "/live/v1/events" in broker.request("GET", "/events").json()["error"]["message"]
    subprocess.run([broker.build / "ssectl", "--url", broker.url("/live/v1"), "--token",
                    mint(publish=["a"]), "publish", "a", "hello"], check=True)

    broker.reload({"base_path": "/"})
    assert broker.request("GET", "/healthz").status == 200
