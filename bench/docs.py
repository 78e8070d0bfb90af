"""Writes the result tables between the markers of the performance page, and redraws its chart."""

from pathlib import Path

from bench import chart, tables
from bench.results import Results

# Both are relative to docs/.
PAGE = "reference/performance.md"
CHART = "images/benchmark.svg"


def replace_between_markers(page: str, name: str, content: str) -> str:
    opening, closing = f"<!-- bench:{name} -->\n", f"<!-- /bench:{name} -->"
    before, _, rest = page.partition(opening)
    _, found, after = rest.partition(closing)
    if not found:
        raise SystemExit(f"{PAGE} lacks the lines {opening.strip()} and {closing}")
    return f"{before}{opening}\n{content}\n{closing}{after}"


def write(results: Results, folder: Path) -> None:
    """`folder` is docs/. A table that has no results at all is left unchanged."""
    sections = tables.render(results, {scenario for scenario, _ in results.series}, targets=False)
    if not sections:
        raise SystemExit(f"no results in {results.folder}; run `make bench` first")
    if drawing := chart.draw(results):
        (folder / CHART).parent.mkdir(exist_ok=True)
        (folder / CHART).write_text(drawing, encoding="utf-8")
        image = f"![The comparison with Nchan as a bar chart](../{CHART})"
        sections["comparison"] = f"{image}\n\n{sections['comparison']}"
    path = folder / PAGE
    page = path.read_text(encoding="utf-8")
    for name, content in sections.items():
        page = replace_between_markers(page, name, content)
    path.write_text(page, encoding="utf-8")
    print(f"wrote {', '.join(sections)} in {path}")
