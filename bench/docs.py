"""Writes results into docs/performance.md, between its markers, and the chart beside it."""

from pathlib import Path

from bench import chart, tables
from bench.results import Results

CHART = "images/benchmark.svg"


def replace_between_markers(page: str, name: str, content: str) -> str:
    opening, closing = f"<!-- bench:{name} -->\n", f"<!-- /bench:{name} -->"
    before, _, rest = page.partition(opening)
    _, found, after = rest.partition(closing)
    if not found:
        raise SystemExit(f"performance.md lacks the lines {opening.strip()} and {closing}")
    return f"{before}{opening}\n{content}\n{closing}{after}"


def write(results: Results, folder: Path) -> None:
    """A table with no results at all is left as it is."""
    sections = tables.render(results, {scenario for scenario, _ in results.series})
    if not sections:
        raise SystemExit(f"no results in {results.folder}; run `make bench` first")
    if drawing := chart.draw(results):
        (folder / CHART).parent.mkdir(exist_ok=True)
        (folder / CHART).write_text(drawing, encoding="utf-8")
        sections["comparison"] = f"![The table below as bars]({CHART})\n\n{sections['comparison']}"
    path = folder / "performance.md"
    page = path.read_text(encoding="utf-8")
    for name, content in sections.items():
        page = replace_between_markers(page, name, content)
    path.write_text(page, encoding="utf-8")
    print(f"wrote {', '.join(sections)} in {path}")
