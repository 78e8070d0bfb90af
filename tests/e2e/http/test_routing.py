"""Paths and methods: what each returns, and how the request target is decoded."""

from support.features.delivery import http1_and_http2


@http1_and_http2
def test_refusals_have_a_status_a_json_body_and_the_allowed_methods(broker, protocol):
    for method, path, status, code, allow in [
            ("GET", "/", 404, "not_found", None),
            ("GET", "/events", 400, "bad_request", None),
            ("GET", "/events?topic=a&replay=some", 400, "bad_request", None),
            ("DELETE", "/events?topic=a", 405, "method_not_allowed", "GET, HEAD, POST, OPTIONS"),
            ("PUT", "/healthz", 405, "method_not_allowed", "GET, HEAD, OPTIONS")]:
        response = broker.request(method, path, protocol=protocol)
        assert (response.status, response.json()["error"]["code"]) == (status, code)
        assert response.headers["content-type"] == "application/json"
        assert response.headers.get("allow") == allow


@http1_and_http2
def test_head_gives_the_headers_of_get_and_opens_no_stream(broker, protocol):
    connection = broker.connect(protocol)
    for path, status, kind in [("/events?topic=a", 200, "text/event-stream; charset=utf-8"),
                               ("/nowhere", 404, "application/json"),
                               ("/healthz", 200, "application/json")]:
        response = connection.request("HEAD", path)
        assert (response.status, response.headers["content-type"]) == (status, kind)
        assert response.body == b""
    assert broker.stats()["streams"]["opened"] == 0


def test_a_target_may_be_a_whole_url_with_form_encoding(broker):
    response = broker.connect().open("GET", broker.url("/events?topic=caf%C3%A9+au%2Blait&x=%"))
    assert response.status == 200
    assert broker.streams()[0]["topics"] == ["café au+lait"]
