"""Runs benchmark scenarios, and reports what they measured."""

import argparse
import os
import resource
import signal
import subprocess
import sys
import time
from fnmatch import fnmatchcase

from bench import OUTPUT, REPO, RunFailed, docs, tables
from bench.processes import LOAD_CORE, SERVER_CORE
from bench.results import Results, Series, describe_commit, describe_machine
from bench.scenarios import broker, compared, durable, mercure, replay
from bench.scenarios import scale, tenants, topics, upgrade
from bench.servers import BROKER, BUN, NCHAN
from bench.trial import PROFILERS, Scenario, Trial

SUITES = {
    "standard": (
        compared.SCENARIOS
        + broker.SCENARIOS
        + replay.SCENARIOS
        + topics.SCENARIOS
        + tenants.SCENARIOS
        + mercure.SCENARIOS
        + upgrade.SCENARIOS
        + durable.SCENARIOS
    ),
    "scale": scale.SCENARIOS,
}
DESCRIPTORS_NEEDED = 17_000
LONGEST_RUN_SECONDS = 300


def select(patterns: list[str]) -> list[Scenario]:
    chosen: dict[str, Scenario] = {}
    for pattern in patterns:
        matches = SUITES.get(pattern) or [
            each for suite in SUITES.values() for each in suite if fnmatchcase(each.name, pattern)
        ]
        if not matches:
            sys.exit(f"{pattern}: no such scenario or suite; see `python3 -m bench list`")
        chosen |= {scenario.name: scenario for scenario in matches}
    return list(chosen.values())


def raise_timeout(*_: object) -> None:
    raise RunFailed(f"the run took more than {LONGEST_RUN_SECONDS} s")


def prepare_process(quick: bool) -> None:
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard < DESCRIPTORS_NEEDED and not quick:
        sys.exit(f"a process may open {hard} files; raise `ulimit -Hn` to {DESCRIPTORS_NEEDED}")
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    if SERVER_CORE == LOAD_CORE:
        print("warning: only one core is usable, so the server shares it with the load")
    os.sched_setaffinity(0, {LOAD_CORE})
    for ending in signal.SIGTERM, signal.SIGHUP:  # unwind as for Ctrl-C, so that servers are ended
        signal.signal(ending, signal.default_int_handler)
    signal.signal(signal.SIGALRM, raise_timeout)
    OUTPUT.mkdir(parents=True, exist_ok=True)


def run_once(scenario: Scenario, series: Series, options: argparse.Namespace) -> bool:
    print(f"{scenario.name:20} {series.server:10} ", end="", flush=True)
    started = time.monotonic()
    signal.alarm(LONGEST_RUN_SECONDS)
    try:
        with Trial(scenario.name, series.server, options.quick, options.profile) as trial:
            metrics = scenario.run(trial)
    except (RunFailed, OSError, subprocess.SubprocessError) as failure:
        series.failures.append(str(failure))
        print(f"DOES NOT COUNT: {failure}", flush=True)
        return False
    finally:
        signal.alarm(0)
    series.runs.append(metrics)
    figures = " ".join(f"{name}={tables.number(value)}" for name, value in metrics.items())
    print(f"{time.monotonic() - started:5.1f} s  {figures}", flush=True)
    return True


def run(options: argparse.Namespace) -> int:
    """Runs in rounds, so that a slow period of the machine affects every scenario and server."""
    scenarios = select(options.scenarios)
    prepare_process(options.quick)
    results = Results(OUTPUT / ("rough" if options.quick or options.profile else "results"))
    machine, commit = describe_machine(), describe_commit()
    begun = dict(results.series) if options.append else {}
    all_counted = True
    for turn in range(options.runs or (1 if options.quick or options.profile else 3)):
        for scenario in scenarios:
            if scenario.once and turn > 0:
                continue
            for server in scenario.servers[:: -1 if turn % 2 else 1]:
                if options.only not in (None, server):
                    continue
                key = scenario.name, server
                series = begun.setdefault(key, Series(*key, machine, commit))
                all_counted &= run_once(scenario, series, options)
                results.save(series)
    print("", *tables.render(results, {each.name for each in scenarios}).values(), sep="\n")
    if options.quick or options.profile:
        print("A quick or profiled run: these figures say nothing about the targets.")
    return 0 if all_counted else 1


def show(_: argparse.Namespace) -> int:
    results = Results(OUTPUT / "results")
    rendered = tables.render(results, {scenario for scenario, _ in results.series})
    print("\n".join(rendered.values()) or "no results yet; run `make bench`")
    return 0


def write_docs(_: argparse.Namespace) -> int:
    docs.write(Results(OUTPUT / "results"), REPO / "docs")
    return 0


def list_scenarios(_: argparse.Namespace) -> int:
    for name, suite in SUITES.items():
        print(f"{name}:", *(scenario.name for scenario in suite), sep="\n  ")
    return 0


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python3 -m bench", description=__doc__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, action, purpose in (
        ("list", list_scenarios, "name the suites and their scenarios"),
        ("show", show, "print the saved results"),
        ("docs", write_docs, "write the saved results into docs/reference/performance.md"),
    ):
        commands.add_parser(name, help=purpose).set_defaults(action=action)

    runner = commands.add_parser("run", help="measure; replaces these scenarios' saved results")
    runner.set_defaults(action=run)
    add = runner.add_argument
    add("scenarios", nargs="+", metavar="SCENARIO", help="a name, a pattern or a suite")
    add("--runs", type=int, help="rounds: 3, or 1 with --quick or --profile")
    add("--only", choices=(BROKER, NCHAN, BUN), help="run one server; other results are kept")
    add("--append", action="store_true", help="add to the saved runs")
    add("--quick", action="store_true", help="a twentieth of the size; kept apart from the results")
    add("--profile", choices=PROFILERS, help="write build/bench/SCENARIO.SERVER.TOOL; kept apart")
    return parser.parse_args()


if __name__ == "__main__":
    arguments = parse_options()
    try:
        sys.exit(arguments.action(arguments))
    except KeyboardInterrupt:
        sys.exit(130)
