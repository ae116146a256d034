"""A user's function from a context and a continuation to a log-probability."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from iclbounds.backends.base import SURELY_GREEDY, Backend, Groups, Score, checked_log_probs
from iclbounds.backends.results import StepErrors
from iclbounds.core.checks import Floats
from iclbounds.core.prompt import Prompt
from iclbounds.core.version import __version__
from iclbounds.text.answer_reading import answer_text
from iclbounds.text.layout import Layout
from iclbounds.text.text_pairs import TextLayout, TextPair


class FunctionBackend(Backend):
    operations = frozenset({"log_prob", "step_errors", "template"})

    def __init__(self, score: Callable[[list[TextPair]], Any], name: str, text: TextLayout) -> None:
        self._score, self._name, self._text, self.layout = score, name, text, text.layout

    @property
    def metadata(self) -> dict[str, Any]:
        return {
            "model": self._name,
            "function": self._name,
            **self.layout.settings,
            "versions": {"iclbounds": __version__},
        }

    def with_layout(self, layout: Layout) -> "FunctionBackend":
        text = TextLayout(layout, chat=False, system=None)
        return FunctionBackend(self._score, self._name, text)

    def render(self, prompt: Prompt) -> str:
        return self._text.render(prompt)

    def _call(self, pairs: list[TextPair]) -> tuple[Floats, NDArray[np.bool_] | None]:
        """Return the log-probabilities, and whether each is greedy if the function says."""
        found: Any = self._score(list(pairs)) if pairs else []
        greedy = None
        if isinstance(found, Iterable) and getattr(found, "shape", None) != ():
            found = list(found)
            if found and all(map(_has_greedy_flag, found)):
                found, greedy = [each for each, _ in found], np.array([flag for _, flag in found])
        return checked_log_probs("score", found, pairs), greedy

    def log_probs(self, groups: Groups, share_prefixes: bool | None = True) -> Floats:
        return self._call([self._text.pair(prompt) for group in groups for prompt in group])[0]

    def scores(self, groups: Groups) -> list[Score]:
        prompts = [prompt for group in groups for prompt in group]
        pairs = [self._text.pair(prompt) for prompt in prompts]
        log_probs, greedy = self._call(pairs)
        if greedy is None:
            return [Score(value) for value in log_probs]
        return [
            Score(value, True, answer_text(self.layout, prompt.answer), True)
            if is_greedy
            else Score(value, False)
            for prompt, value, is_greedy in zip(prompts, log_probs, greedy, strict=True)
        ]

    def step_errors(self, prompts: Sequence[Prompt]) -> list[tuple[StepErrors, float]]:
        chains = [self._text.step_pairs(prompt) for prompt in prompts]
        log_probs, greedy = self._call([pair for chain in chains for pair in chain])
        errors = log_probs <= SURELY_GREEDY if greedy is None else ~greedy
        edges = itertools.pairwise([0, *itertools.accumulate(map(len, chains))])
        return [
            (StepErrors(errors[start:end], greedy is not None), log_probs[start:end].sum())
            for start, end in edges
        ]


def _has_greedy_flag(result: Any) -> bool:
    is_pair = isinstance(result, tuple | list) and len(result) == 2
    return is_pair and isinstance(result[1], bool | np.bool_)
