"""What the end-to-end tests share: real brokers, and clients that share no code with them."""

from .clients.admin import Admin, AdminError
from .servers.broker import Broker
from .clients.browser import Browser
from .servers.certificates import Authority, default_authority
from .clients.client import PROTOCOLS, Endpoint, Subscriber, events_path
from .clients.http1 import Http1Connection
from .clients.http2 import Http2Connection
from .network import NetworkNamespace, abort, reserve_port
from .processes import assert_idle, cpu_seconds, descriptor_count, memory_bytes, process_alive
from .programs import REPO, LineReader, build_dir, find_program, node_command, spawn
from .clients.sse import Event, Parser
from .features.traffic import block_streams, end_reasons, numbered, publish_numbered, publishing
from .waiting import DEADLINE, holds_for, wait_until

__all__ = [
    "Admin", "AdminError", "Authority", "Broker", "Browser", "DEADLINE", "Endpoint", "Event",
    "Http1Connection", "Http2Connection", "LineReader", "NetworkNamespace", "PROTOCOLS", "Parser",
    "REPO", "Subscriber", "abort", "assert_idle", "block_streams", "build_dir", "cpu_seconds",
    "default_authority", "descriptor_count", "end_reasons", "events_path", "find_program",
    "holds_for", "memory_bytes", "node_command", "numbered", "process_alive", "publish_numbered",
    "publishing", "reserve_port", "spawn", "wait_until",
]
