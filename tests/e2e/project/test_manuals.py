"""sse-broker --check, and the manuals, schema and completion that must agree with the programs."""

import json
import re
import subprocess
import sys

import jsonschema
import pytest

from support import REPO, find_program

SCHEMA = json.loads((REPO / "share/broker.schema.json").read_text())


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, timeout=60, **options)


def check(build, folder, config):
    path = folder / "broker.json"
    path.write_bytes(config if isinstance(config, bytes) else json.dumps(config).encode())
    return run(build / "sse-broker", "--config", path, "--check")


@pytest.mark.parametrize("name", ["broker.json", "systemd/broker.json"])
def test_a_shipped_configuration_is_valid(build, name):
    assert run(build / "sse-broker", "--config", REPO / name, "--check").returncode == 0
    jsonschema.validate(json.loads((REPO / name).read_text()), SCHEMA)


@pytest.mark.plain_only
@pytest.mark.parametrize("config, words", [
    ({"liveness": {"heartbeat": 15}}, 'broker.json: liveness.heartbeat: 15 has no unit; write "15s"'),
    ({"worker": 2}, 'broker.json: worker: unknown key; did you mean "workers"?'),
    (b'{\n  "workers": 2\n"retry": "1s"}\n', "broker.json: line 3"),
    ("{}".encode("utf-16"), "UTF-16"),
])
def test_check_exits_1_and_names_the_key_or_line(build, folder, config, words):
    result = check(build, folder, config)
    assert result.returncode == 1 and words in result.stderr


@pytest.mark.plain_only
@pytest.mark.parametrize("config", [
    {"history": {"max_bytes": "256MB", "max_age": "1h30m"}, "limits": {"event_bytes": "1Mi"}},
    {"workers": "2", "log": {"level": "WARN"}, "auth": None, "retry": None},
    {"listen": [{"address": ":8080", "open_publish": "true"}], "workers": "${SSE_TEST_WORKERS}"},
])
def test_the_schema_and_the_parser_accept_the_forms_that_people_type(build, folder, config,
                                                                     monkeypatch):
    monkeypatch.setenv("SSE_TEST_WORKERS", "2")
    assert check(build, folder, config).returncode == 0
    jsonschema.validate(config, SCHEMA)


def test_check_accepts_a_file_saved_on_windows(build, folder):
    assert check(build, folder, b'\xef\xbb\xbf{\r\n"workers": 2\r\n}\r\n').returncode == 0


def sample_values(schema):
    """Yields valid and invalid values for each rule that the schema has for a scalar key."""
    for name, key in schema["properties"].items():
        if "properties" in key:
            yield from ({name: value} for value in sample_values(key))
            yield {name: {"no_such_key": 1}}
        elif "default" in key or "minimum" in key:
            values = [None, True, *key.get("examples", []), *filter(None, [key.get("default")])]
            if "minimum" in key:
                values += [key["minimum"] - 1, key["minimum"], key["maximum"], key["maximum"] + 1]
                values.append(str(key["minimum"]))
            if "pattern" in key:
                values.append("5 parsecs")
            yield from ({name: value} for value in values)


@pytest.mark.plain_only
def test_the_schema_and_the_parser_give_the_same_verdicts(build, folder):
    jsonschema.Draft7Validator.check_schema(SCHEMA)
    validator = jsonschema.Draft7Validator(SCHEMA)
    samples = list(sample_values(SCHEMA))
    assert len(samples) > 100
    for config in samples:
        result = check(build, folder, config)
        assert (result.returncode == 0) == validator.is_valid(config), (config, result.stderr)


@pytest.mark.plain_only
def test_what_is_generated_from_the_tables_is_up_to_date(build):
    result = run(sys.executable, REPO / "scripts/generate_manuals.py", build / "dump-tables", "--check")
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.plain_only
@pytest.mark.parametrize("page", ["sse-broker.8", "ssectl.1", "broker.json.5"])
def test_a_man_page_renders_without_warnings(page):
    result = run(find_program("man"), "--warnings", "--local-file", REPO / "man" / page)
    assert (result.returncode, result.stderr) == (0, "") and "SEE ALSO" in result.stdout


def complete(function, *words):
    script = f'. "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); {function}; echo "${{COMPREPLY[@]}}"'
    return run("bash", "-c", script, REPO / "share/ssectl.bash", *words, cwd=REPO).stdout.split()


@pytest.mark.plain_only
@pytest.mark.parametrize("words, expected", [
    (["st"], ["stats", "streams", "stuck"]),
    (["--socket", "top", "pub"], ["publish", "publishers"]),
    (["publish", "news", "--fin"], ["--final", "--finish-after"]),
    (["ended", "--reason", "client_"], ["client_closed", "client_reset"]),
    (["tail", "--replay", "=", "l"], ["latest"]),
    (["token", "--config", "broker.j"], ["broker.json"]),
])
def test_completion_offers_commands_options_and_values(words, expected):
    assert complete("_ssectl", "ssectl", *words) == expected


@pytest.mark.plain_only
def test_each_option_of_the_broker_is_in_its_man_page_and_completion(build):
    options = set(re.findall(r"--[a-z-]+", run(build / "sse-broker", "--help").stdout))
    page = (REPO / "man/sse-broker.8").read_text().replace("\\-", "-")
    assert set(re.findall(r"--[a-z-]+", page)) == options
    assert set(complete("_sse_broker", "sse-broker", "--")) == options
