"""The benchmark's driver: `python3 -m bench --help`.

docs/reference/benchmarks.md gives the method.
"""

from pathlib import Path

REPO = Path(__file__).resolve().parent.parent
BUILD = REPO / "build"
OUTPUT = BUILD / "bench"

# Maps a metric's name to its value. A name ends in its unit, unless it is a plain count or a ratio.
Metrics = dict[str, float]


class RunFailed(Exception):
    """The run is invalid, and its figures are discarded. The message says why."""
