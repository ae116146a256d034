"""Model against model: stored studies, paired prompt by prompt."""

import functools
import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from iclbounds.confidence.intervals import difference_interval, paired_verdict
from iclbounds.core import checks
from iclbounds.core.checks import Floats
from iclbounds.core.errors import InputError
from iclbounds.core.latex_table import to_latex
from iclbounds.core.printing import confidence, counted, printable, rounded_down, rounded_up
from iclbounds.core.table import format_table
from iclbounds.runs.store import first_change
from iclbounds.studies.measurements.common import at_sizes, main_format, rows_name
from iclbounds.studies.result import Finding, Result, Tables, figure
from iclbounds.studies.rows import Row, by_prompt, grouped, losses_of
from iclbounds.studies.study import Study

_Pair = tuple[str, str]
#: The settings that decide a study's prompts, and how a message calls each.
_DECIDING = {
    "rng": "seeds",
    "queries_digest": "queries",
    "n_rows": "tasks",
    "task_digest": "tasks",
    "correct": "correct instructions",
    "each_once": "settings of each_once",
}
_WHAT_WAS_ASKED = ("query", "answer", "wording", "demos")
_MOST_NAMES_IN_TITLE = 4


@dataclass(frozen=True, kw_only=True, repr=False)
class StudyComparison(Result):
    """The `Result` of `compare_studies`. Print it for a table."""

    _KIND, _MAIN_TABLE = "models", "differences"

    @property
    def title(self) -> str:
        """The heading of its report."""
        names = self.settings["names"]
        if len(names) > _MOST_NAMES_IN_TITLE:
            return f"A comparison of {len(names)} studies"
        return " against ".join(names)

    @property
    def n_demos(self) -> tuple[int, ...]:
        """The numbers of demonstrations that the studies share."""
        return tuple(self.settings["n_demos"])

    @functools.cached_property
    def losses(self) -> dict[str, Floats]:
        """Each study's losses, with a row for each shared prompt and a column for each N."""
        rows = grouped(self.measurements["losses"], "study")
        return {name: by_prompt(rows[name], "n_demos", "loss") for name in self.settings["names"]}

    @property
    def _pairs(self) -> list[_Pair]:
        return list(itertools.combinations(self.settings["names"], 2))

    @functools.cached_property
    def intervals(self) -> dict[_Pair, Floats]:
        """For ("a", "b"): simultaneous intervals for a's mean loss minus b's, one row per N."""
        found = {
            pair: np.array([[row["low"], row["high"]] for row in rows], dtype=float)
            for pair, rows in self._differences().items()
        }
        return found | {(b, a): -ends[:, ::-1] for (a, b), ends in found.items()}

    @functools.cached_property
    def verdicts(self) -> dict[_Pair, list[str]]:
        """For ("a", "b"), at each N: whether a is "better", "worse", or we "cannot tell"."""
        return {pair: [paired_verdict(*e) for e in ends] for pair, ends in self.intervals.items()}

    def _differences(self) -> dict[_Pair, list[Row]]:
        rows = {(r["first"], r["second"], r["n_demos"]): r for r in self.tables["differences"]}
        return {(a, b): [rows[a, b, n] for n in self.n_demos] for a, b in self._pairs}

    def _analyse(self) -> Tables:
        share, rows = self.delta / (len(self._pairs) * len(self.n_demos)), []
        for (a, b), (i, n) in itertools.product(self._pairs, enumerate(self.n_demos)):
            first, second = self.losses[a][:, i], self.losses[b][:, i]
            low, high = difference_interval(first, second, delta=share)
            rows.append(
                {"first": a, "second": b, "n_demos": n}
                | {"first_loss": first.mean(), "second_loss": second.mean()}
                | {"difference": first.mean() - second.mean(), "low": low, "high": high}
                | {"verdict": paired_verdict(low, high)}
            )
        return {"differences": rows}

    def _scope(self) -> str:
        count = counted(len(next(iter(self.losses.values()))), "shared prompt")
        return (
            f"The {self.settings['loss']} is measured on {count} from {self.settings['rows']}. "
            f"All verdicts hold simultaneously with {confidence(self.delta)} confidence."
        )

    def _sentences(self) -> Iterator[str]:
        words = {
            "better": "is better",
            "worse": "is worse",
            "cannot tell": "is not significantly different",
        }
        for a, b in self._pairs:
            clauses = at_sizes(self.n_demos, self.verdicts[a, b], words)
            yield f"Compared with “{b}”, “{a}” {clauses}."
        yield self._scope()

    def _sections(self) -> Iterator[Finding]:
        yield Finding(
            table="differences",
            heading="Which is better?",
            note="The first study's loss minus the second's, on the same prompts, with a lower "
            "and an upper bound on the mean difference.",
            draw=figure("plot_comparison", self),
        )

    def _cells(self) -> list[list[str]]:
        bounds = "lower bound", "upper bound"
        rows = [["first", "second", "N", "first's loss", "second's loss", *bounds, "verdict"]]
        for row in itertools.chain(*self._differences().values()):
            means = [f"{row[name]:.3g}" for name in ("first_loss", "second_loss")]
            ends = rounded_down(row["low"]), rounded_up(row["high"])
            rows.append(
                [row["first"], row["second"], str(row["n_demos"]), *means, *ends, row["verdict"]]
            )
        return rows

    def to_latex(self) -> str:
        r"""Return the table for a paper. It needs ``\usepackage{booktabs}``."""
        return to_latex(self)

    def __repr__(self) -> str:
        return f"{format_table(self._cells(), indent='')}\n{printable(self._scope())}"


def _main_rows(study: Study, table: str) -> dict[tuple[int, int], Row]:
    rows = grouped(study.measurements[table], "format")[main_format(study)]
    return {(row["prompt"], row["n_demos"]): row for row in rows}


def _refuse_other_settings(names: _Pair, first: Study, second: Study) -> None:
    keys = [
        key
        for key in _DECIDING
        if key != "task_digest" or all(key in s.settings for s in (first, second))
    ]
    for key in keys:
        if first.settings.get(key) != second.settings.get(key):
            shown = {"rng": "seed"}.get(key, key)
            values = " and ".join(repr(each.settings.get(shown)) for each in (first, second))
            raise InputError(
                f"{names[0]!r} and {names[1]!r} cannot be compared, since they were run on "
                f"different prompts: they have different {_DECIDING[key]} ({shown} is {values})"
            )
    # Where the demonstrations were not stored, only equal settings show that they are the same.
    if not all("demos" in each.measurements["samples"][0] for each in (first, second)):
        most = [each.settings["n_demos"][-1] for each in (first, second)]
        if most[0] != most[1]:
            raise InputError(
                f"{names[0]!r} and {names[1]!r} cannot be compared, since their prompts may "
                "differ: one study did not store its demonstrations, and their largest N are "
                f"{most[0]} and {most[1]}"
            )


def compare_studies(studies: Mapping[str, Study], *, delta: float = 0.05) -> StudyComparison:
    """Say at each N which of some studies, on the same prompts, has the lower mean loss.

    The main loss curves are paired over the first prompts and the values of N that all studies
    share. If all studies have the same `labels`, the losses among those labels are compared
    instead. Each difference gets an `iclbounds.difference_interval`, which holds however the
    numbers of prompts were chosen, at δ divided by the number of pairs times the number of values
    of N.

    Parameters
    ----------
    studies : dict of Study
        Two or more studies by name, with the same task, seed and correct instruction. Templates may
        differ.
    delta : float, default 0.05
        The probability that any interval misses.

    Returns
    -------
    StudyComparison

    Examples
    --------
    >>> from iclbounds import studies
    >>> from iclbounds.adapters import FunctionModel
    >>> def study(log_q):
    ...     model = FunctionModel(lambda pairs: [log_q] * len(pairs), name="mine")
    ...     return studies.run_study(model, [("go", "went"), ("eat", "ate")])
    >>> studies.compare_studies({"a": study(-0.1), "b": study(-1)}).verdicts["a", "b"]
    ['better', 'better']
    """
    checks.instance("studies", studies, Mapping)
    named = {str(name): study for name, study in studies.items()}
    if len(named) < max(2, len(studies)):
        raise InputError(
            f"studies must hold two or more studies, with different names; got {list(studies)}"
        )
    for name, study in named.items():
        checks.instance(f"studies[{name!r}]", study, Study)
    (name, first), *others = named.items()
    for a, b in itertools.combinations(named, 2):
        _refuse_other_settings((a, b), named[a], named[b])
    labels = first.settings.get("labels")
    has_labels = labels and all(each.settings.get("labels") == labels for _, each in others)
    rows = {
        key: _main_rows(each, "labels" if has_labels else "samples") for key, each in named.items()
    }
    shared = sorted(set.intersection(*map(set, rows.values())))
    if not shared:
        sizes = " and ".join(str(each.settings["n_demos"]) for each in named.values())
        raise InputError(f"the studies share no number of demonstrations: they have {sizes}")
    for (other, _), place in itertools.product(others, shared):
        asked = {
            key: rows[other][place][key] for key in _WHAT_WAS_ASKED if key in rows[other][place]
        }
        if change := first_change(rows[name][place], asked):
            raise InputError(
                f"{name!r} and {other!r} cannot be compared, since they were run on different "
                f"prompts: in prompt {place[0]} at N = {place[1]}, the {change.key} was "
                f"{change.before!r} and {change.now!r}"
            )
    losses = [
        {"study": key, "prompt": index, "n_demos": n, "loss": loss}
        for key, own in rows.items()
        for (index, n), loss in zip(
            shared, losses_of([own[p] for p in shared]).tolist(), strict=True
        )
    ]
    return StudyComparison(
        settings={
            "names": list(named),
            "n_demos": sorted({n for _, n in shared}),
            "loss": "loss among the labels" if has_labels else "loss",
            "rows": rows_name(first),
        },
        metadata={"models": {key: each.metadata for key, each in named.items()}},
        measurements={"losses": losses},
        delta=delta,
        warnings=tuple(dict.fromkeys(w for each in named.values() for w in each.warnings)),
    )
