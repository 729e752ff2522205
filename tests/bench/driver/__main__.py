"""Measures culvert beside HAProxy, nginx and Netty. tests/bench/README.md has the method."""

import argparse
import os
import signal
import sys
import time
from fnmatch import fnmatchcase
from pathlib import Path

import chart
import environment
import page
import report
from model import DIRECT, HOME, Entry, Options, Placement, Row
from results import Results
from rows import PUBLISHED, ROWS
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
    add("--rounds", type=positive, default=5, help="runs of each contender (default: 5)")
    add("--seconds", type=positive, default=0.5, help="a run's length (default: 0.5)")
    placements = [placement.name.lower() for placement in Placement]
    add("--placement", choices=placements, help="where the load runs (default: as each row says)")
    add("--core", type=int, help="the proxy's core (default: the last)")
    add("--build", type=Path, default=Path(), help="the build tree (default: here)")
    add("--culvertd", type=Path, help="the daemon to measure (default: the build tree's)")
    add("--perf", action="store_true", help="perf record each proxy into tests/bench/out/")
    add("--results", type=Path, help="the raw results (default: in tests/bench/out/)")
    add("--publish", action="store_true", help="measure the README's rows, or ROWs, and rewrite it")
    add("--saved", action="store_true", help="measure nothing, and use the saved results")
    return parser


def make_options(arguments: argparse.Namespace) -> Options:
    cores = sorted(os.sched_getaffinity(0))
    core = cores[-1] if arguments.core is None else arguments.core
    if core not in cores:
        sys.exit(f"bench: core {core} is not one of {cores}")
    build = arguments.build.resolve()
    return Options(
        programs=build / "tests" / "bench",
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
    """A direct connection always runs, since a hop's cost is reckoned from it."""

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
        (row, entries + [e for e in row.entries if e.contender == DIRECT and e not in entries])
        for row in ROWS
        if matches(row.name, row_patterns)
        if (entries := [e for e in row.entries if matches(e.contender, contender_patterns)])
    ]


def check_needs(programs: set[str], options: Options) -> None:
    if packages := environment.missing_packages(programs, options.perf):
        sys.exit(
            f"bench: some packages are missing; run: sudo apt-get install {' '.join(packages)}"
        )
    built = [options.programs / f"bench-{name}" for name in ("client", "server", "certificates")]
    for program in built + [options.culvertd] * ("culvert" in programs):
        if not program.is_file():
            sys.exit(f"bench: {program} is missing; make bench builds it")


def measure(
    chosen: list[tuple[Row, list[Entry]]], options: Options, results: Results, path: Path
) -> None:
    programs = {entry.program for _, entries in chosen for entry in entries}
    programs |= {entries[0].workload.application for _, entries in chosen}
    check_needs(programs, options)
    options.out.mkdir(exist_ok=True)
    results.environment.update(environment.describe(programs, options))
    prepare_driver(options)
    began = time.monotonic()
    for row, entries in chosen:
        row_began = time.monotonic()
        results.rows[row.name] = run_row(row, entries, options)
        results.save(path)
        print(report.detail(row, results))
        print(f"- took {time.monotonic() - row_began:.0f} s\n", flush=True)
    details = path.with_suffix(".md")
    details.write_text(report.document(results))
    print(f"Measured for {time.monotonic() - began:.0f} s; see {details} and {path}")


def publish(results: Results) -> None:
    if lacking := [row.name for row in PUBLISHED if not results.is_whole(row.name)]:
        sys.exit(f"bench: nothing is published until these rows run whole: {' '.join(lacking)}")
    readme = HOME / "README.md"
    text = readme.read_text()
    before, after = text[: text.index(BEGIN_MARK)], text[text.index(END_MARK) :]
    readme.write_text(f"{before}{BEGIN_MARK}\n\n{page.summary(results)}\n\n{after}")
    (HOME / "chart.svg").write_text(chart.draw(results))
    print(f"Wrote {readme} and chart.svg")


def main() -> int:
    arguments = make_parser().parse_intermixed_args()
    if arguments.list:
        print("\n".join(f"{row.name:24} {row.title}" for row in ROWS))
        return 0
    if arguments.publish and arguments.only != "*":
        sys.exit("bench: published rows need every contender, so leave out --only")
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    options = make_options(arguments)

    # Other runs must not replace the figures behind the page.
    name = "published.json" if arguments.publish else "results.json"
    path: Path = arguments.results or options.out / name
    builds_on_saved = arguments.saved or (arguments.publish and arguments.rows)
    if builds_on_saved and not path.is_file():
        sys.exit(f"bench: there is no {path}; make a whole run first")
    results = Results.load(path) if builds_on_saved else Results()

    patterns = arguments.rows or [row.name for row in (PUBLISHED if arguments.publish else ROWS)]
    if not arguments.saved:
        measure(select(patterns, arguments.only.split(",")), options, results, path)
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
