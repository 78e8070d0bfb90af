"""What happens when a worker or the master dies or hangs."""

import os
import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support import find_program, holds_for, process_alive, wait_until
from support.processes import descriptor_targets


def listed_workers(broker):
    return {worker["pid"] for worker in broker.stats()["workers"]}


def wait_replaced(broker, pid):
    def replaced():
        pids = listed_workers(broker)
        return pid not in pids and len(pids) == broker.config["workers"] and all(pids) and pids
    return wait_until(replaced, f"a replacement for worker {pid}")


def test_a_killed_worker_is_replaced_without_delay_and_its_client_resumes(start_broker):
    broker = start_broker({"workers": 1})
    subscriber = broker.subscribe("news")
    stream = subscriber.stream_id
    broker.publish("news", "one")
    assert subscriber.data(1) == ["one"]

    pid = broker.kill_worker()
    broker.publish("news", "two")

    assert broker.subscribe("news", last_event_id=subscriber.last_event_id).data(1) == ["two"]
    assert broker.end_reason(stream) == "worker_died"
    assert broker.stats()["workers"][0]["restarts"] == 1
    assert f"worker {pid} was killed" in broker.log and "keep dying" not in broker.log


def test_workers_that_keep_dying_are_replaced_ever_more_slowly(start_broker):
    broker = start_broker({"workers": 1})
    while "starts in 200 ms" not in broker.log:
        killed_at = time.monotonic()
        wait_replaced(broker, broker.kill_worker())
    assert time.monotonic() - killed_at > 0.19
    assert re.findall(r"starts in (\d+) ms", broker.log)[-3:] == ["50", "100", "200"]
    assert broker.request("GET", "/healthz").status == 200


@pytest.mark.plain_only  # The sanitizer would report the signal.
def test_a_crash_is_logged_as_an_error(make_broker):
    broker = make_broker(prefix=["prlimit", "--core=0"]).start()
    broker.expect_worker_deaths = True
    pid = broker.worker_pids()[0]
    os.kill(pid, signal.SIGSEGV)
    wait_replaced(broker, pid)
    assert re.search(rf"error .*worker {pid} died of signal 11", broker.log)


@pytest.mark.plain_only  # The leak check cannot run under a tracer.
def test_a_worker_that_cannot_start_fails_the_whole_start(make_broker):
    broker = make_broker(prefix=[find_program("strace"), "-f", "-o/dev/null", "-etrace=seccomp,prctl",
                                 "-einject=seccomp,prctl:error=EPERM:when=2+"])
    result = broker.run()
    assert result.returncode == 1
    assert re.search(r"error .*worker \d+ exited with status 1\n", result.stderr)
    assert not broker.admin_socket.exists()


@pytest.mark.config({"liveness.worker_timeout": "1s"})
def test_a_hung_worker_is_replaced_after_worker_timeout(broker):
    broker.expect_worker_deaths = True
    hung, healthy = broker.worker_pids()
    asked_at = time.monotonic()
    [age_ms] = [row["loop_age_ms"] for row in broker.stats()["workers"] if row["pid"] == hung]
    last_ran_at = asked_at - age_ms / 1000
    with broker.paused(hung):
        assert healthy in wait_replaced(broker, hung)
    assert time.monotonic() - last_ran_at > 0.9
    assert not process_alive(hung) and "worker_timeout" in broker.log


@pytest.mark.config({"liveness.worker_timeout": "1s"})
def test_no_worker_is_killed_after_all_processes_were_paused_together(broker):
    first, second = workers = broker.worker_pids()
    with broker.paused(first), broker.paused(second):
        with broker.paused(broker.pid):
            holds_for(1.2, lambda: broker.worker_pids() == workers)
        broker.stats()  # The master runs first, and finds both loop heartbeats old.
    holds_for(0.3, lambda: listed_workers(broker) == set(workers))


@pytest.mark.config({"liveness.stuck_after": "300ms", "limits.request_timeout": "1s"},
                    open_publish=True)
def test_a_stopped_master_fails_healthz_and_http_publishes(broker):
    subscriber = broker.subscribe("news")
    with broker.paused(broker.pid):
        early = broker.request("POST", "/events?topic=news", body=b"lost")
        holds_for(1, lambda: broker.request("GET", "/healthz").status == 503)
        late = broker.request("POST", "/events?topic=news", body=b"lost")
    assert (early.status, late.status) == (503, 503)
    assert late.json()["error"]["code"] == "unavailable"

    # The first publish has passed its deadline in the master's queue, and must stay unpublished.
    wait_until(lambda: broker.request("GET", "/healthz").status == 200)
    assert broker.request("POST", "/events?topic=news", body=b"kept").status == 200
    assert subscriber.data(1) == ["kept"]


@pytest.mark.config({"history.sync": "always", "limits.event_bytes": "16MiB",
                     "liveness.stuck_after": "60s", "limits.request_timeout": "60s"},
                    open_publish=True)
def test_http_publishes_that_congest_the_master_wait_and_all_succeed(broker):
    def publish(_):
        return broker.request("POST", "/events?topic=bulk", body=b"x" * (12 << 20)).status

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(publish, range(4))) == [200] * 4
    assert broker.stats()["events"]["published"] == 4


@pytest.mark.config({"liveness.stuck_after": "300ms"})
def test_health_names_a_stopped_worker_while_the_other_serves(broker):
    pid = broker.worker_pids()[0]
    with broker.paused(pid):
        wait_until(lambda: str(pid) in str(broker.admin.call("health")["problems"]))
        assert not broker.admin.call("health")["healthy"]
        wait_until(lambda: broker.request("GET", "/healthz").status == 200)
    wait_until(lambda: broker.admin.call("health")["healthy"])


@pytest.mark.config({"workers": 1})
def test_commands_for_a_stopped_worker_are_answered_and_carried_out_later(broker):
    by_id, *by_topic, spared = map(broker.subscribe, ["one", "many", "many", "spared"])
    with broker.paused(broker.worker_pids()[0]):
        broker.configure({"retry": "7s"})
        broker.admin.send({"cmd": "close", "id": by_id.stream_id},
                          {"cmd": "close", "topic": "many"}, {"cmd": "reload"})
        replies = [broker.admin.receive() for _ in range(3)]
    assert [(reply["ok"], reply.get("closed")) for reply in replies] == [
        (True, 1), (True, 2), (True, None)]

    for subscriber in by_id, *by_topic:
        assert subscriber.until("broker.bye").json() == {"reason": "closed_by_admin"}
    broker.publish("spared", "still here")
    assert spared.data(1) == ["still here"]
    assert broker.subscribe("new").next_event().retry == 7000


def test_workers_send_bye_and_exit_when_the_master_dies(broker):
    subscriber = broker.subscribe("news")
    broker.process.kill()
    assert subscriber.until("broker.bye").json() == {"reason": "shutdown"}
    subscriber.close()
    assert broker.wait_exit() == -signal.SIGKILL


@pytest.mark.parametrize("stopped", [False, True])
def test_a_new_master_starts_straight_after_a_kill(start_broker, stopped):
    broker = start_broker(listeners=("plain", "unix"))
    old_master, old_workers = broker.process, broker.worker_pids()
    broker.publish("news", "acknowledged")
    for pid in old_workers * stopped:
        os.kill(pid, signal.SIGSTOP)

    old_master.kill()
    broker.process = None
    broker.start()

    assert old_master.wait() == -signal.SIGKILL
    for endpoint in broker.endpoints.values():
        assert endpoint.subscribe("news", replay="all").data(1) == ["acknowledged"]
    wait_until(lambda: not any(map(process_alive, old_workers)))


def test_a_worker_gets_its_name_and_none_of_the_masters_other_descriptors(make_broker):
    broker = make_broker(admin_http=True)
    with broker.config_file.open() as stray:
        broker.start(pass_fds=[stray.fileno()])
    broker.connect_admin().call("stats")
    victim, survivor = broker.worker_pids()
    (worker,) = wait_replaced(broker, broker.kill_worker(victim)) - {survivor}
    with broker.paused(survivor):
        assert broker.request("GET", "/healthz").status == 200
    assert Path(f"/proc/{worker}/comm").read_text() == "sse-broker-work\n"

    masters = set(descriptor_targets(broker.pid))
    shared = masters.intersection(descriptor_targets(worker))
    assert len([target for target in shared if target.startswith("socket:")]) == 2  # `listen`
    assert str(broker.config_file) in masters - shared
    assert Path(f"/proc/{worker}/cmdline").read_bytes() == b"sse-broker\0--worker\0"
