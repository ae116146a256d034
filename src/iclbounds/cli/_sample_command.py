"""`iclbounds sample`."""

import argparse
from collections.abc import Sequence

from iclbounds.cli import _common, _model_options
from iclbounds.core import checks
from iclbounds.core.errors import InputError
from iclbounds.core.prompt import Prompt
from iclbounds.files.atomic import as_path, check_writable
from iclbounds.files.path_files import check_path_name, path_document, write_path
from iclbounds.files.prompts import read_prompt
from iclbounds.files.versioned import as_json
from iclbounds.paths.audit import describe_audits, standing_note
from iclbounds.paths.sampling import planned_points

NAME = "sample"
SUMMARY = "measure a model's loss along the path from an anchor prompt to a test prompt"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    add = parser.add_argument
    for name in ("anchor", "test"):
        add(
            f"--{name}",
            required=True,
            nargs="+",
            metavar="PAIR",
            help=f"the {name} prompt: 'INPUT -> OUTPUT' pairs, of which the last is the query "
            "and its answer; or one JSON file",
        )
    add("-o", "--output", required=True, metavar="FILE", help="where to save the samples (.json)")
    add("--points", type=int, metavar="N", help="use N evenly spaced points (default: adaptive)")
    add(
        "--max-points",
        type=int,
        default=33,
        metavar="N",
        help="the most points that adaptive sampling may use (default: 33)",
    )
    add(
        "--loss",
        choices=("total_variation", "nll", "reference"),
        help="the loss to measure (default: total_variation)",
    )
    add("--reference", metavar="NAME", help="use the distance to this model as the loss")
    add(
        "--scheme",
        choices=("aligned", "zero_padding"),
        default="aligned",
        help="how the path interpolates between the prompts (default: aligned)",
    )
    add("--certify", action="store_true", help="also prove a bound on the slope; takes minutes")
    add(
        "--rtol",
        type=float,
        metavar="R",
        help="relative tolerance of the certified slope (default: 0.01)",
    )
    add(
        "--timeout",
        type=float,
        metavar="SECONDS",
        help="time limit of the certificate (default: 600)",
    )
    _common.add_coverage_option(parser, "a table of several coverages")
    _common.add_plot_option(parser)
    _common.add_overwrite_option(parser)
    _model_options.add_options(parser, servers=False)


def _prompt(option: str, items: Sequence[str]) -> Prompt:
    if len(items) == 1 and "->" not in items[0]:
        return read_prompt(items[0])
    pairs = [[side.strip() for side in item.split("->")] for item in items]
    for item, pair in zip(items, pairs, strict=True):
        if len(pair) != 2 or not all(pair):
            raise InputError(
                f"each item of {option} must read 'INPUT -> OUTPUT', got {item!r}; "
                "for text that holds an arrow, give a JSON file"
            )
    return Prompt(pairs[:-1], *pairs[-1])


def run(arguments: argparse.Namespace) -> int:
    """Measure the path, save it, and audit it."""
    anchor, test = _prompt("--anchor", arguments.anchor), _prompt("--test", arguments.test)
    loss = arguments.loss or ("reference" if arguments.reference else "total_variation")
    if (loss == "reference") != bool(arguments.reference):
        raise InputError(
            "--reference NAME and --loss reference go together: the reference loss needs a "
            "reference model, and no other loss uses one"
        )
    planned_points(arguments.points, arguments.max_points)
    search = {name: getattr(arguments, name) for name in ("rtol", "timeout")}
    search = {name: value for name, value in search.items() if value is not None}
    if search and not arguments.certify:
        raise InputError(f"--{min(search)} can be used only with --certify")
    if arguments.coverage is not None:
        checks.real("coverage", arguments.coverage, checks.SHARE)
    for items in (arguments.anchor, arguments.test):
        prompt_file = None if "->" in items[0] else items[0]
        _common.refuse_same_file(prompt=prompt_file, output=arguments.output, plot=arguments.plot)
    check_path_name(arguments.output)
    check_writable(arguments.output)
    _common.check_plot(arguments.plot)
    _common.refuse_to_replace(arguments, arguments.output, arguments.plot)

    from iclbounds.adapters import LanguageModel

    options = _model_options.local_options(arguments)
    lm = LanguageModel.load(arguments.model, **options)
    options.pop("revision", None)  # it names a commit of the first model
    reference = LanguageModel.load(arguments.reference, **options) if arguments.reference else None
    samples = lm.path(
        anchor,
        test,
        points=arguments.points,
        max_points=arguments.max_points,
        loss=loss,
        reference=reference,
        scheme=arguments.scheme,
        certify=arguments.certify,
        progress=True,
        **search,
    )
    output = as_path(arguments.output)
    if not output.exists():  # it replaces nothing, so it need not wait for the figure
        write_path(samples, output)
    audits = _common.audits_at(samples, arguments.coverage)
    figure = _common.plot_file("plot_audit", audits, arguments.plot)
    with _common.saving({output: as_json(path_document(samples))} | figure):
        if arguments.json:
            _common.print_json(samples)
        else:
            tables = describe_audits(list(audits.values()))
            print(f"{_common.describe_source(samples)}{tables}\n\n{standing_note(audits.values())}")
    _common.notify(f"Samples saved to {arguments.output}")
    if figure:
        _common.notify(f"Figure saved to {arguments.plot}")
    return 0
