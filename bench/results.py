"""Measurements on disk: a JSON file for each scenario and server, so that partial runs merge."""

import json
import os
import platform
import re
import statistics
import subprocess
from dataclasses import asdict, dataclass, field
from pathlib import Path

from bench import REPO, Metrics
from bench.servers import BUN_PROGRAM

PACKAGES = {"nginx": "nginx", "Nchan": "libnginx-mod-nchan", "Redis": "redis-server"}


@dataclass(frozen=True)
class Figure:
    median: float
    lowest: float
    highest: float


@dataclass
class Series:
    """The runs of one scenario against one server."""

    scenario: str
    server: str
    machine: str
    commit: str
    runs: list[Metrics] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)


class Results:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        saved = (Series(**json.loads(path.read_text())) for path in sorted(folder.glob("*.json")))
        self.series = {(series.scenario, series.server): series for series in saved}

    def save(self, series: Series) -> None:
        self.series[series.scenario, series.server] = series
        self.folder.mkdir(parents=True, exist_ok=True)
        path = self.folder / f"{series.scenario}.{series.server}.json"
        path.write_text(json.dumps(asdict(series), indent=1) + "\n")

    def figure(self, scenario: str, server: str, metric: str) -> Figure | None:
        series = self.series.get((scenario, server))
        values = [run[metric] for run in series.runs if metric in run] if series else []
        return Figure(statistics.median(values), min(values), max(values)) if values else None


def output_of(*command: str) -> str:
    try:
        return subprocess.run(command, cwd=REPO, capture_output=True, text=True).stdout.strip()
    except FileNotFoundError:
        return ""


def describe_commit() -> str:
    return output_of("git", "describe", "--always", "--dirty") or "unknown"


def describe_machine() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    kernel = platform.release().partition("-")[0]
    parts = [f"{model[1] if model else platform.machine()}, {os.cpu_count()} cores, Linux {kernel}"]
    for name, package in PACKAGES.items():
        if version := output_of("dpkg-query", "-Wf", "${source:Upstream-Version}", package):
            parts.append(f"{name} {version.partition('+')[0]}")
    if version := output_of(str(BUN_PROGRAM), "--version"):
        parts.append(f"Bun {version}")
    return ", ".join(parts)
