"""The backup command, and what clients see on a restored broker."""

import contextlib
import errno
import re
import shutil
import subprocess
import threading

import pytest

from support import AdminError, numbered, publish_numbered, wait_until
from support.features.delivery import flood
from support.features.guides import code_in
from support.features.history import folder_holds, segments, topics
from support.features.refusals import refusal
from support.features.tokens import key_setting, mint, subscribe_status

SETTINGS = {
    "workers": 1,
    "history": {"max_bytes": "4MiB", "erase_within": "100ms",
                "classes": [{"topics": ["state/*"], "keep": "latest"}]},
    "auth": {"keys": [key_setting()], "public": ["a", "state/*"]},
}


def backup(broker, name="backup"):
    broker.admin.call("backup", dir=str(broker.folder / name))
    return broker.folder / name


@pytest.fixture
def restore(make_broker):
    def start_from(folder):
        broker = make_broker(SETTINGS, listeners=("plain",))
        verified = broker.run("--verify", str(folder))
        assert verified.returncode == 0, verified.stderr
        shutil.copytree(folder, broker.history_dir)
        broker.start()
        assert not re.search("rebuilding|dropped|missing", broker.log), broker.log
        return broker
    return start_from


@pytest.mark.config(SETTINGS)
def test_a_restored_broker_has_the_state_reuses_no_id_and_reports_gaps(broker, restore):
    token = mint(["private"], sub="ann")
    broker.admin.call("revoke", subject="ann")
    first, second = broker.publish("a", "first"), broker.publish("a", "second", key="k")
    broker.publish("ended", "last", final=True)
    broker.publish("deleted", "private")
    broker.admin.call("delete", topic="deleted")
    folder = backup(broker)
    later = broker.admin.publish_all(("a", data) for data in numbered(20))

    restored = restore(folder)
    assert topics(restored) == {"a": (2, False), "ended": (1, True)}
    assert restored.publish("a", "second", key="k") == second
    assert refusal(restored, "ended", "more") == "topic_finished"
    assert subscribe_status(restored, token, "private") == 401
    new = restored.admin.publish_all(("a", f"new {data}") for data in numbered(30))
    assert not set(new) & set(later)

    kept, gap, following = restored.subscribe("a", last_event_id=first).take(3)
    assert (kept.data, gap.type, following.data) == ("second", "broker.gap", "new 0")
    for cursor in later[0], later[-1]:
        [gap] = restored.subscribe("a", last_event_id=cursor).take(1)
        assert (gap.type, gap.json()["reason"]) == ("broker.gap", "unknown_cursor")


@pytest.mark.parametrize("ending", ["", "/"])
def test_other_users_cannot_enter_a_new_backup_folder(broker, ending):
    folder = broker.folder / "backups" / "monday"
    broker.admin.call("backup", dir=f"{folder}{ending}")
    assert folder.stat().st_mode & 0o007 == 0


def backup_holds(folder, data):
    return any(data in path.read_bytes() for path in folder.iterdir())


@pytest.mark.config({**SETTINGS, "history": {"erase_within": "1h"}})
def test_a_restored_broker_erases_deleted_data_and_its_backups_lack_it(broker, restore):
    broker.publish("a", "personal data")
    broker.admin.call("delete", topic="a")
    folder = backup(broker)
    assert backup_holds(folder, b"personal data")
    restored = restore(folder)
    assert restored.admin.call("history", topic="a")["events"] == []
    wait_until(lambda: not folder_holds(restored, b"personal data"), "the erasure")
    assert not backup_holds(backup(restored), b"personal data")


@contextlib.contextmanager
def churning(broker):
    """Keeps eviction and compaction busy. Yields a list whose length is the acknowledged rounds."""
    admin, rounds, done = broker.connect_admin(), [], threading.Event()

    def churn():
        while not done.is_set():
            data = str(len(rounds)).ljust(30000, ".")
            admin.publish_all([(f"state/{len(rounds) % 20}", data), ("doomed", data), ("a", data)])
            rounds.append(True)
            if len(rounds) % 50 == 0:
                admin.call("delete", topic="doomed")

    thread = threading.Thread(target=churn)
    thread.start()
    try:
        yield rounds
    finally:
        done.set()
        thread.join()


@pytest.mark.config(SETTINGS)
def test_backups_made_during_eviction_and_compaction_are_consistent(broker, restore, soak):
    broker.publish("state/old", "kept")
    made = []
    with churning(broker) as rounds:
        wait_until(lambda: any(path.name.count("-") > 1 for path in segments(broker))
                   and len(rounds) > 300, "a compacted segment")
        for number in range(40 if soak else 3):
            acknowledged = len(rounds)
            made.append((acknowledged, backup(broker, f"backup-{number}")))
            wait_until(lambda: len(rounds) > acknowledged + 30)

    for acknowledged, folder in made:
        restored = restore(folder)
        restored.publish("a", "end", final=True)
        events = restored.subscribe("a", replay="all").rest()
        numbers = [int(event.data.rstrip(".")) for event in events if event.data.endswith("..")]
        assert numbers == list(range(numbers[0], numbers[-1] + 1)) and len(numbers) > 20
        assert numbers[-1] >= acknowledged - 1
        for topic, expected in (f"state/{numbers[-1] % 20}", str(numbers[-1])), ("state/old", "kept"):
            reply = restored.admin.call("history", topic=topic, reverse=True, limit=1)
            assert reply["events"][0]["data"].rstrip(".") == expected
        restored.stop()


def test_a_stalled_backup_holds_up_neither_publishing_nor_eviction(start_broker, faults, restore):
    broker = start_broker(SETTINGS, env=faults.env)
    data = publish_numbered(broker, "a", 100, 10000)
    copied = segments(broker)
    client = broker.connect_admin()
    with faults.frozen_disk("create", files="incomplete-backup") as fault:
        client.send({"cmd": "backup", "dir": str(broker.folder / "slow")})
        fault.wait_hit()
        with pytest.raises(AdminError, match="is running"):
            backup(broker)
        flood(broker)
        wait_until(lambda: not copied[0].exists(), "eviction to remove a segment")
    assert client.receive()["bytes"] > 1000000
    assert restore(broker.folder / "slow").subscribe("a", replay="all").data(100) == data


def test_a_backup_that_hangs_does_not_keep_the_broker_from_stopping(start_broker, faults):
    broker = start_broker(SETTINGS, env={**faults.env, "LSAN_OPTIONS": "detect_leaks=0"})
    client, folder = broker.connect_admin(), broker.folder / "hung"
    with faults.frozen_disk("remove", files="incomplete-backup") as fault:
        client.send({"cmd": "backup", "dir": str(folder)})
        fault.wait_hit()
        broker.stop()
    assert "stopped before" in client.receive()["error"]["message"]
    for result in broker.run("--verify", str(folder)), broker.run("--set", f"history.dir={folder}"):
        assert result.returncode == 1 and "not finished" in result.stderr


def test_an_upgrade_does_not_cut_a_slow_backup_short_and_names_it(start_broker, faults):
    broker = start_broker(SETTINGS, env=faults.env)
    client, folder = broker.connect_admin(), broker.folder / "slow"
    with faults.frozen_disk("remove", files="incomplete-backup") as fault:
        client.send({"cmd": "backup", "dir": str(folder)})
        fault.wait_hit()
        client.close()
        with pytest.raises(AdminError, match="a backup is running"):
            broker.admin.call("upgrade")
    broker.admin.call("upgrade")
    assert broker.run("--verify", str(folder)).returncode == 0


def test_a_backup_that_cannot_be_written_says_why_and_leaves_nothing(start_broker, faults):
    broker = start_broker(SETTINGS, env=faults.env)
    broker.publish("a", "data")
    for folder, words in ("relative", "absolute"), (str(broker.history_dir), "is not empty"):
        with pytest.raises(AdminError, match=words):
            broker.admin.call("backup", dir=folder)
    with faults.io_errors("create", files="notes", error=errno.ENOSPC):
        with pytest.raises(AdminError, match="No space left") as failure:
            backup(broker)
    assert failure.value.code == "storage_full"
    assert not list((broker.folder / "backup").iterdir())
    assert broker.ssectl("backup", "backup", cwd=broker.folder).stdout.startswith("backed up ")
    assert broker.request("POST", "/api/backup", None, b'{"dir": "/a"}').status in (401, 403)


@pytest.mark.plain_only
def test_ssectl_warns_of_a_backup_that_only_the_broker_can_see(broker):
    private = broker.folder / "private"
    private.mkdir()
    unshare = ["unshare", "--map-root-user", "--mount"]
    if subprocess.run([*unshare, "true"], check=False).returncode:
        pytest.skip("cannot make a mount namespace")
    script = 'mount -t tmpfs none "$0" && exec "$1" --socket "$2" backup "$0/hidden"'
    result = subprocess.run([*unshare, "sh", "-c", script, private, broker.build / "ssectl",
                             broker.admin_socket], capture_output=True, text=True, check=True)
    assert f"warning: {private}/hidden does not exist here" in result.stderr
    assert broker.ssectl("backup", str(private / "seen")).stderr == ""


def test_a_restored_node_reads_the_later_events_from_redis(cluster):
    url = cluster.redis().url
    node = cluster.node(url)
    first = node.publish("a", "before")
    folder = backup(node)
    node.publish("a", "after")
    restored = cluster.node(url, history=folder)
    assert restored.subscribe("a", last_event_id=first).data(1) == ["after"]


@pytest.mark.plain_only
def test_the_commands_of_the_guide_restore_a_history(broker):
    env = {**broker.env, "PATH": f"{broker.build}:{broker.env['PATH']}",
           "SSE_BROKER_SOCKET": str(broker.admin_socket)}
    broker.publish("a", "saved")
    for line in "".join(code_in("backup.md", "sh")).splitlines():
        if "systemctl stop" in line:
            broker.publish("a", "lost")
            broker.stop()
        elif "systemctl start" in line:
            broker.start()
        else:
            subprocess.run(line.replace("/var/lib/sse-broker", str(broker.folder)), shell=True,
                           env=env, check=True)
    assert topics(broker) == {"a": (1, False)}
