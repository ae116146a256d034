"""A task model's checked tables, in the form that every computation reads."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from iclbounds.bayes._symbols import Symbols, distribution
from iclbounds.bayes.instructions import InstructionDensity, InstructionTable
from iclbounds.core import logs
from iclbounds.core.checks import Floats, Ints
from iclbounds.core.errors import InputError
from iclbounds.core.labels import are_row_numbers, by_label, labels_of

_ROUNDING = 8 * np.finfo(float).eps
_VALUES_A_BLOCK = 2**20


class Mixture(NamedTuple):
    """The distribution Q that instructions are drawn from, on those that it can draw."""

    instructions: tuple[Any, ...]
    probs: Floats
    log_likelihoods: Floats  # (tasks, instructions)


@dataclass(frozen=True)
class Tables:
    """π(t), p(x | t), p(y | x, t) and p(i | t), with their symbols."""

    prior: Floats
    inputs: Floats
    outputs: Floats
    instructions: InstructionTable | InstructionDensity | None
    tasks: Symbols
    input_symbols: Symbols
    output_symbols: Symbols

    def _blocks(self) -> Iterator[slice]:
        """Split the inputs, so that nothing as large as the table of outputs is made beside it."""
        n_tasks, n_inputs, n_outputs = self.outputs.shape
        size = max(1, _VALUES_A_BLOCK // (n_tasks * n_outputs))
        return (slice(start, start + size) for start in range(0, n_inputs, size))

    def log_joint(self, pairs: Ints, tasks: int | slice = slice(None)) -> Floats:
        """Return ln p(x, y | t), with a row for each task and the pairs x·Y + y along it."""
        x, y = np.divmod(pairs, self.outputs.shape[2])
        return logs.log(self.inputs[tasks][..., x]) + logs.log(self.outputs[tasks][..., x, y])

    def possible_pairs(self, task: int) -> Ints:
        """Return the pairs x·Y + y that a task can draw."""
        return np.flatnonzero((self.inputs[task, :, None] > 0) & (self.outputs[task] > 0))

    def refuse_twins(self) -> None:
        """Refuse two tasks with one joint distribution (Assumption 4.1)."""
        digests = [hashlib.sha256() for _ in self.prior]
        for part in self._blocks():
            block = logs.log(self.inputs[:, part, None]) + logs.log(self.outputs[:, part])
            for digest, row in zip(digests, block.round(13) + 0.0, strict=True):
                digest.update(row.tobytes())
        seen: dict[bytes, int] = {}
        for task, digest in enumerate(digests):
            twin = seen.setdefault(digest.digest(), task)
            if twin != task:
                raise InputError(
                    f"the tasks {self.tasks.labels[twin]!r} and {self.tasks.labels[task]!r} cannot "
                    "be told apart: they give every (input, output) pair the same probability, "
                    "against Assumption 4.1"
                )

    def need_instructions(self) -> InstructionTable | InstructionDensity:
        """Return the model of instructions, which must exist."""
        if self.instructions is None:
            raise InputError(
                "this model has no instructions; build it with instructions=, or use format 2, "
                "which covers a prompt without one"
            )
        return self.instructions

    def instruction_logs(self, instructions: Sequence[Any]) -> Floats:
        """Return ln p(i | t), with a row for each task."""
        return self.need_instructions()._log_likelihoods(instructions)

    def are_correct(self, instructions: Sequence[Any], truth: int) -> NDArray[np.bool_]:
        """Return whether each instruction is likeliest under `truth` alone (Eq. 18)."""
        table = self.instruction_logs(instructions)
        # Rescaling rows to sum to 1 moves their last digit, which must not break a tie.
        return table[truth] > np.delete(table, truth, axis=0).max(axis=0) + 1e-14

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

    def kl(self, truth: int) -> Floats:
        """Return KL(P_truth ‖ P_t) for each task, by the chain rule."""
        from scipy.special import kl_div  # its terms are never negative, so nothing cancels

        blocks = (self.outputs[:, part] for part in self._blocks())
        conditional = np.hstack([kl_div(block[truth], block).sum(axis=2) for block in blocks])
        marginal = kl_div(self.inputs[truth], self.inputs)
        return np.maximum(0, (marginal + logs.times(self.inputs[truth], conditional)).sum(axis=1))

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
