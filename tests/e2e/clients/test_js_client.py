"""The JavaScript client, installed from its packed package. Most cases are in tests/node/client."""

import os
import subprocess

import pytest

from support import DEADLINE, REPO, find_program
from support.tokens import key_setting

pytestmark = pytest.mark.plain_only

FOLDER = REPO / "tests/node/client"
SETTINGS = {"auth.keys": [key_setting()], "retry": "5ms",
            "history.classes": [{"topics": ["newest/*"], "max_events": 1}]}


def run_tests(name, *brokers, **variables):
    env = {**os.environ, "BROKERS": " ".join(broker.url() for broker in brokers),
           "BROKER_SECRET": key_setting()["secret"], **variables}
    result = subprocess.run([find_program("node"), "--test-reporter=tap", f"{name}.test.js"],
                            cwd=FOLDER, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                            text=True, timeout=DEADLINE * int(variables.get("SEEDS", 4)))
    assert result.returncode == 0 and "\nok 1 " in result.stdout, result.stdout


@pytest.mark.config(SETTINGS)
@pytest.mark.parametrize("name", ["subscription", "backend"])
def test_the_client_in_node(broker, name):
    run_tests(name, broker)


@pytest.mark.config(SETTINGS)
def test_random_changes_and_disconnections_lose_and_repeat_nothing(broker, soak):
    run_tests("property", broker, SEEDS="100" if soak else "3")


def test_the_same_holds_when_each_request_goes_to_any_node_of_a_cluster(cluster, soak):
    nodes = cluster.nodes(2, cluster.redis().url, SETTINGS)
    run_tests("property", *nodes, SEEDS="100" if soak else "2")
