"""The command line of sse-broker: --help, --version, --check and bad usage."""

import re
import shutil
import subprocess

import pytest

from support import default_authority


def run(build, *arguments):
    return subprocess.run([build / "sse-broker", *arguments], capture_output=True, text=True)


def test_help_and_version_go_to_standard_output(build):
    assert re.fullmatch(r"sse-broker \d+\.\d+\.\d+\n", run(build, "--version").stdout)
    result = run(build, "--help")
    assert (result.returncode, result.stderr) == (0, "")
    assert "--config FILE" in result.stdout


@pytest.mark.parametrize("argument", ["--nonsense", "--config", "--config=", "--set", "broker.json"])
def test_bad_usage_exits_2_and_names_the_argument(build, argument):
    result = run(build, argument)
    assert (result.returncode, result.stdout) == (2, "")
    assert argument.rstrip("=") in result.stderr.splitlines()[0]


def test_check_passes_a_good_file_and_creates_nothing(make_broker):
    broker = make_broker()
    before = set(broker.folder.iterdir())
    result = broker.run("--check")
    assert (result.returncode, result.stdout) == (0, f"{broker.config_file}: ok\n")
    assert set(broker.folder.iterdir()) == before


@pytest.mark.parametrize("settings, named", [
    ({"liveness.heartbeat": 15}, "liveness.heartbeat"),
    ({"auth.keys": [{"alg": "RS256", "public_key_file": "broker.json"}]}, "auth.keys"),
    ({"redis.url": "http://127.0.0.1"}, "redis.url"),
    ({"user": "no-such-user"}, "no-such-user"),
])
def test_a_bad_configuration_exits_1_from_check_and_from_a_start(make_broker, settings, named):
    broker = make_broker(settings)
    for result in broker.run("--check"), broker.run():
        assert result.returncode == 1
        assert named in result.stderr
    assert not broker.admin_socket.exists() and not broker.history_dir.exists()


def test_check_refuses_a_key_that_does_not_match_its_certificate(make_broker):
    broker = make_broker()
    shutil.copy(default_authority().issue(broker.folder, "other")["key"],
                broker.config["listen"][1]["tls"]["key"])
    result = broker.run("--check")
    assert result.returncode == 1 and "localhost.key" in result.stderr
