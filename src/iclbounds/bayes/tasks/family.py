"""What the predictor and its guarantees need of finitely many tasks, whatever their pairs are."""

import abc
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from iclbounds.bayes.tasks.instructions import InstructionDensity, InstructionTable
from iclbounds.bayes.tasks.log_ratio import LogRatio
from iclbounds.bayes.tasks.symbols import Symbols, distribution
from iclbounds.core.checks import Floats, Ints
from iclbounds.core.errors import InputError
from iclbounds.core.labels import are_row_numbers, by_label, labels_of

_ROUNDING = 8 * np.finfo(float).eps


class Mixture(NamedTuple):
    """The distribution Q that instructions are drawn from, on those that it can draw."""

    instructions: tuple[Any, ...]
    probs: Floats
    log_likelihoods: Floats  # (tasks, instructions)

    @property
    def distinct_instructions(self) -> list[Any]:
        """One instruction for each column of likelihoods, since equal ones have equal bounds."""
        places = np.unique(self.log_likelihoods, axis=1, return_index=True)[1]
        return [self.instructions[i] for i in places]


def answer_gaps(chances: Floats, truth: int) -> tuple[Floats, Floats]:
    """Return how far the rivals misjudge answers, from a table of tasks × queries × answers.

    The first result has each rival's largest gap, with a row for each query. The second has the
    largest gap that all rivals share at one answer and on one side, so that none can cancel it.
    """
    gaps = np.delete(chances, truth, axis=0) - chances[truth]
    shared = np.maximum(gaps.min(axis=0), -gaps.max(axis=0))
    return np.abs(gaps).max(axis=2).T, shared.max(axis=1, initial=0)


@dataclass(frozen=True)
class Family(abc.ABC):
    """π(t) and p(i | t). A subclass says how each task draws its (input, output) pairs."""

    prior: Floats
    instructions: InstructionTable | InstructionDensity | None
    tasks: Symbols

    @abc.abstractmethod
    def kl(self, truth: int) -> Floats:
        """Return KL(P_truth ‖ P_t) for each task."""

    @abc.abstractmethod
    def log_ratio(self, truth: int, rival: int) -> LogRatio:
        """Return the law of ln(p_rival/p_truth) for one pair that `truth` draws."""

    @abc.abstractmethod
    def query_logs(self, truth: int, query: Any = None) -> Floats:
        """Return ln p(x | t) with a row for each task: of one query, or of all that can come."""

    @abc.abstractmethod
    def gaps(self, truth: int, query: Any = None) -> tuple[Floats, Floats]:
        """Return `answer_gaps` for each of the queries of `query_logs`."""

    @abc.abstractmethod
    def distinct_queries(self, truth: int) -> list[Any]:
        """Return one query of `truth` for each distinct column of likelihoods."""

    @abc.abstractmethod
    def draw(self, tasks: Ints, length: int, rng: Any) -> tuple[Any, Any]:
        """Draw the inputs and the outputs of a prompt for each task, as a batch holds them."""

    @abc.abstractmethod
    def labelled_pairs(self, inputs: Any, outputs: Any) -> list[tuple[Any, Any]]:
        """Return one drawn prompt's pairs as a `Prompt` holds them."""

    def rivals(self, truth: int) -> list[int]:
        """Return the places of the other tasks."""
        return [task for task in range(len(self.prior)) if task != truth]

    def need_instructions(self) -> InstructionTable | InstructionDensity:
        """Return the model of instructions, which must exist."""
        if self.instructions is None:
            raise InputError(
                "this model has no instructions; build it with instructions=, or use format 0, "
                "which has none"
            )
        return self.instructions

    def instruction_logs(self, instructions: Sequence[Any]) -> Floats:
        """Return ln p(i | t), with a row for each task."""
        return self.need_instructions()._log_likelihoods(instructions)

    def correct_instructions(self, instructions: Sequence[Any]) -> NDArray[np.bool_]:
        """Return whether each task, by row, is alone in making each instruction likeliest."""
        table = self.instruction_logs(instructions)
        # Rescaling rows to sum to 1 moves their last digit, which must not break a tie.
        return table > np.partition(table, -2, axis=0)[-2] + 1e-14

    def are_correct(self, instructions: Sequence[Any], truth: int) -> NDArray[np.bool_]:
        """Return whether each instruction is correct for `truth` (Eq. 18)."""
        return self.correct_instructions(instructions)[truth]

    def _labelled(self, probs: Any) -> tuple[tuple[Any, ...], Any]:
        """Return the instructions that `probs` is about, and their probabilities."""
        if isinstance(probs, Mapping):
            return tuple(probs), list(probs.values())
        model, index = self.need_instructions(), labels_of(probs)
        if index is None:
            return model._labels, probs
        if isinstance(model, InstructionTable) and model.headings is not None:
            return model._labels, by_label("instruction_probs", probs, model.headings)
        is_unnamed = are_row_numbers(index) or are_row_numbers(model._labels)
        if is_unnamed and not set(index) <= set(model._labels):
            return model._labels, probs
        return Symbols.listed("instruction", index).labels, probs

    def mixture(self, instruction_probs: Any) -> Mixture:
        """Return Q from {instruction: probability}, or from one probability for each label."""
        labels, given = self._labelled(instruction_probs)
        known = {"instructions": len(labels)}
        probs = distribution("instruction_probs", given, ("instructions",), known)
        drawn = np.flatnonzero(probs)
        table = self.instruction_logs(labels)[:, drawn]
        return Mixture(tuple(labels[i] for i in drawn), probs[drawn], table)

    def drift(self, truth: int, mixture: Mixture) -> Floats:
        """Return KL(P_truth ‖ P_t) − E_Q ln ρ_t for each task."""
        with np.errstate(invalid="ignore"):
            log_ratios = mixture.log_likelihoods - mixture.log_likelihoods[truth]
            kl = self.kl(truth)
            drift = kl - (log_ratios * mixture.probs).sum(axis=1)
        # The sign decides convergence, so a tie must not get one from rounding.
        sizes = 1 + np.abs(mixture.log_likelihoods) + np.abs(mixture.log_likelihoods[truth])
        rounding = _ROUNDING * (kl + np.where(log_ratios != 0, sizes, 0) @ mixture.probs)
        drift[np.isfinite(drift) & (np.abs(drift) <= rounding)] = 0.0
        drift[truth] = 0.0
        if np.isnan(drift).any():
            rival = self.tasks.labels[int(np.isnan(drift).argmax())]
            raise InputError(
                f"the drift of the task {rival!r} is ∞ − ∞: instruction_probs draws an instruction "
                "that rules the true task out, and this rival gets ruled out too"
            )
        return drift
