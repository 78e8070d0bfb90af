"""The metrics for key sets, authorize_url and webhooks."""

import re

from support import reserve_port, wait_until
from support.features.tokens import key_setting, mint


def test_calls_to_an_application_that_is_down_count_as_failed(start_broker):
    url = f"http://127.0.0.1:{reserve_port('127.0.0.1')}"
    broker = start_broker({
        "auth.keys": [key_setting()], "auth.authorize_url": f"{url}/auth",
        "auth.issuers": [{"issuer": url, "audience": "api", "jwks_url": f"{url}/jwks",
                          "subscribe": ["a"]}],
        "presence": {"topics": ["room/*"], "webhook_url": f"{url}/hook",
                     "webhook_secret": "whsec_" + "A" * 44},
    }, admin_http=True)
    broker.subscribe("a", headers={"Cookie": "session=1"}).until("broker.bye")
    assert broker.subscribe("room/1", token=mint(["*"], sub="ann")).stream_id

    def values(*names):
        text = broker.metrics()
        return [int(re.search(rf"^sse_broker_{re.escape(name)} (\d+)$", text, re.M)[1]) for name in names]

    calls = ["key_set_fetches_total", "authorize_calls_total", "webhook_calls_total"]
    wait_until(lambda: all(values(*(f'{name}{{result="failed"}}' for name in calls))))
    assert values(*(f'{name}{{result="ok"}}' for name in calls)) == [0, 0, 0]
    assert values("webhooks_queued", 'degraded{code="authorize_failing"}') == [2, 1]
