"""The JavaScript client, installed from its packed package. Most cases are in tests/node/client."""

import os
import shutil
import subprocess

import pytest

from support import DEADLINE, REPO, find_program
from support.features.js_guides import esbuild, guide_files, write_application
from support.features.tokens import key_setting, mint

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


GUIDE_PAGE = """<!doctype html><script type="module">
    %s
    window.seen = [];
    // This stands for the application's route.
    const send = window.fetch;
    window.fetch = async (url, init) => url === "/broker-token" ? new Response(token) : send(url, init);
    window.start = url => window.page = guide.connect(url, 42, {
        show: (topic, value) => seen.push([topic, value]),
        reload: () => seen.push("reload"),
        setOnline: value => window.online = value,
        showError: message => seen.push(message),
    });
</script>"""


def test_the_guides_page_and_backend_work_together_across_restarts(start_broker, browser, folder):
    broker = start_broker({**SETTINGS, "cors.origins": [browser.origin]})
    application = write_application(folder, guide_files("javascript-client.md"))
    browser.show(GUIDE_PAGE % esbuild(application, "page.js", "--bundle", "--global-name=guide"))
    browser.run("window.token = arguments[0]; start(arguments[1])",
                mint(["user/42/*", "price/*"]), broker.url())
    browser.wait("window.online")

    env = {**os.environ, "BROKER": broker.url(), "TOKEN": mint(["price/*"], ["price/*", "user/*"])}
    assert subprocess.check_output([find_program("node"), "backend.js"], cwd=application, env=env,
                                   text=True, timeout=DEADLINE) == "19.75\n"
    browser.run("return page.watch('ACME')")
    broker.kill()
    browser.wait("!online")
    broker.start()
    broker.publish("price/ACME", "20")
    browser.wait("online && seen.length > 2")
    browser.run("page.unwatch('ACME')")
    broker.publish("price/ACME", "21")
    broker.publish("user/42/inbox", "1")
    browser.wait("seen.length > 3")

    broker.stop()
    shutil.rmtree(broker.history_dir)
    broker.start()
    browser.wait("seen.length > 4")
    assert browser.run("return seen") == [
        ["user/42/inbox", {"text": "Your order has shipped"}], ["price/ACME", 19.75],
        ["price/ACME", 20], ["user/42/inbox", 1], "reload"]
    browser.run("page.close()")
    broker.wait_live(0)
