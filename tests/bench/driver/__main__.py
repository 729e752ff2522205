"""Measures culvert beside HAProxy, nginx and Netty. tests/bench/README.md has the method."""

import argparse
import contextlib
import os
import signal
import sys
import time
from fnmatch import fnmatchcase
from pathlib import Path

import chart
import environment
import report
from model import HOME, Entry, Options, Placement, Row
from results import Results
from rig import Stations
from rows import ROWS
from runner import prepare_driver, run_row

BEGIN_MARK, END_MARK = "<!-- results -->", "<!-- end of results -->"


def positive(text: str) -> float:
    if not 0 < float(text) < 3600:
        raise ValueError(text)
    return float(text)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW", help="names or patterns, such as 'rtt-*' (default: all)")
    add("--list", action="store_true", help="list the rows")
    add("--only", default="*", metavar="A,B", help="contenders, such as 'culvert,haproxy*'")
    add("--rounds", type=positive, default=7, help="runs of each contender (default: 7)")
    add("--seconds", type=positive, default=0.125, help="a run's length (default: 0.125)")
    placements = [placement.name.lower() for placement in Placement]
    add("--placement", choices=placements, help="where the load runs (default: as each row says)")
    add("--core", type=int, help="the proxy's core (default: the last)")
    add("--build", type=Path, default=Path(), help="the build tree (default: here)")
    add("--culvertd", type=Path, help="the daemon to measure (default: the build tree's)")
    add("--perf", action="store_true", help="perf record each proxy into tests/bench/out/")
    add("--results", type=Path, help="the raw results (default: in tests/bench/out/)")
    add("--update", action="store_true", help="keep the saved results, and replace only ROWs")
    add("--publish", action="store_true", help="rewrite the README's tables and the chart")
    return parser


def make_options(arguments: argparse.Namespace) -> Options:
    cores = sorted(os.sched_getaffinity(0))
    core = cores[-1] if arguments.core is None else arguments.core
    if core not in cores:
        sys.exit(f"bench: core {core} is not one of {cores}")
    build = arguments.build.resolve()
    return Options(
        build=build,
        out=build / "tests" / "bench" / "out",
        culvertd=(arguments.culvertd or build / "src" / "culvertd").resolve(),
        rounds=round(arguments.rounds),
        seconds=arguments.seconds,
        core=core,
        other_core=next((other for other in cores if other != core), None),
        placement=Placement[arguments.placement.upper()] if arguments.placement else None,
        perf=arguments.perf,
    )


def select(row_patterns: list[str], contender_patterns: list[str]) -> list[tuple[Row, list[Entry]]]:
    def matches(name: str, patterns: list[str]) -> bool:
        return any(fnmatchcase(name, pattern) for pattern in patterns)

    for pattern in row_patterns:
        if not any(fnmatchcase(row.name, pattern) for row in ROWS):
            sys.exit(f"bench: no row is called {pattern}; --list shows them")
    contenders = sorted({entry.contender for row in ROWS for entry in row.entries})
    for pattern in contender_patterns:
        if not any(fnmatchcase(name, pattern) for name in contenders):
            sys.exit(f"bench: no contender is called {pattern}; try {', '.join(contenders)}")
    return [
        (row, entries)
        for row in ROWS
        if matches(row.name, row_patterns)
        if (entries := [e for e in row.entries if matches(e.contender, contender_patterns)])
    ]


def check_needs(programs: set[str], options: Options) -> None:
    if packages := environment.missing_packages(programs, options.perf):
        sys.exit(
            f"bench: some packages are missing; run: sudo apt-get install {' '.join(packages)}"
        )
    built = [options.out.parent / "bench-client", options.out.parent / "bench-server"]
    for program in built + [options.culvertd] * ("culvert" in programs):
        if not program.is_file():
            sys.exit(f"bench: {program} is missing; make bench builds it")


def measure(
    chosen: list[tuple[Row, list[Entry]]], options: Options, results: Results, path: Path
) -> None:
    programs = {entry.program for _, entries in chosen for entry in entries}
    check_needs(programs, options)
    options.out.mkdir(exist_ok=True)
    results.environment.update(environment.describe(programs, options))
    prepare_driver(options)
    began = time.monotonic()
    with contextlib.ExitStack() as stack:
        stations = Stations(stack, options)
        for row, entries in chosen:
            results.rows[row.name] = run_row(row, entries, stations)
            results.save(path)
            print(report.detail(row, results), end="\n\n", flush=True)
    print(f"Measured for {time.monotonic() - began:.0f} s; every run is in {path}")


def publish(results: Results) -> None:
    readme = HOME / "README.md"
    text = readme.read_text()
    before, after = text[: text.index(BEGIN_MARK)], text[text.index(END_MARK) :]
    readme.write_text(f"{before}{BEGIN_MARK}\n\n{report.document(results)}\n\n{after}")
    (HOME / "chart.svg").write_text(chart.draw(results))
    print(f"Wrote {readme} and chart.svg")


def results_path(arguments: argparse.Namespace, options: Options) -> Path:
    """A quick look at some rows or contenders must not replace a whole run."""
    partial = arguments.only != "*" or (arguments.rows and not arguments.update)
    if partial and (arguments.publish or arguments.update):
        sys.exit("bench: published rows need every contender; use --update ROW..., without --only")
    path: Path = arguments.results or options.out / ("partial.json" if partial else "results.json")
    if arguments.update and not path.is_file():
        sys.exit(f"bench: there is no {path} to update")
    return path


def main() -> int:
    arguments = make_parser().parse_intermixed_args()
    if arguments.list:
        print("\n".join(f"{row.name:24} {row.title}" for row in ROWS))
        return 0
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    options = make_options(arguments)
    path = results_path(arguments, options)
    results = Results.load(path) if arguments.update else Results()
    patterns = arguments.rows or ([] if arguments.update else ["*"])
    if chosen := select(patterns, arguments.only.split(",")):
        measure(chosen, options, results, path)
    print(report.score(results))
    if arguments.publish:
        publish(results)
    return 1 if any(row.errors for row in results.rows.values()) else 0


if __name__ == "__main__":
    # Unwinding ends the children.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
