"""Judges the text that a model wrote against the given steps of a chain."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from iclbounds.studies.chains.final_answers import AnswerRule
from iclbounds.text.answer_reading import Continuation


class Judgement(NamedTuple):
    """One chain's wrong steps, and whether its final answer is wrong: None if that is unknown."""

    step_errors: list[bool]
    answer_error: bool | None
    is_unfinished: bool = False


def step_separator(metadata: Mapping[str, object]) -> str:
    """Return what stands between the steps that a model writes."""
    return str(metadata.get("step_separator", "; "))


def after_right_steps(steps: Sequence[str], separator: str, text: str) -> list[str]:
    """Return the text that is left after 0, 1, ... steps, while it has the given ones."""
    rests = [text]
    for step in steps[:-1]:
        found = re.match(rf"\s*{re.escape(step.strip())} *{re.escape(separator)}", rests[-1])
        if found is None:
            break
        rests.append(rests[-1][found.end() :])
    return rests


class GivenChain:
    """The right steps of one problem, as the template writes them."""

    def __init__(self, steps: Sequence[str], separator: str, rule: AnswerRule) -> None:
        self._steps, self._separator, self._rule = list(steps), separator, rule
        self.answer = self._stated(self._steps)
        # A bare answer at the end may only repeat an earlier step that states it.
        worded = steps[:-1] if steps[-1].strip() == self.answer else steps
        stating = [
            k for k, step in enumerate(worded) if rule.pick([step], separator) == self.answer
        ]
        #: From this step on the chain only gives its answer, so the words are free.
        self._conclusion = max(stating, default=len(steps) - 1)

    def _stated(self, steps: list[str]) -> str:
        return self._rule.pick(steps, self._separator) or steps[-1].strip()

    def _split(self, text: str) -> list[str]:
        """Return a text's steps. The last holds as many separators as the right one does."""
        parts, width = text.strip().split(self._separator), self._steps[-1].count(self._separator)
        if len(self._steps) == 1:
            return [text.strip()]
        return [*parts[: -width - 1], self._separator.join(parts[-width - 1 :])]

    def ends_well(self, written: Continuation) -> bool:
        """Return whether the text is finished, and its final answer is right."""
        answer = self._stated(self._split(written.text))
        return written.has_ended and self._rule.same(answer, self.answer)

    def _concludes(self, k: int, written: Continuation) -> bool:
        """Return whether the text has the first k steps, and then the answer and no more steps."""
        rests = after_right_steps(self._steps, self._separator, written.text)
        if not self._conclusion <= k < len(rests) or not self.ends_well(written):
            return False
        rest = self._split(rests[k])
        return len(rest) <= len(self._steps) - k and self._rule.same(
            self._stated(rest[:1]), self.answer
        )

    def has_step(self, k: int, written: Continuation) -> bool:
        """Return whether the text is right up to and in step k."""
        n_right = len(after_right_steps(self._steps, self._separator, written.text)) - 1
        return k < n_right or self._concludes(n_right, written)


def judged(
    suspects: list[bool], chain: GivenChain, written: Mapping[int, Continuation]
) -> Judgement:
    """Judge the steps whose tokens are not the greedy ones. Each is right if its text is.

    `written` has the free-running chain under 0, and under k the one after k right steps.
    """
    free = written[0]
    first_wrong = next((k for k in range(len(suspects)) if not chain.has_step(k, free)), None)
    if first_wrong is None:
        return Judgement([False] * len(suspects), False)
    errors = [
        is_suspect and not chain.has_step(k, written.get(k, free))
        for k, is_suspect in enumerate(suspects)
    ]
    if not any(errors):  # other tokens for an early step can lead a later one astray
        errors[first_wrong] = True
    return Judgement(errors, not chain.ends_well(free), not free.has_ended)
