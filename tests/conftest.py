"""Options and fixtures for the end-to-end tests. docs/development.md shows how to use them."""

import contextlib
import resource
import shutil
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")

from support import PROTOCOLS, Broker, Browser, NetworkNamespace, build_dir
from support.servers.cluster import make_cluster
from support.preload.clock import Clock
from support.preload.faults import Faults
from support.preload.library import build_library
from support.servers.identity_provider import IdentityProvider


def pytest_addoption(parser):
    parser.addoption("--variant", default="release", choices=("release", "asan", "tsan"),
                     help="the build to test")
    parser.addoption("--soak", action="store_true", help="run only the soak tests, at full size")


def pytest_configure():
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def pytest_collection_modifyitems(config, items):
    def wanted(item):
        if config.option.variant != "release" and item.get_closest_marker("plain_only"):
            return False
        if item.get_closest_marker("soak"):
            return config.option.soak
        return not config.option.soak or "soak" in item.fixturenames

    config.hook.pytest_deselected(items=[item for item in items if not wanted(item)])
    items[:] = filter(wanted, items)


@pytest.fixture(scope="session")
def variant(pytestconfig):
    """The name of the build under test: release, asan or tsan."""
    return pytestconfig.option.variant


@pytest.fixture(scope="session")
def build(variant):
    """The folder that holds the programs under test."""
    return build_dir(variant)


@pytest.fixture(scope="session")
def soak(pytestconfig):
    """True under `make soak`. A test that takes this runs both there and in `make test`."""
    return pytestconfig.option.soak


@pytest.fixture(params=PROTOCOLS)
def protocol(request):
    """Repeats a test for each protocol. Narrow it with parametrize("protocol", [...])."""
    return request.param


@pytest.fixture
def folder():
    """A temporary folder whose path, unlike tmp_path's, leaves room for a Unix socket's name."""
    path = Path(tempfile.mkdtemp(prefix="sse-"))
    yield path
    shutil.rmtree(path, ignore_errors=True)


@pytest.fixture
def make_broker(folder, variant):
    """Makes Brokers that are configured but not started. Each is stopped and checked at the end."""
    with contextlib.ExitStack() as cleanup:
        def make(settings=None, **options):
            options.setdefault("variant", variant)
            broker = Broker(Path(tempfile.mkdtemp(prefix="", dir=folder)), settings, **options)
            cleanup.callback(broker.finish)
            return broker

        yield make


@pytest.fixture
def start_broker(make_broker):
    """As make_broker, and starts them."""
    return lambda settings=None, **options: make_broker(settings, **options).start()


@pytest.fixture
def broker(request, start_broker):
    """A running broker, as the closest `config` marker asks."""
    marker = request.node.get_closest_marker("config")
    return start_broker(*marker.args, **marker.kwargs) if marker else start_broker()


@pytest.fixture(scope="session")
def fault_library(tmp_path_factory):
    return build_library("inject_faults", tmp_path_factory.mktemp("faults"))


@pytest.fixture
def faults(fault_library, folder):
    """Injects allocation failures and I/O errors into brokers started with env=faults.env."""
    return Faults(fault_library, folder)


@pytest.fixture(scope="session")
def clock_library(tmp_path_factory):
    return build_library("step_clock", tmp_path_factory.mktemp("clock"))


@pytest.fixture
def clock(clock_library, folder):
    """Steps the wall clock of brokers started with env=clock.env."""
    return Clock(clock_library, folder)


@pytest.fixture
def provider():
    """An identity provider on loopback, which publishes its keys and signs tokens."""
    with IdentityProvider() as server:
        yield server


@pytest.fixture
def namespace():
    """A network of the test's own; pass it to a broker as namespace=."""
    with contextlib.closing(NetworkNamespace()) as network:
        yield network


@pytest.fixture(scope="session")
def chromium():
    with contextlib.closing(Browser()) as instance:
        yield instance


@pytest.fixture
def browser(chromium):
    """Headless Chromium on a blank page. One process serves many tests."""
    yield chromium
    chromium.reset()


@pytest.fixture
def cluster(folder, make_broker):
    """Starts Redis servers, and nodes that use them."""
    with make_cluster(folder, make_broker) as instance:
        yield instance
