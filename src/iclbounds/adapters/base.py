"""What the library's own scorers share: they take one prompt or many, and they sweep."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Self, overload

import numpy as np

from iclbounds.adapters.inspection import Inspector
from iclbounds.core import checks
from iclbounds.core.checks import Floats
from iclbounds.core.errors import InputError
from iclbounds.core.prompt import Prompt, as_items

Prompts = Prompt | Sequence[Prompt]


class Adapter(ABC):
    """A `Scorer` that is built chiefly on one method, `_log_probs`."""

    inspector: Inspector

    @property
    @abstractmethod
    def metadata(self) -> dict[str, Any]:
        """What a measurement depends on."""

    @abstractmethod
    def _log_probs(self, groups: Sequence[Sequence[Prompt]], share_prefixes: bool | None) -> Floats:
        """Return ln q for all prompts in turn. Those of one group start alike."""

    @abstractmethod
    def _change_template(self, template: str) -> None:
        """Replace whatever depends on the template, on a copy that shares all the rest."""

    def with_template(self, template: str) -> Self:
        """Return a scorer of the same model under another template. The model is not copied."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        twin._change_template(template)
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
            Whether a `LanguageModel` runs what the prompts have in common once. By default it
            does where that saves work. A model that cannot gets plain passes either way.

        Returns
        -------
        float or ndarray
            A float for one prompt.
        """
        if share_prefixes is not None:
            checks.flag("share_prefixes", share_prefixes)
        return one_or_all(prompts, self._log_probs([listed(prompts)], share_prefixes))

    def sweep(self, prompt: Prompts, *, n_demos: Sequence[int] | None = None) -> Floats:
        """Return `log_prob` with the first 0, 1, ..., N demonstrations.

        A `LanguageModel` does so in one shared pass.

        Parameters
        ----------
        prompt : Prompt or sequence of Prompt
        n_demos : sequence of int, optional
            Only these numbers of demonstrations.

        Returns
        -------
        ndarray
            For a sequence, with a row for each prompt.
        """
        prompts = listed(prompt, "prompt")
        if n_demos is None:
            lengths = {len(each.demos) for each in prompts}
            if len(lengths) > 1:
                raise InputError("prompts with different numbers of demonstrations need n_demos")
            n_demos = range(max(lengths, default=0) + 1)
        sizes = as_items("n_demos", n_demos, "whole numbers")
        groups = [[each.first(n) for n in sizes] for each in prompts]
        table = self._log_probs(groups, True).reshape(len(prompts), len(sizes))
        return table[0] if isinstance(prompt, Prompt) else table


def log_probs_by_group(adapter: Adapter, groups: Sequence[Sequence[Prompt]]) -> Floats:
    """Return ln q for all prompts in turn, where each group may share one row of a pass."""
    return adapter._log_probs(groups, True)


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
