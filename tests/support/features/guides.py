"""Finds the code in a guide, and runs it exactly as it is printed."""

import os
import re
import subprocess
import sys

from ..programs import REPO, node_command
from ..waiting import DEADLINE

GUIDES = REPO / "docs/guides"
COMMANDS = {"sh": lambda code: ["sh", "-euc", code], "js": node_command,
            "python": lambda code: [sys.executable, "-c", code]}


def _blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```$", (GUIDES / page).read_text(), re.S | re.M)


def snippets(page):
    """A (language, code) pair for each fenced block that names a language."""
    return [(language, code) for language, code in _blocks(page) if language]


def code_in(page, language):
    """The code of each block in this language. Blocks that name none have the language ""."""
    return [code for name, code in _blocks(page) if name == language]


def environment(**variables):
    return {**os.environ, "no_proxy": "*", **variables}


def run(language, code, cwd=None, **variables):
    return subprocess.run(COMMANDS[language](code), cwd=cwd, capture_output=True, text=True,
                          env=environment(**variables), timeout=DEADLINE)


def run_against(broker, command, **variables):
    """Runs a command in the broker's folder, where it finds the broker and ssectl."""
    env = environment(BROKER=broker.url(), PATH=f"{broker.build}:{os.environ['PATH']}", **variables)
    return subprocess.run(command, cwd=broker.folder, env=env, capture_output=True, text=True,
                          timeout=DEADLINE)
