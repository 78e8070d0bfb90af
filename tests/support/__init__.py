"""What the end-to-end tests share: real brokers, and clients that owe nothing to their code."""

from .admin import Admin, AdminError
from .broker import Broker
from .browser import Browser
from .certificates import Authority, default_authority
from .client import PROTOCOLS, Endpoint, Subscriber, events_path
from .http1 import Http1Connection
from .http2 import Http2Connection
from .network import NetworkNamespace, abort, reserve_port
from .processes import cpu_seconds, descriptor_count, memory_bytes, process_alive
from .programs import REPO, LineReader, build_dir, find_program, node_command, spawn
from .sse import Event, Parser
from .waiting import DEADLINE, holds_for, wait_until

__all__ = [
    "DEADLINE", "PROTOCOLS", "REPO", "Admin", "AdminError", "Authority", "Broker", "Browser",
    "Endpoint", "Event", "Http1Connection", "Http2Connection", "LineReader", "NetworkNamespace",
    "Parser", "Subscriber", "abort", "build_dir", "cpu_seconds", "default_authority",
    "descriptor_count", "events_path", "find_program", "holds_for", "memory_bytes", "node_command",
    "process_alive", "reserve_port", "spawn", "wait_until",
]
