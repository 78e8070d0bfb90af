"""Draws the comparison as SVG: one bar per row, starting at 1× on a logarithmic scale."""

import math
from html import escape

from bench.results import Results
from bench.rows import COMPARISON
from bench.servers import BROKER, NCHAN
from bench.tables import number, quantity, ratio

WIDTH, TOP, ROW_HEIGHT = 900, 84, 24
PLOT_LEFT, PLOT_RIGHT = 320, 640
OURS_RIGHT, THEIRS_RIGHT = 790, 884

STYLE = """
text { font: 13px system-ui, sans-serif; fill: #1f2328 }
.paper { fill: #fff } .title { font-size: 16px; font-weight: 600 } .faint { fill: #59636e }
.grid { stroke: #d1d9e0 } .parity { stroke: #59636e }
.ahead { fill: #2f81c7 } .behind { fill: #d1600f }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 } .paper { fill: #0d1117 } .faint { fill: #9198a1 } .grid { stroke: #30363d }
}
"""


def label(x: float, y: float, text: str, anchor: str = "start", style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y}" text-anchor="{anchor}" class="{style}">{escape(text)}</text>'


def draw(results: Results) -> str | None:
    """Returns None if nothing has been measured on both servers."""
    bars = []
    for row in COMPARISON:
        ours, theirs = (results.figure(row.scenario, each, row.metric) for each in (BROKER, NCHAN))
        factor = ratio(theirs, ours)
        if ours and theirs and factor and factor > 0:
            bars.append((row, ours.median, theirs.median, factor))
    if not bars:
        return None

    powers = [math.log10(factor) for *_, factor in bars]
    lowest, highest = min(0, *powers), max(1, *powers)
    bottom = TOP + ROW_HEIGHT * len(bars)

    def x_of(power: float) -> float:
        return PLOT_LEFT + (PLOT_RIGHT - PLOT_LEFT) * (power - lowest) / (highest - lowest)

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 16}" role="img">',
        f"<style>{STYLE}</style>",
        '<rect class="paper" width="100%" height="100%"/>',
        label(16, 28, f"{NCHAN}'s cost divided by {BROKER}'s", style="title"),
        label(16, 48, f"Medians, on a logarithmic scale. Left of 1×, {NCHAN} wins.", style="faint"),
        label(OURS_RIGHT, TOP - 8, BROKER, "end", "faint"),
        label(THEIRS_RIGHT, TOP - 8, NCHAN, "end", "faint"),
    ]
    for power in range(math.ceil(lowest), math.floor(highest) + 1):
        x, style = x_of(power), "grid" if power else "parity"
        parts.append(f'<path class="{style}" d="M{x:.1f} {TOP}V{bottom}"/>')
        parts.append(label(x, TOP - 8, f"{number(10.0**power)}×", "middle", "faint"))
    for index, (row, our_median, their_median, factor) in enumerate(bars):
        y = TOP + ROW_HEIGHT * index + 16
        left, right = sorted((x_of(0), x_of(math.log10(factor))))
        parts += [
            label(16, y, row.title),
            f'<rect class="{"ahead" if factor >= 1 else "behind"}" x="{left:.1f}" y="{y - 12}"'
            f' width="{right - left:.1f}" height="15"/>',
            label(right + 6, y, f"{number(factor)}×"),
            label(OURS_RIGHT, y, quantity(our_median, row.metric), "end"),
            label(THEIRS_RIGHT, y, quantity(their_median, row.metric), "end"),
        ]
    return "\n".join([*parts, "</svg>\n"])
