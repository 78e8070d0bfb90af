"""sse-broker --verify finds damage in every kind of file, and changes nothing."""

import os
import shutil
import subprocess

import pytest

from support import REPO, publish_numbered
from support.features.history import segments


def contents(folder):
    return {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.iterdir()}


def verify(build, folder):
    before = contents(folder)
    result = subprocess.run([build / "sse-broker", "--verify", folder], capture_output=True,
                            text=True)
    assert contents(folder) == before and "Sanitizer" not in result.stderr
    return result


def flip(path, offset):
    content = bytearray(path.read_bytes())
    content[offset] ^= 1
    path.write_bytes(content)


DAMAGE = {
    "middle": lambda path: flip(path, path.stat().st_size // 2),
    "end": lambda path: flip(path, -1),
    "cut": lambda path: os.truncate(path, path.stat().st_size - 1),
}
SEGMENT_DAMAGE = {
    "header": lambda path: flip(path, 0),
    "emptied": lambda path: os.truncate(path, 16),
    "removed": os.unlink,
}


def assert_finds_all_damage(build, original, scratch):
    assert verify(build, original).returncode == 0
    for path in original.iterdir():
        if path.stat().st_size <= 16:
            continue
        for kind, damage in {**DAMAGE, **(SEGMENT_DAMAGE if path.suffix == ".log" else {})}.items():
            shutil.copytree(original, scratch)
            damage(scratch / path.name)
            result = verify(build, scratch)
            assert result.returncode == 1 and result.stderr, (path.name, kind, result.stdout)
            shutil.rmtree(scratch)


@pytest.mark.parametrize("version", [1, 2])
def test_damage_to_any_file_of_a_released_format_is_found(build, folder, version):
    fixture = REPO / f"tests/fixtures/history-{version}"
    assert f"format {version}" in verify(build, fixture).stdout
    assert_finds_all_damage(build, fixture, folder / "copy")


@pytest.mark.config({"history.max_bytes": "4MiB", "workers": 1})
def test_damage_to_any_file_of_a_backup_is_found(broker, build, folder):
    publish_numbered(broker, "a", 30, 10000)
    broker.admin.call("revoke", subject="ann")
    broker.restart()
    broker.publish("b", "after the index was saved")
    broker.admin.call("backup", dir=str(folder / "backup"))
    assert {".log", ".offsets", ".run"} <= {path.suffix for path in (folder / "backup").iterdir()}
    assert_finds_all_damage(build, folder / "backup", folder / "copy")


def test_a_write_that_a_crash_cut_short_is_not_damage(broker, build):
    broker.publish("a", "acknowledged")
    broker.kill()
    [segment] = segments(broker)
    segment.write_bytes(segment.read_bytes() + segment.read_bytes()[16:50])
    assert verify(build, broker.history_dir).returncode == 0


def test_a_folder_without_a_history_fails(build, folder):
    result = verify(build, folder)
    assert result.returncode == 1 and "holds no history" in result.stderr
    assert subprocess.run([build / "sse-broker", "--verify", folder / "absent"]).returncode == 1
    assert not (folder / "absent").exists()


@pytest.mark.parametrize("length", [0, 9])
def test_a_backup_whose_revocations_were_cut_off_fails(broker, build, folder, length):
    broker.admin.call("revoke", subject="ann")
    broker.admin.call("backup", dir=str(folder / "backup"))
    os.truncate(folder / "backup/notes", length)
    result = verify(build, folder / "backup")
    assert result.returncode == 1 and "revocations may be lost" in result.stderr
