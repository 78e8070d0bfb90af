"""The protocol's own conformance suite, as npm publishes it."""

import json
import os
import subprocess

import pytest

from support import REPO, find_program
from support.servers.cluster import FORMAT_2

pytestmark = [pytest.mark.plain_only, pytest.mark.timeout(400)]

SUITE_TESTS = 332
# Two of the suite's tests wait for a long poll to time out, and one sends a foreign Origin.
SETTINGS = {"durable_streams.long_poll_timeout": "1s", "cors.origins": ["*"], "workers": 2}


def check_conformance(broker):
    report_file = broker.folder / "report.json"
    # One test makes 100,000 assertions, which can take more than the usual 5 s on a busy machine.
    subprocess.run(
        [find_program("node"), "node_modules/vitest/vitest.mjs", "run", "--no-cache",
         "--testTimeout=30000", "--reporter=json", f"--outputFile={report_file}",
         "durable/conformance.spec.js"],
        cwd=REPO / "tests/node", env={**os.environ, "BROKER_URL": broker.url()},
        stdin=subprocess.DEVNULL, timeout=380)
    tests = [test for file in json.loads(report_file.read_text())["testResults"]
             for test in file["assertionResults"]]
    failures = [f"{test['fullName']}: {test['failureMessages'][0][:400]}"
                for test in tests if test["status"] == "failed"]
    assert not failures, "\n".join(failures)
    assert sum(test["status"] == "passed" for test in tests) == SUITE_TESTS


def test_the_whole_suite_passes_on_one_node(start_broker):
    check_conformance(start_broker(SETTINGS, open_publish=True))


def test_the_whole_suite_passes_on_a_node_of_a_cluster(cluster):
    check_conformance(cluster.node(cluster.redis().url, {**SETTINGS, **FORMAT_2}, open_publish=True))
