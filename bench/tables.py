"""Formats benchmark results as Markdown tables, aligned so that they are readable in a terminal."""

from collections.abc import Collection, Sequence

from bench.results import Figure, Results
from bench.rows import BROKER_ALONE, COMPARISON, SCALE, Row
from bench.servers import BROKER, BUN, NCHAN

UNITS = {"_bytes": " B", "_mb": " MB", "_mib": " MiB", "_us": " µs", "_ms": " ms", "_percent": "%", "_second": "/s"}
TARGET_COLUMNS = ["Target", "Met"]  # the last cells of every row


def number(value: float) -> str:
    """Three significant digits, and never an exponent."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if abs(rounded) >= 100 else f"{round(rounded, 4):g}"


def quantity(value: float, metric: str) -> str:
    return number(value) + next((unit for end, unit in UNITS.items() if metric.endswith(end)), "")


def with_spread(figure: Figure | None, metric: str) -> str:
    if not figure:
        return "no result"
    lowest, highest = number(figure.lowest), number(figure.highest)
    return quantity(figure.median, metric) + (f" ({lowest}–{highest})" if lowest != highest else "")


def ratio(top: Figure | None, bottom: Figure | None) -> float | None:
    return top.median / bottom.median if top and bottom and bottom.median > 0 else None


def target_cells(row: Row, ours: Figure | None, factor: float | None) -> list[str]:
    """The cells that give the row's target and whether it is met."""
    checks: dict[str, bool | None] = {}
    if row.advantage is not None:
        checks[f"{row.advantage:g}× or more"] = None if factor is None else factor >= row.advantage
    if row.within is not None:
        checks[f"{row.within:g}× or less"] = None if factor is None else factor <= row.within
    if row.under is not None:
        limit = quantity(row.under, row.metric)
        checks[f"under {limit}"] = ours.median < row.under if ours else None
    if False in checks.values():
        verdict = "**no**"
    else:
        verdict = "yes" if checks and None not in checks.values() else ""
    return [", ".join(checks), verdict]


def peer_cells(ours: Figure | None, theirs: Figure | None, metric: str) -> list[str]:
    factor = ratio(theirs, ours)
    shown = "" if factor is None else f"{number(factor)}×" + (" **(behind)**" if factor < 1 else "")
    return [with_spread(theirs, metric), shown]


def comparison_cells(results: Results, row: Row) -> list[str]:
    """The targets are set against Nchan. Bun takes part in only some scenarios."""
    servers = BROKER, NCHAN, BUN
    ours, nchan, bun = (results.figure(row.scenario, each, row.metric) for each in servers)
    return [
        row.title,
        with_spread(ours, row.metric),
        *peer_cells(ours, nchan, row.metric),
        *(peer_cells(ours, bun, row.metric) if (row.scenario, BUN) in results.series else ["", ""]),
        *target_cells(row, ours, ratio(nchan, ours)),
    ]


def broker_cells(results: Results, row: Row) -> list[str]:
    ours = results.figure(row.scenario, BROKER, row.metric)
    baseline = results.figure(row.baseline, BROKER, row.metric) if row.baseline else None
    factor = ratio(ours, baseline)
    if row.added and ours and baseline:
        shown = f"{quantity(ours.median - baseline.median, row.metric)} added"
    else:
        shown = "" if factor is None else f"{number(factor)}×"
    return [row.title, with_spread(ours, row.metric), shown, *target_cells(row, ours, factor)]


def markdown(header: Sequence[str], body: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(header, *body)]
    lines = [header, ["-" * width for width in widths], *body]
    return "".join(f"| {' | '.join(map(str.ljust, line, widths))} |\n" for line in lines)


def conditions(results: Results, scenarios: Collection[str]) -> str:
    series = [each for each in results.series.values() if each.scenario in scenarios]
    counts = sorted({len(each.runs) for each in series})
    text = f"Measured on {'; '.join(sorted({each.machine for each in series}))}.\n"
    text += f"Runs for each figure: {' or '.join(map(str, counts))}.\n"
    for each in series:
        if each.failures:
            text += f"Runs of `{each.scenario}` on {each.server} that did not count: "
            text += f"{len(each.failures)}.\n"
    return text


def render(results: Results, scenarios: Collection[str], targets: bool = True) -> dict[str, str]:
    """Returns each table that has a row for these scenarios, keyed by its marker in the docs.

    The target columns tell a developer about a regression. The docs leave them out.
    """
    compared = ["", BROKER, NCHAN, "Advantage", BUN, "Advantage"]
    alone = ["", BROKER, "Compared with baseline"]
    tables = {}
    for name, header, rows, cells in (
        ("comparison", compared, COMPARISON, comparison_cells),
        ("broker", alone, BROKER_ALONE, broker_cells),
        ("scale", alone, SCALE, broker_cells),
    ):
        if shown := [row for row in rows if row.scenario in scenarios]:
            columns = header + TARGET_COLUMNS if targets else header
            table = markdown(columns, [cells(results, row)[: len(columns)] for row in shown])
            tables[name] = f"{table}\n{conditions(results, {row.scenario for row in shown})}"
    return tables
