"""Nodes and Redis servers for the cluster tests."""

import contextlib
import shutil

from ..features.health import wait_healthy
from .redis_server import RedisServer
from ..waiting import wait_until

FORMAT_2 = {"redis.format": 2}


class Cluster:
    def __init__(self, folder, make_broker, cleanup):
        self._folder, self._make_broker, self._cleanup = folder, make_broker, cleanup

    def redis(self, *settings, **options):
        server = RedisServer(self._folder, *settings, **options)
        self._cleanup.callback(server.kill)
        return server.start()

    def node(self, url, settings=None, ready=True, build=None, history=None, **options):
        """`build` is the folder of other programs to run; `history` is a folder to start from."""
        node = self._make_broker({"workers": 1, "redis.url": url, **(settings or {})},
                                 listeners=("plain",), **options)
        node.build = build or node.build
        if history:
            shutil.copytree(history, node.history_dir)
        node.start()
        if ready:
            wait_healthy(node)
        return node

    def nodes(self, count, url, settings=None):
        return [self.node(url, settings) for _ in range(count)]


@contextlib.contextmanager
def make_cluster(folder, make_broker):
    with contextlib.ExitStack() as cleanup:
        yield Cluster(folder, make_broker, cleanup)


def wait_reconnected(node, times=1):
    wait_until(lambda: node.stats()["redis"]["reconnects"] >= times, "a reconnection to Redis")
    wait_healthy(node)
