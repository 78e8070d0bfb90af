"""Text that real clients must receive unchanged."""

from .programs import REPO

# It has empty lines, indented lines and lines with colons.
TEXT_FILE = REPO / "docs/development.md"
TEXT_LINES = TEXT_FILE.read_text().splitlines()
TOKENS = [piece for number in range(125) for piece in (f" w{number}", "\n", "", "é🙂\n\n")]


def publish_text_file(broker):
    with TEXT_FILE.open() as text:
        result = broker.ssectl("publish", "news", "--lines", stdin=text)
    assert result.returncode == 0, result.stderr
