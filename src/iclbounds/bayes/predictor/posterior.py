"""The exact posterior over tasks, and the posterior predictive."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from iclbounds.bayes.tasks.family import Family
from iclbounds.bayes.tasks.symbols import Symbols, distribution, prior_over
from iclbounds.bayes.tasks.tables import Tables
from iclbounds.core import checks, logs
from iclbounds.core.checks import Floats
from iclbounds.core.errors import InputError
from iclbounds.core.labels import by_label, labels_of, shared_order
from iclbounds.core.prompt import Prompt

_LOG_LIKELIHOOD = checks.Interval(-np.inf, np.inf, "[)")
_BLOCK_VALUES = 2**20
_CANCELS = 1e3  # terms this many times their sum are added exactly


class Posterior:
    """p(t | z) (Eqs. 86 to 93) and p(y | z) (Eq. 26), held as logs.

    `TaskModel.posterior` and `Posterior.from_log_likelihoods` make one.

    Attributes
    ----------
    log_probs : ndarray
        ln p(t | z) for each task.

    Examples
    --------
    >>> import iclbounds as ib
    >>> model = ib.TaskModel.arithmetic(noise=0.1)
    >>> posterior = model.posterior(ib.Prompt([((1, 2), 3)] * 200, (6, 7)))
    >>> posterior.probs, round(posterior.log_wrong_mass("add"))
    (array([1., 0., 0.]), -1213)
    """

    def __init__(
        self, log_weights: Floats, tasks: Symbols, outputs: tuple[Floats, Symbols] | None
    ) -> None:
        best = log_weights.argmax()
        log_odds = log_weights - log_weights[best]
        # log1p of the others alone keeps ln p(best) when it is as small as −1e-300.
        self.log_probs: Floats = checks.frozen(
            log_odds - np.log1p(logs.exp(np.delete(log_odds, best)).sum())
        )
        self._tasks, self._outputs = tasks, outputs

    @classmethod
    def from_log_likelihoods(
        cls, log_likelihoods: ArrayLike, *, prior: ArrayLike, outputs: ArrayLike | None = None
    ) -> Posterior:
        """Return the posterior after independent observations of any kind (Eq. 88).

        Parameters
        ----------
        log_likelihoods : array_like
            ln p(observation | t), of shape (tasks, observations). −inf is allowed.
        prior : array_like
            π(t). With pandas labels, it and `outputs` follow the rows of `log_likelihoods`.
        outputs : array_like, optional
            p(y | query, t), of shape (tasks, outputs), for the predictive.

        Examples
        --------
        >>> import iclbounds as ib
        >>> from scipy.stats import norm
        >>> table = norm(loc=[[0], [1]]).logpdf([0.9, 1.4, 0.2])
        >>> ib.Posterior.from_log_likelihoods(table, prior=[0.5, 0.5]).probs.round(3)
        array([0.269, 0.731])
        """
        given = {"log_likelihoods": log_likelihoods, "prior": prior, "outputs": outputs}
        rows = {name: labels_of(each) for name, each in given.items() if each is not None}
        tasks = shared_order(rows, "label them all")
        log_likelihoods, prior, outputs = (by_label(*item, tasks) for item in given.items())
        start = prior_over(prior, {})
        table = checks.reals("log_likelihoods", log_likelihoods, _LOG_LIKELIHOOD)
        if table.ndim != 2 or len(table) != len(start):
            raise InputError(
                f"log_likelihoods must have the shape ({len(start)} tasks, observations), "
                f"got {table.shape}"
            )
        with np.errstate(over="ignore", invalid="ignore"):
            totals = table.sum(axis=1)
        if not np.isfinite(totals.max()):
            ruled_out = np.isneginf(table)
            if not ruled_out.any(axis=1).all():
                raise InputError("the sums of log_likelihoods overflow float64")
            raise _impossible(f"observation {ruled_out.argmax(axis=1).max()}")
        answers = None
        if outputs is not None:
            chances = distribution("outputs", outputs, ("tasks", "outputs"), {"tasks": len(start)})
            answers = chances, Symbols("output", chances.shape[1])
        log_weights = np.log(start) + _log_ratios(table, int(totals.argmax()))
        return cls(log_weights, Symbols("task", len(start)), answers)

    @property
    def probs(self) -> Floats:
        """p(t | z) for each task."""
        return logs.exp(self.log_probs)

    def _answers(self) -> tuple[Floats, Symbols]:
        if self._outputs is None:
            raise InputError("this posterior has no predictive; build it with outputs=")
        return self._outputs

    def _chances(self, answer: Any) -> Floats:
        table, symbols = self._answers()
        return table[:, symbols.index(answer)]

    @property
    def predictive(self) -> Floats:
        """p(y | z) for each output (Eq. 26)."""
        return self.probs @ self._answers()[0]

    def probability(self, answer: Any) -> float:
        """Return p(answer | z), one entry of `predictive`."""
        return float(self.probs @ self._chances(answer))

    def log_wrong_mass(self, true_task: Any) -> float:
        """Return ln w, the log of the posterior mass on every other task (Eq. 114)."""
        truth = self._tasks.index_or_number(true_task)
        if self.log_probs[truth] < -1:
            return float(np.log1p(-logs.exp(self.log_probs[truth])))
        return float(np.logaddexp.reduce(np.delete(self.log_probs, truth), initial=-np.inf))

    def log_error(self, true_task: Any, answer: Any) -> float:
        """Return ln abs(p(answer | z) − p(answer | query, true_task)), the left side of Eq. 27."""
        chances = self._chances(answer)
        gaps = chances - chances[self._tasks.index_or_number(true_task)]
        log_probs = np.where(gaps != 0, self.log_probs, -np.inf)
        top = log_probs.max()
        return float(
            top if top == -np.inf else top + logs.log(abs(logs.exp(log_probs - top) @ gaps))
        )

    def _covariance_weights(self, answer: Any) -> Floats:
        """Return p(t | z)·(p(answer | t) − p(answer | z)), which weigh the scores in Eq. 124."""
        chances = self._chances(answer)
        gaps = chances - chances[self.log_probs.argmax()]  # from the leader, so nothing cancels
        return self.probs * (gaps - self.probs @ gaps)

    def __repr__(self) -> str:
        best = int(self.log_probs.argmax())
        return f"<Posterior: task {self._tasks.labels[best]!r} leads with {self.probs[best]:.6g}>"


def _log_ratios(table: Floats, leader: int) -> Floats:
    """Return each row's sum less the leader's, without losing what huge terms would swallow."""
    with np.errstate(over="ignore", invalid="ignore"):
        gaps = table - table[leader]
        sums, sizes = gaps.sum(axis=1), np.abs(gaps).sum(axis=1)
    for row in np.flatnonzero(np.isfinite(sizes) & (sizes / _CANCELS > np.maximum(1, abs(sums)))):
        sums[row] = math.fsum(np.column_stack([table[row], -table[leader]]).ravel())
    if np.isnan(sums).any() or np.isposinf(sums).any():
        raise InputError("the sums of log_likelihoods overflow float64")
    return sums


def from_largest(values: Floats) -> Floats:
    """Return logs less their largest, so that an offset which all share swallows nothing."""
    return values - values.max() if values.max() > -np.inf else values


def _impossible(item: str) -> InputError:
    return InputError(f"no task allows the prompt: {item} rules out the last remaining tasks")


def shown_instructions(prompt: Prompt, count_repeats: bool) -> tuple[Sequence[Any], int]:
    """Return the prompt's instructions, and how many times each one counts."""
    if prompt.instructions is not None:
        return prompt.instructions, 1
    if prompt.instruction is None:
        return (), 1
    return (prompt.instruction,), len(prompt.demos) + 1 if prompt.repeat and count_repeats else 1


def instruction_evidence(family: Family, prompt: Prompt, count_repeats: bool) -> Floats:
    """Return ln p(all the prompt's instructions | t) for each task."""
    instructions, repeats = shown_instructions(prompt, count_repeats)
    try:
        counts = Counter(instructions)
    except TypeError as error:
        raise InputError(f"each instruction must be a symbol or a vector: {error}") from None
    distinct, times = list(counts), np.array(list(counts.values()))
    total = np.zeros(len(family.prior))
    block = max(1, _BLOCK_VALUES // total.size)
    for start in range(0, len(distinct), block):
        part = slice(start, start + block)
        total += (family.instruction_logs(distinct[part]) * times[part]).sum(axis=1)
    return repeats * total


def posterior_of(tables: Tables, prompt: Prompt, count_repeats: bool) -> Posterior:
    """Return the posterior, from the counts of the distinct demonstrations (Eq. 88)."""
    checks.instance("prompt", prompt, Prompt)
    xs = tables.input_symbols.indices(x for x, _ in prompt.demos)
    ys = tables.output_symbols.indices(y for _, y in prompt.demos)
    query = tables.input_symbols.index(prompt.query)
    pairs = xs * tables.outputs.shape[2] + ys
    distinct, counts = np.unique(pairs, return_counts=True)
    log_weights = (
        np.log(tables.prior)
        + from_largest(instruction_evidence(tables, prompt, count_repeats))
        + logs.log(tables.inputs[:, query])
        + (tables.log_joint(distinct) * counts).sum(axis=1)
    )
    if log_weights.max() == -np.inf:
        allowed = np.ones(log_weights.size, dtype=bool)
        for item, column in _items(tables, prompt, pairs, query):
            allowed &= column > -np.inf
            if not allowed.any():
                raise _impossible(item)
        raise InputError("the log-likelihoods of the prompt's instructions overflow float64")
    return Posterior(log_weights, tables.tasks, (tables.outputs[:, query], tables.output_symbols))


def _items(tables: Tables, prompt: Prompt, pairs: Any, query: int) -> Iterator[tuple[str, Floats]]:
    """Yield each part of the prompt in reading order, with its log-likelihoods."""
    instructions, _ = shown_instructions(prompt, False)
    for i in range(len(pairs) + 1):
        if i < len(instructions):
            name = "the instruction" if prompt.instructions is None else f"instructions[{i}]"
            yield (
                f"{name} = {instructions[i]!r}",
                tables.instruction_logs(instructions[i : i + 1])[:, 0],
            )
        if i < len(pairs):
            yield f"demos[{i}] = {prompt.demos[i]!r}", tables.log_joint(pairs[i])
    yield f"the query {prompt.query!r}", logs.log(tables.inputs[:, query])
