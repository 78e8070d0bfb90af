"""Every link, anchor and source path in the Markdown pages points at something that exists."""

import re

import pytest

from support import REPO

pytestmark = pytest.mark.plain_only

DOCS = sorted((REPO / "docs").rglob("*.md"))
PAGES = [REPO / "README.md", REPO / "examples/README.md", *DOCS]
SOURCE_FOLDERS = ["admin", "base", "bench", "broker", "debian", "docs", "examples", "man", "mk",
                  "outgoing", "scripts", "share", "shm", "systemd", "tests", "worker"]
# A path from the root of the tree. It may contain the wildcard `*`.
SOURCE_PATH = re.compile(rf"(?<![\w/.$-])(?:{'|'.join(SOURCE_FOLDERS)})/(?:[\w/.*-]*[\w/*])?")


def without_code_blocks(page):
    return re.sub(r"^```.*?^```$", "", page.read_text(), flags=re.S | re.M)


def anchors(page):
    """The anchors that GitHub gives the page's headings."""
    headings = re.findall(r"^#+ (.*)", without_code_blocks(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def relative_links(page):
    """Yields the file and the anchor, which may be empty, of each link within the tree."""
    for target in re.findall(r"\]\(([^)]*)\)", without_code_blocks(page)):
        if "://" not in target:
            path, _, anchor = target.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


def test_every_relative_link_and_anchor_resolves():
    links = [(page, file, anchor) for page in PAGES for file, anchor in relative_links(page)]
    assert any(anchor for _, _, anchor in links)
    assert [f"{page}: {file}#{anchor}" for page, file, anchor in links
            if not file.exists() or anchor and anchor not in anchors(file)] == []


def test_every_source_path_that_a_page_names_exists():
    paths = [(page, path) for page in PAGES for path in SOURCE_PATH.findall(page.read_text())]
    assert paths
    assert [f"{page}: {path}" for page, path in paths if not any(REPO.glob(path))] == []


def test_the_readme_links_to_every_page():
    assert set(DOCS) - {file for file, _ in relative_links(REPO / "README.md")} == set()


def test_every_page_that_a_source_comment_names_exists():
    sources = [file for folder in ("admin", "base", "broker", "outgoing", "shm", "worker")
               for file in (REPO / folder).rglob("*") if file.suffix in (".c", ".h", ".lua")]
    pages = [(file, page) for file in sources
             for page in re.findall(r"docs/[\w/-]+\.md", file.read_text())]
    assert pages
    assert [f"{file}: {page}" for file, page in pages if not (REPO / page).exists()] == []
