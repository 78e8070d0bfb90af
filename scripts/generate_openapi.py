"""Builds the OpenAPI description of the HTTP API from the table of commands.

generate_manuals.py calls this, and writes the result to share/openapi.json.
"""

from typing import Any

Row = dict[str, Any]

SCHEMAS: dict[str, Row] = {
    "text": {"type": "string"},
    "texts": {"type": "array", "items": {"type": "string"}},
    "flag": {"type": "boolean"},
    "count": {"type": "integer", "format": "int64"},
    "number": {"type": "number"},
    "duration": {"type": "string", "example": "30s"},
    "time": {"type": "string", "format": "date-time"},
    "json": {"nullable": True},
    "object": {"type": "object"},
}
REF = {"description": "Any JSON value. The reply repeats the request's.", "nullable": True}


def access_in_words(command: Row) -> str:
    """What a caller of the HTTP API needs, as Markdown."""
    ways = command["access"]
    if not ways:
        return "only on the admin socket"
    grants = " or ".join(f"`sse.{way}`" for way in ways if way in ("subscribe", "publish", "admin"))
    scope = next((field for field in command["fields"] if field["name"] == command["scope"]), None)
    if not scope:
        return f"{grants} with `*`"
    words = f"{grants} for `{scope['name']}`"
    if not scope["required"]:
        words += f", or with `*` if `{scope['name']}` is left out"
    if "public" in ways:
        words += ", unless `auth.public` covers it"
    if "open_publish" in ways:
        words += ", unless the listener has `open_publish`"
    return words


def schema_of_field(field: Row, in_query: bool = False) -> Row:
    schema = dict(SCHEMAS[field["type"]])
    if field["choices"]:
        schema["enum"] = field["choices"].split()
    if field["type"] == "count":
        schema["minimum"] = 1
    if field["type"] == "texts" and not in_query:
        return {"oneOf": [{"type": "string"}, {**schema, "minItems": 1}]}
    return schema


def schema_of_members(members: list[Row]) -> Row:
    if not members:
        return {"type": "object"}
    return {"type": "object",
            "required": [member["name"] for member in members if not member["optional"]],
            "properties": {member["name"]: schema_of_member(member) for member in members}}


def schema_of_member(member: Row) -> Row:
    if member["type"] == "objects":
        schema: Row = {"type": "array", "items": schema_of_members(member["members"])}
    elif member["type"] == "object":
        schema = schema_of_members(member["members"])
    else:
        schema = SCHEMAS[member["type"]]
    return {"description": member["help"], **schema, **({"nullable": True} if member["nullable"] else {})}


def schema_of_reply(ok: bool, members: Row) -> Row:
    return {"type": "object", "required": ["ok", *members.get("required", [])],
            "properties": {"ok": {"type": "boolean", "enum": [ok]}, "ref": REF,
                           **members.get("properties", {})}}


def schema_of_request(command: Row) -> Row:
    required = [field["name"] for field in command["fields"] if field["required"]]
    fields = {field["name"]: {"description": field["help"], **schema_of_field(field)}
              for field in command["fields"]}
    return {"type": "object", "additionalProperties": False,
            **({"required": required} if required else {}), "properties": {**fields, "ref": REF}}


def json_content(name: str) -> Row:
    return {"application/json": {"schema": {"$ref": f"#/components/schemas/{name}"}}}


def responses(description: str, content: Row) -> Row:
    return {"200": {"description": description, "content": content},
            "default": {"$ref": "#/components/responses/Error"}}


def operations(command: Row) -> Row:
    name, title = command["name"], command["name"].title()
    common = {"summary": command["summary"],
              "description": f"{command['description']} Needs {access_in_words(command)}.",
              "responses": responses("The command was carried out.", json_content(f"{title}Reply"))}
    if {"public", "open_publish"} & set(command["access"]):
        common["security"] = [{"token": []}, {}]
    body = {"required": any(field["required"] for field in command["fields"]),
            "content": json_content(f"{title}Request")}
    result = {"post": {"operationId": name, **common, "requestBody": body}}
    if command["only_reads"]:
        result["get"] = {"operationId": f"get{title}", **common, "parameters": [
            {"name": field["name"], "in": "query", "description": field["help"],
             "required": field["required"], "schema": schema_of_field(field, in_query=True)}
            for field in command["fields"]]}
    return result


def batch_operation() -> Row:
    lines = {"application/x-ndjson": {"schema": {"type": "string"}}}
    return {"operationId": "batch", "summary": "Run several commands in order",
            "description": "Each line of the body is a command's JSON object, with the command's "
                           "name in `cmd`. Each line needs what its command needs, and fails alone.",
            "security": [{"token": []}, {}], "requestBody": {"required": True, "content": lines},
            "responses": responses("One reply for each line that is not blank, in order.", lines)}


def schema_of_error(errors: list[Row]) -> Row:
    statuses = ", ".join(f"`{error['code']}` ({error['status']})" for error in errors)
    code = {"type": "string", "description": f"The codes and their HTTP statuses: {statuses}."}
    error = {"type": "object", "required": ["code", "message"],
             "properties": {"code": code, "message": {"type": "string"}}}
    return schema_of_reply(False, {"required": ["error"], "properties": {"error": error}})


def describe_api(tables: Row) -> Row:
    commands = [command for command in tables["broker_commands"] if command["access"]]
    schemas = {"Error": schema_of_error(tables["errors"])}
    for command in commands:
        title = command["name"].title()
        schemas[f"{title}Request"] = schema_of_request(command)
        schemas[f"{title}Reply"] = schema_of_reply(True, schema_of_members(command["reply"]))
    return {
        "openapi": "3.0.3",
        "info": {"title": "The HTTP API of sse-broker", "version": tables["version"],
                 "description": "Generated by `make manuals` from base/commands/."},
        "servers": [{"url": "http://127.0.0.1:8080"}],
        "security": [{"token": []}],
        "paths": {**{f"/api/{command['name']}": operations(command) for command in commands},
                  "/api/batch": {"post": batch_operation()}},
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer", "bearerFormat": "JWT"}},
            "responses": {"Error": {"description": "The request failed.",
                                    "content": json_content("Error")}},
            "schemas": schemas,
        },
    }
