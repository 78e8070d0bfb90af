"""The files in deploy/, without a container engine: each node's environment, arguments, configuration
and probes are taken from them, and given to the real programs. Only addresses and paths change."""

import json
import re
import signal
import subprocess

import pytest
import yaml

from support import REPO, wait_until
from support.features.tokens import mint, signing_key

pytestmark = pytest.mark.plain_only

DEPLOY = REPO / "deploy"
CONTAINERFILE = (DEPLOY / "Containerfile").read_text().replace("\\\n", " ")
SECRETS = {"SIGNING_SECRET": signing_key("HS256", "main"), "REDIS_PASSWORD": "a-password"}


def instruction(name):
    return re.findall(rf"^{name} (.*)", CONTAINERFILE, re.M)[-1]


def in_container(make_broker, config_file, env, arguments=()):
    """A broker that is not started, and its effective configuration with the original addresses."""
    broker = make_broker(listeners=("plain",), admin_http=True, env=env)
    image = dict(pair.split("=") for pair in instruction("ENV").split())
    broker.env |= {name: path.replace(instruction("VOLUME"), str(broker.folder))
                   for name, path in image.items()}
    broker.config_file, broker.arguments = DEPLOY / config_file, [*arguments]
    config = json.loads(broker.run("--print-config").stdout)
    broker.arguments += ["--set", f"listen[0].address={broker.endpoints['plain'].text}",
                         "--set", f"admin.http={broker.endpoints['admin'].text}"]
    return broker, config


def ssectl(broker, *arguments):
    """Without --socket, as `docker exec` runs it."""
    return subprocess.run([broker.build / "ssectl", *arguments], env=broker.env).returncode


def assert_cluster_works(nodes):
    for node in nodes:
        node.start()
        wait_until(lambda: node.request("GET", "/readyz").status == 200)
    assert nodes[1].subscribe("news").status == 401
    subscriber = nodes[1].subscribe("news", token=mint(["news"]))
    assert ssectl(nodes[0], "publish", "news", "Hello") == 0
    assert subscriber.data(1) == ["Hello"]


def start_redis(cluster, command):
    options = dict(zip(command[1::2], command[2::2]))
    redis = cluster.redis(f"appendonly {options['--appendonly']}",
                          f"requirepass {options['--requirepass']}")
    return redis.url


def seconds_to_stop(config):
    return sum(int(config["liveness"][key].removesuffix("s"))
               for key in ("stop_delay", "drain_timeout"))


def test_the_image_keeps_everything_on_its_volume_and_passes_its_health_check(make_broker):
    config_file = re.search(r"^COPY deploy/(\S+) /etc/sse-broker/broker.json", CONTAINERFILE, re.M)
    broker, config = in_container(make_broker, config_file[1], {})
    assert config["listen"][0]["address"] == f"0.0.0.0:{instruction('EXPOSE')}"
    assert config["history"]["dir"] == str(broker.history_dir)
    command = json.loads(instruction("HEALTHCHECK").partition("CMD")[2])
    assert command[0] == "ssectl" and ssectl(broker, *command[1:]) != 0
    assert ssectl(broker.start(), *command[1:]) == 0


def test_the_image_installs_every_library_that_the_programs_link(build):
    installed = " ".join(re.findall(r"^RUN apt-get .*", CONTAINERFILE, re.M)).split()
    for program in "sse-broker", "ssectl":
        needed = subprocess.check_output(["readelf", "--dynamic", build / program], text=True)
        for name in set(re.findall(r"\[(lib[a-z_]+)", needed)) - {"libc", "libm", "libcrypto"}:
            assert any(word.startswith(name.replace("_", "-")) for word in installed), name


def test_the_nodes_of_the_compose_file_form_a_cluster(cluster, make_broker):
    text = re.sub(r"\$\{(\w+):\?[^}]*\}", lambda match: SECRETS[match[1]],
                  (DEPLOY / "compose.yaml").read_text())
    compose = yaml.safe_load(text)
    url = start_redis(cluster, compose["services"].pop("redis")["command"])
    nodes = []
    for service in compose["services"].values():
        assert service["environment"]["REDIS_URL"] == "redis://redis:6379"
        node, config = in_container(make_broker,
                                    compose["configs"][service["configs"][0]["source"]]["file"],
                                    {**service["environment"], "REDIS_URL": url})
        assert config["listen"][0]["address"].endswith(":" + service["ports"][0].split(":")[-1])
        assert service["volumes"][0].endswith(":" + instruction("VOLUME"))
        assert seconds_to_stop(config) < int(service["stop_grace_period"].removesuffix("s"))
        node.arguments += ["--set", "liveness.stop_delay=null"]
        nodes.append(node)
    assert_cluster_works(nodes)


def pod_of(manifest):
    stateful_set = next(yaml.safe_load_all((DEPLOY / "kubernetes" / manifest).read_text()))
    return stateful_set["spec"]["template"]["spec"]


def test_the_pods_form_a_cluster_and_their_probes_follow_a_stop(cluster, make_broker):
    redis_arguments = pod_of("redis.yaml")["containers"][0]["args"]
    url = start_redis(cluster, [word.replace("$(REDIS_PASSWORD)", SECRETS["REDIS_PASSWORD"])
                                for word in redis_arguments])
    pod = pod_of("broker.yaml")
    [container] = pod["containers"]
    env = {entry["name"]: entry.get("value") or SECRETS[entry["valueFrom"]["secretKeyRef"]["key"]]
           for entry in container["env"]}
    [generator] = yaml.safe_load((DEPLOY / "kustomization.yaml").read_text())["configMapGenerator"]
    config_file = generator["files"][0].removeprefix("broker.json=")
    (node, config), (other, _) = (in_container(make_broker, config_file, {**env, "REDIS_URL": url},
                                               container["args"]) for _ in range(2))
    assert {port["name"]: f"0.0.0.0:{port['containerPort']}" for port in container["ports"]} == {
        "http": config["listen"][0]["address"], "admin": config["admin"]["http"]}
    assert seconds_to_stop(config) < pod["terminationGracePeriodSeconds"]
    assert instruction("USER").startswith(f"{pod['securityContext']['runAsUser']}:")
    other.arguments += ["--set", "liveness.stop_delay=null"]
    assert_cluster_works([node, other])

    def probes():
        requests = [container[f"{kind}Probe"]["httpGet"]
                    for kind in ("startup", "liveness", "readiness")]
        return [node.endpoints["plain" if request["port"] == "http" else request["port"]]
                .request("GET", request["path"]).status for request in requests]

    assert probes() == [200, 200, 200]
    node.process.send_signal(signal.SIGTERM)
    wait_until(lambda: probes() == [200, 200, 503])
    node.stop()
