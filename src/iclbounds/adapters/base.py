"""What the library's own scorers share: they take one prompt or many, and they sweep."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Generic, Self, TypeVar, overload

import numpy as np

from iclbounds.backends.base import Backend
from iclbounds.backends.results import TokenScores
from iclbounds.backends.scorer import ScorerBackend
from iclbounds.core import checks
from iclbounds.core.checks import Floats
from iclbounds.core.errors import InputError
from iclbounds.core.prompt import Prompt, as_items
from iclbounds.text.template import USUAL_TEMPLATE

Prompts = Prompt | Sequence[Prompt]
_Backend = TypeVar("_Backend", bound=Backend)


class Adapter(Generic[_Backend]):
    """A `Scorer` that is the public face of a backend."""

    _backend: _Backend

    @property
    def metadata(self) -> dict[str, Any]:
        """The settings that a measurement depends on. They never include an API key or a URL."""
        return self._backend.metadata

    def render(self, prompt: Prompt) -> str:
        """Return the text that the model reads, with the answer if the prompt has one."""
        return str(self._backend.render(prompt))

    def with_template(self, template: str) -> Self:
        """Return a scorer of the same model under another template. The model is not copied."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _backend=self._backend.with_template(template))
        return twin

    @overload
    def log_prob(self, prompts: Prompt, *, share_prefixes: bool | None = ...) -> float: ...
    @overload
    def log_prob(
        self, prompts: Sequence[Prompt], *, share_prefixes: bool | None = ...
    ) -> Floats: ...
    def log_prob(self, prompts: Prompts, *, share_prefixes: bool | None = None) -> float | Floats:
        """Return ln q, the log-probability of each answer and the stop after it.

        Parameters
        ----------
        prompts : Prompt or sequence of Prompt
        share_prefixes : bool, optional
            Whether a `LanguageModel` computes the prompts' common prefixes only once. By
            default it does so where that saves work. A model that cannot share prefixes uses
            ordinary forward passes, whatever this is set to.

        Returns
        -------
        float or ndarray
            A float for one prompt.
        """
        found = self._backend.log_probs([listed(prompts)], _choice(share_prefixes))
        return one_or_all(prompts, found)

    def sweep(self, prompt: Prompts, *, n_demos: Sequence[int] | None = None) -> Floats:
        """Return `log_prob` with the first 0, 1, ..., N demonstrations.

        A `LanguageModel` does so in one shared pass.

        Parameters
        ----------
        prompt : Prompt or sequence of Prompt
        n_demos : sequence of int, optional
            The numbers of demonstrations to score. By default, all from 0 to N.

        Returns
        -------
        ndarray
            One value per number of demonstrations. For a sequence of prompts, one row per prompt.
        """
        prompts = listed(prompt, "prompt")
        if n_demos is None:
            lengths = {len(each.demos) for each in prompts}
            if len(lengths) > 1:
                raise InputError("prompts with different numbers of demonstrations need n_demos")
            n_demos = range(max(lengths, default=0) + 1)
        sizes = as_items("n_demos", n_demos, "whole numbers")
        groups = [[each.first(n) for n in sizes] for each in prompts]
        table = self._backend.log_probs(groups).reshape(len(prompts), len(sizes))
        return table[0] if isinstance(prompt, Prompt) else table


class WritingAdapter(Adapter[_Backend]):
    """An adapter whose model has tokens, and can write."""

    @overload
    def token_scores(
        self, prompts: Prompt, *, share_prefixes: bool | None = ...
    ) -> TokenScores: ...
    @overload
    def token_scores(
        self, prompts: Sequence[Prompt], *, share_prefixes: bool | None = ...
    ) -> list[TokenScores]: ...
    def token_scores(
        self, prompts: Prompts, *, share_prefixes: bool | None = None
    ) -> TokenScores | list[TokenScores]:
        """Score each token and each step of an answer, after the correct earlier ones.

        The arguments are those of `log_prob`.

        Returns
        -------
        TokenScores, or a list of them
        """
        found = self._backend.token_scores([listed(prompts)], _choice(share_prefixes))
        return one_or_all(prompts, found)

    @overload
    def generate(self, prompts: Prompt, *, max_tokens: int = ...) -> str: ...
    @overload
    def generate(self, prompts: Sequence[Prompt], *, max_tokens: int = ...) -> list[str]: ...
    def generate(self, prompts: Prompts, *, max_tokens: int = 128) -> str | list[str]:
        """Return the free-running greedy answer (Eq. 69), with its steps and without its stop.

        The answer ends at the first stop. If the prompt's own answers contain the stop, it ends
        instead at the stop that precedes a new question. If the generated tokens are those of the
        prompt's answer, that answer is returned. An answer that reaches `max_tokens` or the context
        length is truncated there.

        Returns
        -------
        str, or a list of them
        """
        most = checks.count("max_tokens", max_tokens, 1)
        answers = self._backend.continuations([(prompt, 0) for prompt in listed(prompts)], most)
        return one_or_all(prompts, [answer.text for answer in answers])


def _choice(share_prefixes: Any) -> bool | None:
    return None if share_prefixes is None else checks.flag("share_prefixes", share_prefixes)


def backend_of(model: Any) -> Backend:
    """Return the backend of one of our own models, or one for any other scorer."""
    if isinstance(model, Adapter):
        return model._backend
    # The chain functions need no log_prob of a model that scores tokens.
    can_score = hasattr(model, "log_prob") or hasattr(model, "token_scores")
    if can_score and hasattr(model, "metadata") and not isinstance(model, type):
        return ScorerBackend(model)
    advice = "; wrap a function in FunctionModel" if callable(model) else ""
    raise InputError(
        "model must be a Scorer, which has metadata and log_prob, or a model's name or a folder; "
        f"got {type(model).__name__}{advice}"
    )


def template_of(model: Any, options: Any) -> Any:
    """Return a model's template, if it has one. For a name, that is among its `options`."""
    if isinstance(model, str | os.PathLike):
        return (options if isinstance(options, Mapping) else {}).get("template", USUAL_TEMPLATE)
    return backend_of(model).metadata.get("template")


def listed(prompts: Prompts, name: str = "prompts") -> tuple[Prompt, ...]:
    """Return one prompt or several as a tuple."""
    items = (prompts,) if isinstance(prompts, Prompt) else as_items(name, prompts, "Prompts")
    for item in items:
        checks.instance("prompt", item, Prompt)
    return items


def one_or_all(prompts: Prompts, results: Any) -> Any:
    """Return the one result for one prompt, and all of them for a sequence."""
    if not isinstance(prompts, Prompt):
        return results
    return results[0].item() if isinstance(results, np.ndarray) else results[0]
