"""What the audit of a network found."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from iclbounds.bayes.predictor.formats import PromptFormat
from iclbounds.core import checks
from iclbounds.core.audit_rows import Rows, audit_row
from iclbounds.core.bound import Bound, Caveat
from iclbounds.core.checks import Floats
from iclbounds.core.errors import InputError
from iclbounds.core.printing import confidence, counted, printable, rounded_up
from iclbounds.core.stored_bounds import bound_from_dict, stored_floats
from iclbounds.core.strict_json import strict
from iclbounds.core.table import format_table

QUANTITIES = ("excess_loss", "model_error", "regret", "sensitivity", "error", "predictor_error")
_ALWAYS_MEASURED = QUANTITIES[:2]
BOUND_NAMES = {
    "direct": "confidence limit",
    "pinsker": "Pinsker",
    "jensen": "√excess",
    "entropy": "prior + excess",
    "theorem": "Thm. 4.3, in the mean",
    "triangle": "Thm. 4.3 + model error",
    "tight": "Cor. 4.5, tight",
    "paper": "Eq. 31, paper's",
}
LIMIT_NOTE = "A confidence limit comes from the measured mean alone, and is no theorem."
_MOST_ROWS = 10


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class NetworkAudit:
    """The result of `audit_network`. Each array has an entry for N = 0 to `n_demos`.

    q is the network's prediction, q* the Bayesian one, and p* the true task's. Print it for a
    table, draw it with `plot.plot_network`, and store it with `write_network_audit`.

    Attributes
    ----------
    excess_loss : ndarray
        The network's loss less the predictor's: log loss in nats, or squared error in regression.
        Under the pretraining law that is E KL(q* ‖ q), or E (q − q*)². Elsewhere it is the
        measured difference, and may be negative.
    model_error : ndarray
        E TV(q*, q), or E abs(q − q*) in regression.
    regret : ndarray or None
        The network's loss less the true task's, summed over the positions before N.
    sensitivity : ndarray or None
        E abs(q_i − q_i′) at the answer (Eq. 30), between a correct and an incorrect instruction:
        format 1 against 2 or, with a `prompt_format` past those, 3 against 4 or 5 against 6.
    error, predictor_error : ndarray or None
        E TV(p*, q) and E TV(p*, q*), or the mean absolute differences in regression. The second is
        at least the mean of the error in Eq. 27, which looks at one answer.
    left_out : dict
        For each quantity that is None, and for "regret_bound" if the regret has none, the reason.
    standard_errors : dict
        Of each measured quantity, by its name.
    bounds : dict
        For a quantity's name, a dict of Bounds on it. Those in one Bound that is not estimated
        hold together with probability 1 − δ.

        - "model_error": "direct", by `mean_bound`, and "pinsker". In regression, "jensen".
        - "regret": "entropy", which is `regret_bound` plus the excess losses so far.
        - "sensitivity": "direct", "tight" (`tight_sensitivity_bound`) and "paper" (Eq. 31).
        - "predictor_error": "direct", and "theorem", which is `mean_error_bound`.
        - "error": "direct", and "triangle", which is that theorem plus the model error's "direct".

        A bound whose hypotheses fail is left out. "entropy", "paper", "theorem" and "triangle" need
        a built-in law with discrete outputs, and no `drawn_from`. The last two also need a
        `true_task`, a `prompt_format`, and at most 2,000 pairs of a rival task and an N. Regression
        has no "direct".
    prompt_format : PromptFormat or None
    is_pretraining_law, is_regression : bool
    n_prompts : int
    delta : float
    description : str
        The model, and the law of the prompts.
    """

    excess_loss: Floats
    model_error: Floats
    regret: Floats | None
    sensitivity: Floats | None
    error: Floats | None
    predictor_error: Floats | None
    standard_errors: Mapping[str, Floats]
    bounds: Mapping[str, Mapping[str, Bound]]
    left_out: Mapping[str, str]
    prompt_format: PromptFormat | None
    is_pretraining_law: bool
    is_regression: bool
    n_prompts: int
    delta: float
    description: str
    #: The δ of the bounds. `dataclasses.replace` carries it over.
    _measured_at: float | None = None

    def __post_init__(self) -> None:
        if self._measured_at not in (None, self.delta):
            raise InputError(
                "an audit keeps no samples, so its bounds cannot move to another delta; call "
                "audit_network again"
            )
        object.__setattr__(self, "_measured_at", self.delta)

    @property
    def n_demos(self) -> int:
        """The largest N."""
        return len(self.excess_loss) - 1

    @property
    def measured(self) -> dict[str, Floats]:
        """The quantities that were measured, by name."""
        return {name: each for name in QUANTITIES if (each := getattr(self, name)) is not None}

    @property
    def rows(self) -> Rows:
        """As in `Audit`: a row for each quantity and each "n_demos".

        "basis" says what "best" is. Where that is a confidence limit on the measured mean, it is
        no theorem, and "theorem" has the best bound that is one.
        """
        rows = []
        for name, means in self.measured.items():
            own = self.bounds.get(name, {})
            ours = [key for key in BOUND_NAMES if key in own and key != "paper"]
            theorems = [key for key in ours if key != "direct"]
            basis = BOUND_NAMES[ours[0]] if ours else None
            for n, mean in enumerate(means.tolist()):
                paper, best, theorem = (
                    own[keys[0]][n] if keys and keys[0] in own else None
                    for keys in (["paper"], ours, theorems)
                )
                row = audit_row(name.replace("_", " "), mean, paper, best, n_demos=n)
                rows.append(row | {"basis": basis, "theorem": theorem})
        return rows

    def _paper_table(self) -> tuple[Rows, str]:
        rows = [row for row in self.rows if row["n_demos"] in self._shown_sizes()]
        note = f"Means over {counted(self.n_prompts, 'prompt')}."
        return rows, note if self.is_regression else f"{note} {LIMIT_NOTE}"

    def to_dict(self) -> dict[str, Any]:
        """Return all members as strict JSON, with infinities as "inf" and "-inf"."""
        return strict({name: each for name, each in vars(self).items() if name[0] != "_"})

    def _shown_sizes(self) -> list[int]:
        if self.n_demos < _MOST_ROWS:
            return list(range(self.n_demos + 1))
        return sorted({0, *(2**k for k in range(self.n_demos.bit_length())), self.n_demos})

    def _columns(self, name: str) -> Iterator[list[str]]:
        sizes, errors = self._shown_sizes(), self.standard_errors[name]
        means = (f"{self.measured[name][n]:.3g} ± {errors[n]:.2g}" for n in sizes)
        yield [name.replace("_", " "), *means]
        for key, bound in self.bounds.get(name, {}).items():
            mark = "*" if Caveat.ESTIMATED in bound.caveats else ""
            cells = (
                rounded_up(float(bound[n])) + (" (vacuous)" if bound[n].vacuous else "")
                for n in sizes
            )
            yield [BOUND_NAMES.get(key, key) + mark, *cells]

    def _table(self, *names: str) -> str:
        columns = [each for name in names if name in self.measured for each in self._columns(name)]
        return format_table(list(zip(["N", *map(str, self._shown_sizes())], *columns, strict=True)))

    def __repr__(self) -> str:
        unit = "squared errors" if self.is_regression else "in nats"
        lines = [
            printable(self.description),
            f"Means over {counted(self.n_prompts, 'prompt')}, ± a standard error, each followed by "
            f"its bounds. Losses are {unit}.",
            self._table("excess_loss", "regret"),
            "The distance from the Bayesian predictor:",
            self._table("model_error"),
        ]
        if self.sensitivity is not None:
            lines += ["The effect of a wrong instruction:", self._table("sensitivity")]
        if self.error is not None:
            lines += ["The network's distance from the true task:", self._table("error")]
        if self.predictor_error is not None:
            lines += ["The predictor's distance from it:", self._table("predictor_error")]
        for reason in dict.fromkeys(self.left_out.values()):
            names = [k.replace("_", " ") for k, own in self.left_out.items() if own == reason]
            lines.append(printable(f"There is no {' or '.join(names)}: {reason}."))
        if not self.is_pretraining_law:
            lines.append("Outside the pretraining law, as here, the excess loss may be negative.")
        lines.append("* An estimate, and no guarantee.")
        if not self.is_regression:
            level = confidence(self.delta)
            lines += [f"Each other column of bounds holds with {level} confidence.", LIMIT_NOTE]
        return "\n".join(lines)


def audit_from_dict(members: Mapping[str, Any]) -> NetworkAudit:
    """Return the audit that gave these members in `NetworkAudit.to_dict`."""
    measured: dict[str, Any] = {
        name: stored_floats(name, members[name], checks.EXTENDED)
        for name in QUANTITIES
        if name in _ALWAYS_MEASURED or members[name] is not None
    }
    errors = {
        name: stored_floats(
            f"the standard error of {name}",
            members["standard_errors"][name],
            checks.Interval(0, np.inf),
        )
        for name in measured
    }
    bounds = {
        checks.one_of("a bounded quantity", name, measured): {
            checks.one_of("a bound's name", key, BOUND_NAMES): bound_from_dict(each)
            for key, each in own.items()
        }
        for name, own in members["bounds"].items()
    }
    logs = [bound.log for own in bounds.values() for bound in own.values()]
    arrays = [*measured.values(), *errors.values(), *logs]
    if {np.shape(each) for each in arrays} != {(max(1, np.size(arrays[0])),)}:
        raise InputError("its lists must all have one number for each N")
    checks.instance("description", members["description"], str)
    for name, reason in members["left_out"].items():
        checks.one_of("what is left out", name, (*QUANTITIES, "regret_bound"))
        checks.instance(f"the reason for leaving out {name}", reason, str)
    measured = dict.fromkeys(QUANTITIES) | measured
    kind = members["prompt_format"]
    return NetworkAudit(
        **measured,
        standard_errors=errors,
        bounds=bounds,
        left_out=members["left_out"],
        prompt_format=None
        if kind is None
        else PromptFormat(checks.count("prompt_format", kind, 0, 6)),
        is_pretraining_law=checks.flag("is_pretraining_law", members["is_pretraining_law"]),
        is_regression=checks.flag("is_regression", members["is_regression"]),
        n_prompts=checks.count("n_prompts", members["n_prompts"], 2),
        delta=checks.real("delta", members["delta"], checks.OPEN_UNIT),
        description=members["description"],
    )
