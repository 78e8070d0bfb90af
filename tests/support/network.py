"""Ports, TCP resets, and network namespaces in which packets can be dropped."""

import os
import socket
import struct
import subprocess
import sys

import pytest

from .programs import find_program

_reservations = []


def reserve_port(host="127.0.0.1"):
    """A port that stays reserved until the tests end, even while its server is down.

    The reservation is a socket that is bound and never listens. The kernel then never assigns the
    port, but a server that sets SO_REUSEADDR may bind it by number.
    """
    holder = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind((host, 0))
    _reservations.append(holder)
    return holder.getsockname()[1]


def abort(sock):
    """Closes with RST instead of FIN."""
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    sock.close()


# Keeps the namespace alive until its input ends, and hands out sockets that were made inside.
_HOLDER_SCRIPT = """
import socket
channel = socket.socket(fileno=0)
channel.send(b"+")
while family_and_kind := channel.recv(2):
    with socket.socket(*family_and_kind) as made:
        socket.send_fds(channel, [b"+"], [made.fileno()])
"""


class NetworkNamespace:
    """A network with only a loopback interface. An ordinary user gets it in a user namespace."""

    def __init__(self):
        as_root = os.geteuid() == 0
        unshare = ["unshare", "--net"] + ([] if as_root else ["--map-root-user"])
        self._channel, theirs = socket.socketpair()
        with theirs:
            self._holder = subprocess.Popen([*unshare, sys.executable, "-Sc", _HOLDER_SCRIPT],
                                            stdin=theirs, stderr=subprocess.PIPE, text=True)
        if not self._channel.recv(1):
            pytest.skip(f"cannot make a network namespace: {self._holder.communicate()[1].strip()}")
        # Put this before a command to run it inside.
        self.prefix = ["nsenter", f"--target={self._holder.pid}", "--net"]
        self.prefix += [] if as_root else ["--user", "--preserve-credentials"]
        self.run("ip", "link", "set", "lo", "up")

    def run(self, program, *arguments, stdin=None):
        return subprocess.run([*self.prefix, find_program(program), *arguments], input=stdin,
                              check=True, text=True, stdout=subprocess.PIPE).stdout

    def socket(self, family, kind=socket.SOCK_STREAM):
        self._channel.send(bytes([family, kind]))
        return socket.socket(fileno=socket.recv_fds(self._channel, 1, 1)[1][0])

    def drop_packets(self, port):
        """Silently drops all that is sent to or from a TCP port, as a pulled cable would."""
        self.run("nft", "-f", "-", stdin=f"""
            table inet cable {{
                chain input {{
                    type filter hook input priority 0
                    tcp sport {port} drop
                    tcp dport {port} drop
                }}
            }}
        """)

    def restore_packets(self):
        self.run("nft", "delete", "table", "inet", "cable")

    def close(self):
        self._channel.close()
        self._holder.communicate()
