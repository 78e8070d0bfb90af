"""Turns the JavaScript files that a guide prints into an application that can be run."""

import re
import subprocess

from ..programs import REPO

NODE_TESTS = REPO / "tests/node"


def guide_files(page):
    """The code blocks whose first line is a comment, by the text of that comment."""
    guide = (REPO / "docs/guides" / page).read_text()
    return dict(re.findall(r"^```jsx?\n// ([^\n]*)\n(.*?)^```$", guide, re.S | re.M))


def write_application(parent, files):
    """Returns a new folder whose files can import the packed client and the tests' packages."""
    folder = parent / "application"
    folder.mkdir()
    (parent / "node_modules").symlink_to(NODE_TESTS / "node_modules")
    (folder / "node_modules").symlink_to(NODE_TESTS / "client/node_modules")
    for name, code in {"package.json": '{"type": "module"}', **files}.items():
        (folder / name).write_text(code)
    return folder


def esbuild(folder, *arguments):
    """Runs the bundler, and returns what it prints."""
    return subprocess.run([NODE_TESTS / "node_modules/.bin/esbuild", *arguments], cwd=folder,
                          stdout=subprocess.PIPE, text=True, check=True).stdout
