"""The OpenAPI description is valid, and true of a running broker. test_manuals.py checks that it is
up to date."""

import json
from pathlib import Path

import jsonschema
import pytest

from support import REPO
from support.clients.api import Api, grant
from support.features.tokens import key_setting

DESCRIPTION = json.loads((REPO / "share/openapi.json").read_text())
OPENAPI_SCHEMA = Path("/usr/share/openapi-specification/schemas/v3.0/schema.json")

STREAM_FILTERS = {"state": "streaming", "topic": "a", "subject": "user", "limit": 1}
# In this order, so that the listings have rows.
REQUESTS = {
    "publish": {"topic": ["a", "b"], "data": None, "event": "e", "key": "k", "final": False,
                "finish_after": "1h", "first": True, "ttl": "1h", "ref": {"any": "value"}},
    "finish": {"topic": "b"},
    "touch": {"topic": "a", "finish_after": "1h"},
    "topic": {"topic": "a"},
    "history": {"topic": ["a", "b"], "since": "2020-01-01T00:00:00Z", "limit": 1},
    "presence": {"topic": "a", "limit": 1},
    "topics": {"prefix": "", "limit": 1},
    "refused": {"code": "unauthorized", "limit": 1}, "publishers": {"limit": 1},
    "event": {"key": "k"},
    "why": {"subject": "user", "event": "the id of an event, once there is one"},
    "health": {}, "stats": {},
    "streams": STREAM_FILTERS, "stuck": STREAM_FILTERS, "leaked": STREAM_FILTERS,
    "close": {"subject": "user"},
    "ended": {"reason": "client_closed"},
    "revoke": {"subject": "user", "for": "1m"},
    "delete": {"topic": "*"},
}


def strict(schema):
    """Converts an OpenAPI schema to a JSON Schema that also refuses members that it does not list."""
    if "$ref" in schema:
        return strict(resolve(schema))
    result = dict(schema)
    if schema.get("nullable") and "type" in schema:
        result["type"] = [schema["type"], "null"]
    if "properties" in schema:
        result["properties"] = {name: strict(each) for name, each in schema["properties"].items()}
        result["additionalProperties"] = False
    if "items" in schema:
        result["items"] = strict(schema["items"])
    return result


def resolve(part):
    if "$ref" not in part:
        return part
    _, _, section, name = part["$ref"].split("/")
    return DESCRIPTION["components"][section][name]


def check_response(operation, response, status):
    assert response.status == status, response.body
    described = resolve(operation["responses"]["200" if status == 200 else "default"])
    schema = described["content"][response.headers["content-type"]]["schema"]
    jsonschema.validate(response.json(), strict(schema))


@pytest.mark.plain_only
def test_the_description_is_valid_openapi():
    jsonschema.validate(DESCRIPTION, json.loads(OPENAPI_SCHEMA.read_text()))
    names = [operation["operationId"] for path in DESCRIPTION["paths"].values()
             for operation in path.values()]
    assert len(names) == len(set(names))


@pytest.mark.config({"auth.keys": [key_setting()]})
def test_every_operation_takes_and_gives_what_is_described(broker):
    assert {f"/api/{name}" for name in [*REQUESTS, "batch"]} == set(DESCRIPTION["paths"])
    token = grant(["*"], ["*"], ["*"])
    streams = [broker.subscribe("a", token=grant(subscribe=["a"], sub="user")) for _ in range(3)]
    assert all(stream.stream_id for stream in streams)
    streams[0].close()
    broker.wait_live(2)
    why = {**REQUESTS["why"], "event": broker.publish("a", "x")}
    for name, fields in {**REQUESTS, "why": why}.items():
        operations = DESCRIPTION["paths"][f"/api/{name}"]
        post = operations["post"]
        jsonschema.validate(fields, strict(post["requestBody"]["content"]["application/json"]["schema"]))
        check_response(post, Api(broker, token).post(name, **fields), 200)
        check_response(post, Api(broker, token).post(name, colour="red", ref=1), 400)
        check_response(post, Api(broker).post(name, **fields), 401)
        if "get" in operations:
            assert set(fields) <= {each["name"] for each in operations["get"]["parameters"]}
            check_response(operations["get"], Api(broker, token).get(name, **fields), 200)
        else:
            assert Api(broker, token).get(name).status == 405
