"""`iclbounds demo`."""

import argparse
import os
from importlib import resources

from iclbounds.cli import _common
from iclbounds.files.paths import read_path
from iclbounds.paths.audit import ESTIMATE_NOTE, Audit, audit, describe_audits
from iclbounds.paths.samples import PathSamples

SUMMARY = "audit three paths recorded from a real model; needs no torch and no network"

_ASSUMED_COVERAGE = 0.25
_FIGURE = "iclbounds-demo.png"
# scripts/record_demo.sh records these.
_PATHS = {
    "eq11": "Eq. 11: ambiguous demonstrations",
    "eq12": "Eq. 12: identifying demonstrations",
    "new_query": "Same demonstrations, query respelt",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    _common.add_coverage_option(parser, str(_ASSUMED_COVERAGE))
    _common.add_plot_option(parser, f" (default: {_FIGURE}, or none with --json)")


def _recorded(name: str) -> PathSamples:
    with resources.as_file(resources.files("iclbounds.cli") / "recorded" / f"{name}.json") as file:
        return read_path(file)


def _describe(title: str, result: Audit) -> str:
    lines = [f"== {title} =="]
    for end in ("anchor", "test"):
        prompt = result.samples.metadata[end]
        pairs = [*prompt["demos"], (prompt["query"], f"[{prompt['answer']}]")]
        lines.append(f"{end + ':':8}" + ", ".join(f"{x} -> {y}" for x, y in pairs))
    return "\n".join([*lines, describe_audits([result])])


def run(arguments: argparse.Namespace) -> int:
    """Audit the recorded paths, and draw them."""
    figure = arguments.plot
    if figure is None and not arguments.json and os.access(".", os.W_OK):
        figure = _FIGURE
    _common.check_plot(figure)
    coverage = _ASSUMED_COVERAGE if arguments.coverage is None else arguments.coverage
    audits = {name: audit(_recorded(name), coverage=coverage) for name in _PATHS}
    if arguments.json:
        _common.print_json({"paths": audits})
    else:
        print("Theorem 2.3 on recorded paths")
        print(_common.describe_source(audits["eq11"].samples), end="")
        print(f"Coverage cannot be measured. {coverage:g} is assumed here; try --coverage.\n")
        for name, title in _PATHS.items():
            print(_describe(title, audits[name]), end="\n\n")
        print(ESTIMATE_NOTE, flush=True)
    _common.save_audit_plot({_PATHS[name]: result for name, result in audits.items()}, figure)
    return 0
