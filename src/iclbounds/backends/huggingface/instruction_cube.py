"""A model's loss as each of a prompt's instructions blends into another wording."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from iclbounds.backends.huggingface._checked import CheckedPasses, beyond_rounding
from iclbounds.backends.huggingface._cube_rows import CubeRows
from iclbounds.backends.huggingface._network import Scores
from iclbounds.backends.huggingface._rows import prompt_row
from iclbounds.core import checks
from iclbounds.core.checks import Floats
from iclbounds.core.errors import InputError
from iclbounds.core.prompt import Prompt, as_items
from iclbounds.text.tokens import Encoded

_POINTS_PER_CALL = 4096


def _wordings(name: str, prompt: Prompt) -> tuple[object, ...]:
    checks.instance(name, prompt, Prompt)
    is_at_each = prompt.repeat or (prompt.instruction is not None and not prompt.demos)
    if prompt.instructions is None and not is_at_each:
        raise InputError(
            f"{name} needs an instruction at each demonstration and at the query; give it "
            "instructions=, or instruction= with repeat=True"
        )
    return prompt.instructions or (prompt.instruction,) * (len(prompt.demos) + 1)


class Cube:
    """The loss 1 − q at u, where u_j blends instruction j from one wording (0) to the other (1)."""

    #: The largest value that the loss can take, which `audit_cube` reads.
    ceiling = 1.0

    def __init__(
        self,
        passes: CheckedPasses,
        encode: Callable[[Prompt], Encoded],
        prompt: Prompt,
        other: str | Sequence[str] | Prompt,
    ) -> None:
        self._passes, self._prompt = passes, prompt
        own = _wordings("prompt", prompt)
        self._dim = len(own)
        self._wordings = own, self._other_wordings(other)
        corners = np.zeros(self._dim, dtype=int), np.ones(self._dim, dtype=int)
        first, second = (encode(self._at(corner)) for corner in corners)
        self._rows = CubeRows((first, second), self._dim)
        passes.network.refuse_unfit(first.tokens, self._rows.span)
        alternating = np.arange(self._dim) % 2
        self._checks = []
        for corner in (*corners, alternating, 1 - alternating):
            encoded = encode(self._at(corner))
            if (encoded.tokens[:-1], encoded.answer) != (
                self._rows.tokens_at(corner),
                first.answer,
            ):
                raise InputError(
                    "the tokens of one instruction change those of another demonstration, so the "
                    "instructions cannot be blended independently; separate the demonstrations "
                    "with a line break"
                )
            self._checks.append((corner, encoded))
        if fault := passes.attempt(self._fault):
            name = passes.network.architecture.name
            raise InputError(f"{name} cannot blend these instructions: {fault}")

    def _other_wordings(self, other: str | Sequence[str] | Prompt) -> tuple[object, ...]:
        if isinstance(other, Prompt):
            mine = self._prompt
            if (other.demos, other.query, other.answer) != (mine.demos, mine.query, mine.answer):
                raise InputError("other must differ from prompt in its instructions alone")
            return _wordings("other", other)
        given = (
            (other,) * self._dim if isinstance(other, str) else as_items("other", other, "wordings")
        )
        if len(given) != self._dim:
            raise InputError(
                f"other must be one wording or {self._dim} wordings (one per demonstration and "
                f"one for the query), got {len(given)}"
            )
        return given

    def _at(self, corner: ArrayLike) -> Prompt:
        chosen = [self._wordings[side][j] for j, side in enumerate(np.asarray(corner))]
        prompt = self._prompt
        return Prompt(prompt.demos, prompt.query, prompt.answer, instructions=chosen)

    def _fault(self) -> str | None:
        passes, rows, structure = self._passes, self._rows, self._passes.structure
        for limit in passes.network.architecture.frequency_limits:
            if rows.least_span <= limit < rows.span:
                return (
                    f"its rotary frequencies jump at {limit} positions, and the prompts with "
                    "these wordings have lengths on both sides of that limit"
                )
        chains = rows.chains([corner.astype(float) for corner, _ in self._checks])
        fault = structure.blend_fault
        if rows.fades and not fault:
            fault = passes.mask_fault(chains[0]) or structure.fade_fault or structure.move_fault
            fault = fault and f"{fault}. Wordings with the same number of tokens need no mask"
        if fault:
            return fault
        for chain, (_, encoded) in zip(chains[2:], self._checks[2:], strict=True):
            (found,) = passes.network.score([chain])
            if gap := passes.gap(prompt_row(encoded), found.log_probs):
                return beyond_rounding(gap)
        return None

    def _log_probs(self, points: Floats) -> Floats:
        passes, rows = self._passes, self._rows
        trees = list(rows.trees(points, passes.network.batch_size.tokens))
        fullest = max(range(len(trees)), key=lambda i: len(trees[i]))

        def agrees(scores: list[Scores]) -> bool:
            (last,) = rows.chains(trees[fullest][-1:])
            return not passes.gap(last, scores[fullest].log_probs[-len(rows.answer) :])

        scores = None
        if len(trees[fullest]) > 1:
            scores = passes.share(("cube", rows.fades), [rows.row(each) for each in trees], agrees)
        scores = scores or passes.run(rows.chains(points))
        by_token = np.concatenate([each.log_probs for each in scores])
        return by_token.reshape(len(points), -1).sum(axis=1)

    def __call__(self, u: ArrayLike) -> float | Floats:
        """Return 1 − q at points of shape (..., N + 1)."""
        points = checks.reals("u", u, checks.UNIT)
        if points.shape[-1:] != (self._dim,):
            raise InputError(f"u must have shape (..., {self._dim}), got shape {points.shape}")
        distinct, which = np.unique(points.reshape(-1, self._dim), axis=0, return_inverse=True)
        log_probs = np.empty(len(distinct))
        for start in range(0, len(distinct), _POINTS_PER_CALL):
            part = slice(start, start + _POINTS_PER_CALL)
            log_probs[part] = self._passes.attempt(partial(self._log_probs, distinct[part]))
        return checks.plain(np.abs(np.expm1(log_probs))[which].reshape(points.shape[:-1]))
