"""Variables, --set, --print-config and the warnings of --check, against the real programs."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from support import AdminError
from support.features.tokens import mint, signing_key, subscribe_status
from support.features.upgrades import upgrade

FROM_VARIABLE = {"auth.keys": [{"alg": "HS256", "secret": "${SIGNING_SECRET_FROM_THE_ENVIRONMENT}"}]}
SECRET = signing_key("HS256", "main")
ENVIRONMENT = {"SIGNING_SECRET_FROM_THE_ENVIRONMENT": SECRET}


def test_variables_and_overrides_hold_in_the_workers_and_after_a_reload_or_upgrade(make_broker):
    broker = make_broker(FROM_VARIABLE, env=ENVIRONMENT)
    broker.arguments = ["--set", "auth.public=open/*", "--set=auth.issuer=$${us}"]
    broker.start()
    for settings in {}, {"auth.public": ["*"], "auth.issuer": "them"}:
        broker.reload(settings)
        if settings:
            upgrade(broker)
        assert broker.subscribe("open/1").status == 200
        assert broker.subscribe("a").status == 401
        assert subscribe_status(broker, mint(["a"], iss="${us}")) == 200
        forged = mint(["a"], iss="${us}", key=FROM_VARIABLE["auth.keys"][0]["secret"])
        assert subscribe_status(broker, forged) == 401
    with pytest.raises(AdminError, match="auth.audience: the environment variable NOT_SET is not"):
        broker.reload({"auth.audience": "${NOT_SET}"})


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can read a worker's environment")
def test_the_workers_do_not_inherit_the_variables(start_broker):
    broker = start_broker({"redis.password": "${PASSWORD}"}, env={"PASSWORD": "hunter2"})
    assert b"hunter2" in Path(f"/proc/{broker.pid}/environ").read_bytes()
    for pid in broker.worker_pids():
        assert b"hunter2" not in Path(f"/proc/{pid}/environ").read_bytes()


def test_the_printed_configuration_has_no_secret_and_runs_the_same_broker(make_broker):
    broker = make_broker(env=ENVIRONMENT)
    (broker.folder / "secret").write_text(signing_key("HS256", "other"))
    broker.configure({"auth.keys": [*FROM_VARIABLE["auth.keys"],
                                    {"alg": "HS256", "secret_file": "secret"}]})
    printed = broker.run("--set", "retry=1m30s", "--print-config").stdout
    assert "HS256 xxx" not in printed
    assert json.loads(printed)["retry"] == "90s"
    assert json.loads(printed)["auth"]["public"] == []
    broker.config_file = broker.folder / "elsewhere" / "printed.json"
    broker.config_file.parent.mkdir()
    broker.config_file.write_text(printed)
    assert broker.run("--print-config").stdout == printed
    broker.start()
    for name in "main", "other":
        token = mint(["a"], key=signing_key("HS256", name))
        assert subscribe_status(broker, token, protocol="h2") == 200


def test_ssectl_finds_the_socket_in_a_configuration_whose_secrets_it_lacks(start_broker):
    broker = start_broker({**FROM_VARIABLE, "admin.socket": "admin.sock"}, env=ENVIRONMENT)
    result = subprocess.run([broker.build / "ssectl", "--config", broker.config_file, "publish",
                             "a", "hello"], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    assert broker.stats()["history"]["events"] == 1


def test_check_warns_of_a_variable_inside_a_secret(make_broker):
    keys = [{"alg": "HS256", "secret": SECRET + "${SUFFIX}"}]
    broker = make_broker({
        "auth.keys": keys,
        "auth.issuers": [{"issuer": "id", "audience": "api", "keys": keys, "trust_grants": True}],
        "mercure": {"publisher_keys": keys, "subscriber_keys": keys},
    })
    result = broker.run("--check")
    assert result.returncode == 0
    for key in ("auth.keys", "auth.issuers[0].keys", "mercure.publisher_keys",
                "mercure.subscriber_keys"):
        assert f"{key}[0]: the secret is used as written" in result.stderr


def test_check_warns_of_a_literal_star_in_presence_topics(make_broker):
    result = make_broker({"presence.topics": ["room*"]}).run("--check")
    assert result.returncode == 0
    assert 'presence.topics: "room*" has a "*" that is taken literally' in result.stderr


def test_check_warns_when_the_budgets_together_exceed_the_disk(make_broker):
    broker = make_broker()
    disk = os.statvfs(broker.folder)
    broker.configure({"history.max_bytes": f"{disk.f_blocks * disk.f_frsize * 2 // 3}B"})
    assert broker.run("--check").stderr == ""
    broker.configure({"history.classes": [{"topics": ["a"]}]})
    result = broker.run("--check")
    assert result.returncode == 0 and "the history and its classes may take" in result.stderr


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can check as another user")
def test_check_warns_of_a_key_that_the_service_user_cannot_read(make_broker, folder):
    broker = make_broker({"user": "nobody"})
    for path in folder, broker.folder, *broker.folder.iterdir():
        path.chmod(0o755)
    assert broker.run("--check").stderr == ""
    key = broker.config["listen"][1]["tls"]["key"]
    os.chmod(key, 0o600)
    result = broker.run("--check")
    assert result.returncode == 0
    assert f"listen[1].tls.key: the user nobody cannot read {key}" in result.stderr
