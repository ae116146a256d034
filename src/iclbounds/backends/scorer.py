"""A user's own scorer, of which nothing is known but its methods."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from iclbounds.backends.base import Backend, Groups, checked_log_probs
from iclbounds.backends.results import InstructionGradient, TokenScores
from iclbounds.core import checks
from iclbounds.core.checks import Floats
from iclbounds.core.prompt import Prompt
from iclbounds.core.strict_json import strict
from iclbounds.paths.samples import PathSamples
from iclbounds.text.answer_reading import Continuation

#: The scorer's method behind each operation.
METHODS = {
    "log_prob": "log_prob",
    "token_scores": "token_scores",
    "generate": "generate",
    "gradient": "instruction_gradient",
    "path": "path",
    "template": "with_template",
}
_FEW_MORE_TOKENS = 8


def _sharing_prefixes(method: Callable[..., Any], prompts: Sequence[Prompt]) -> Any:
    can_share = "share_prefixes" in inspect.signature(method).parameters
    return method(list(prompts), share_prefixes=True) if can_share else method(list(prompts))


class ScorerBackend(Backend):
    def __init__(self, scorer: Any) -> None:
        self._scorer = scorer
        offered = (op for op, method in METHODS.items() if callable(getattr(scorer, method, None)))
        self.operations = frozenset({*offered, "step_errors"})

    @property
    def metadata(self) -> dict[str, Any]:
        own = self._scorer.metadata
        checks.instance("a scorer's metadata", own, Mapping)
        return strict({"model": type(self._scorer).__name__, **own}, "a scorer's metadata")

    def log_probs(self, groups: Groups, share_prefixes: bool | None = True) -> Floats:
        prompts = [prompt for group in groups for prompt in group]
        found = _sharing_prefixes(self._scorer.log_prob, prompts)
        return checked_log_probs("log_prob", found, [prompt.query for prompt in prompts])

    def render(self, prompt: Prompt) -> str | None:
        return self._scorer.render(prompt) if hasattr(self._scorer, "render") else None

    def with_template(self, template: str) -> Backend:
        return ScorerBackend(self._scorer.with_template(template))

    def with_lists_as_python(self) -> Backend:
        return self  # it writes its own text

    def token_scores(self, groups: Groups, share_prefixes: bool | None = True) -> list[TokenScores]:
        prompts = [prompt for group in groups for prompt in group]
        return _sharing_prefixes(self._scorer.token_scores, prompts)

    def continuations(
        self, starts: Sequence[tuple[Prompt, int]], max_tokens: int
    ) -> list[Continuation]:
        # `generate` does not say whether an answer ended. One that did is the same with more room.
        texts, longer = (
            self._scorer.generate([prompt for prompt, _ in starts], max_tokens=room)
            for room in (max_tokens, max_tokens + _FEW_MORE_TOKENS)
        )
        return [Continuation(text, text == more) for text, more in zip(texts, longer, strict=True)]

    def gradients(self, prompts: Sequence[Prompt]) -> list[InstructionGradient]:
        return [self._scorer.instruction_gradient(prompt) for prompt in prompts]

    def path(self, anchor: Prompt, test: Prompt) -> PathSamples:
        return self._scorer.path(anchor, test)

    def steps(self, prompt: Prompt) -> list[str]:
        answer = prompt.answer
        return [str(step) for step in (answer if isinstance(answer, tuple) else [answer])]

    def encode(self, prompt: Prompt) -> None:
        return None
