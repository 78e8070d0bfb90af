"""Certificates: the choice by SNI, renewal on disk and expiry, and the rotation of ticket keys."""

import re
import ssl
import subprocess
import time
from pathlib import Path

import pytest
from cryptography import x509

from support import (DEADLINE, AdminError, Http1Connection, default_authority, find_program,
                     holds_for, wait_until)
from support.features.health import wait_degraded, wait_recovered
from support.servers.prometheus import promtool
from support.features.tokens import signing_key
from support.features.upgrades import upgrade

issue = default_authority().issue


def unverified_context(version=ssl.TLSVersion.TLSv1_3):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.maximum_version = version
    return context


def visit(broker, name, context=None, session=None):
    """Returns the common name of the certificate, whether the session was resumed, and the session."""
    with (context or unverified_context()).wrap_socket(
            broker.endpoint("https").socket(), server_hostname=name, session=session) as sock:
        assert Http1Connection(sock).request("GET", "/healthz").status == 200
        subject = x509.load_der_x509_certificate(sock.getpeercert(binary_form=True)).subject
        return subject.rfc4514_string().removeprefix("CN="), sock.session_reused, sock.session


def served(broker, name="localhost", context=None):
    return visit(broker, name, context)[0]


def with_tls(broker, default, *more):
    broker.configure({"listen": [{"address": broker.endpoint("https").text,
                                  "tls": {**default, "certificates": list(more)}}]})
    return broker


def install(source, target, *fields):
    for field in fields or ("cert", "key"):
        Path(source[field]).replace(target[field])


def expiries(broker):
    page = broker.metrics()
    promtool("check", "metrics", input=page)
    return {Path(file).name: round((int(value) - time.time()) / 86400) for file, value in re.findall(
        r'^sse_broker_certificate_expiry_timestamp_seconds\{.*file="(.*)"\} (\d+)$', page, re.M)}


@pytest.fixture
def several(make_broker):
    broker = make_broker(listeners=["tls"])
    folder = broker.folder
    return with_tls(broker, issue(folder, "default"),
                    issue(folder, "wildcard", hosts=["*.example.com"]),
                    issue(folder, "exact", hosts=["a.example.com", "Example.ORG"]),
                    issue(folder, "rsa", signing_key("RS256", "main"), hosts=["a.example.com"]))


def test_the_requested_name_chooses_the_certificate(several):
    several.start()
    expected = {"a.example.com": "exact", "A.Example.COM": "exact", "a.example.com.": "exact",
                "example.org": "exact", "b.example.com": "wildcard", "example.com": "default",
                "c.b.example.com": "default", "localhost": "default", None: "default"}
    assert {name: served(several, name) for name in expected} == expected
    assert served(several, "b.example.com", default_authority().client_context()) == "wildcard"
    only_rsa = unverified_context(ssl.TLSVersion.TLSv1_2)
    only_rsa.set_ciphers("ECDHE+aRSA")
    assert served(several, "a.example.com", only_rsa) == "rsa"


def test_a_session_resumes_only_under_its_own_name(several):
    several.start()
    for version in ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3:
        context = unverified_context(version)
        session = visit(several, "example.org", context)[2]
        assert visit(several, "EXAMPLE.org", context, session)[:2] == ("exact", True)
        assert visit(several, "b.example.com", context, session)[:2] == ("wildcard", False)
        assert visit(several, None, context, session)[:2] == ("default", False)


def test_check_names_the_entry_whose_key_is_wrong(several):
    (several.folder / "default.key").replace(several.folder / "exact.key")
    issue(several.folder, "default")
    result = several.run("--check")
    assert result.returncode == 1
    assert re.search(r"listen\[0\].tls.certificates\[1\].key: \S+ does not match", result.stderr)


def point(link, target):
    staged = link.with_name("staged")
    staged.symlink_to(target)
    staged.replace(link)


def test_links_replaced_one_at_a_time_renew_nothing_else(make_broker):
    broker = make_broker(listeners=["tls"], admin_http=True)
    folder = broker.folder
    live = {"cert": folder / "fullchain.pem", "key": folder / "privkey.pem"}
    for field, path in issue(folder, "first").items():
        point(live[field], path)
    other, secret = issue(folder, "other", hosts=["other.test"]), folder / "secret"
    secret.write_text("s" * 32)
    broker.configure({"auth": {"keys": [{"alg": "HS256", "secret_file": str(secret)}],
                               "public": ["news"]}})
    with_tls(broker, {field: str(link) for field, link in live.items()}, other).start()
    subscriber = broker.subscribe("news", protocol="h2")
    broker.configure({"auth.public": []})
    secret.unlink()

    second = issue(folder, "second", days=90)
    point(live["cert"], second["cert"])
    install(issue(folder, "other renewed", hosts=["other.test"], days=30), other)
    wait_degraded(broker, "certificate_not_renewed")
    wait_until(lambda: served(broker, "other.test") == "other renewed")
    assert served(broker) == "first"
    assert expiries(broker) == {"fullchain.pem": 1, "other.crt": 30}

    point(live["key"], second["key"])
    wait_until(lambda: all(served(broker) == "second" for _ in range(4)))
    wait_recovered(broker, "certificate_not_renewed")
    assert expiries(broker) == {"fullchain.pem": 90, "other.crt": 30}
    assert broker.subscribe("news", protocol="https").status == 200
    broker.publish("news", "hello")
    assert subscriber.data(1) == ["hello"]
    broker.kill_worker()
    wait_until(lambda: any(worker["restarts"] for worker in broker.stats()["workers"]))
    assert {served(broker) for _ in range(8)} == {"second"}


def test_a_kubernetes_volume_is_followed_also_after_an_upgrade(make_broker):
    broker = make_broker(listeners=["tls"])
    volume = broker.folder

    def update(name):
        (volume / f"..{name}").mkdir()
        install(issue(volume, name), {field: volume / f"..{name}" / field for field in ("cert", "key")})
        point(volume / "..data", f"..{name}")

    update("first")
    for field in "cert", "key":
        point(volume / field, f"..data/{field}")
    with_tls(broker, {field: str(volume / field) for field in ("cert", "key")}).start()
    upgrade(broker)
    assert served(broker) == "first"
    update("second")
    wait_until(lambda: served(broker) == "second")
    assert "degraded (certificate" not in broker.log


def test_a_file_that_is_still_being_written_is_not_used(start_broker):
    broker = start_broker(listeners=["tls"])
    files = broker.config["listen"][0]["tls"]

    def grows_and_is_unused():
        with open(files["cert"], "a") as file:
            file.write("\n")
        return served(broker) == "localhost"

    install(issue(broker.folder, "new"), files)
    holds_for(2.5, grows_and_is_unused)
    wait_until(lambda: served(broker) == "new")


def test_an_expired_certificate_warns_at_start_and_is_refused_later(make_broker):
    broker = make_broker(listeners=["tls"])
    files = issue(broker.folder, "old", days=-0.5)
    check = with_tls(broker, files).run("--check")
    assert check.returncode == 0 and re.search("warning: .*old.crt expired on 20", check.stderr)
    wait_degraded(broker.start(), "certificate_expired")
    with pytest.raises(AdminError, match=r"listen\[0\].tls.cert: .*old.crt expired"):
        broker.reload()

    install(issue(broker.folder, "expired too", days=-0.1), files)
    wait_degraded(broker, "certificate_not_renewed")
    assert served(broker) == "old"
    install(issue(broker.folder, "new"), files)
    broker.reload()
    assert served(broker) == "new"
    wait_recovered(broker, "certificate_expired")
    wait_recovered(broker, "certificate_not_renewed")


def ticket_key_name(broker):
    """The first bytes of a new ticket, which name the key that protects it."""
    result = subprocess.run([find_program("openssl"), "s_client", "-tls1_2", "-connect",
                             broker.endpoint("https").text], stdin=subprocess.DEVNULL,
                            capture_output=True, text=True, errors="replace", timeout=DEADLINE)
    return re.search(r"session ticket:\n +0000 - (.{47})", result.stdout)[1]


def test_ticket_keys_rotate_in_every_worker_and_survive_an_upgrade(start_broker, clock):
    broker = start_broker({"liveness.stuck_after": "400ms"}, listeners=["tls"], env=clock.env)
    context = unverified_context()
    session = visit(broker, "localhost", context)[2]

    def resumes_on_each_worker():
        results = set()
        for worker in broker.stats()["workers"]:
            if not worker["retiring"]:
                with broker.paused(worker["pid"]):
                    results.add(visit(broker, "localhost", context, session)[1])
        return results

    def rotate():
        # The clock is set back again, so that the ticket itself does not expire.
        name = ticket_key_name(broker)
        clock.step(3601)
        wait_until(lambda: ticket_key_name(broker) != name)
        clock.step(-3601)
        broker.reload()  # The master has now seen the clock.

    rotate()
    upgrade(broker)
    rotate()
    assert resumes_on_each_worker() == {True}
    rotate()
    assert resumes_on_each_worker() == {False}
