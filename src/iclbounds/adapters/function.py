"""A user's own scoring function as a model."""

import reprlib
from collections.abc import Callable, Iterable, Sequence

from iclbounds.adapters.base import Adapter, listed
from iclbounds.backends.function import FunctionBackend
from iclbounds.backends.results import StepErrors
from iclbounds.core import checks
from iclbounds.core.errors import InputError
from iclbounds.core.prompt import Prompt
from iclbounds.text.layout import Layout
from iclbounds.text.text_pairs import TextLayout, TextPair


class FunctionModel(Adapter[FunctionBackend]):
    r"""Makes a `Scorer` of your own function, which gives ln P(continuation | context).

    Spaces before the answer, and the stop after it, belong to the continuation. The function
    does the tokenising, so if the task's data contains the text of a control token, the function
    must encode it as plain text.

    Parameters
    ----------
    score : callable
        Takes a list of (context, continuation) pairs, and returns the natural log of each
        continuation's probability. It may return (log-probability, is_greedy) pairs instead, as
        lm-evaluation-harness does, which makes the errors of a chain's steps exact.
    name : str
        Names the model in reports. A checkpoint resumes only under the same name.
    template, separator, step_separator, stop
        As in `LanguageModel`. A default stop that ends in several whitespace characters, such
        as a blank line, is refused, since its tokens depend on what follows.
    bos, chat, system
        These need a tokenizer, so they are refused if set.

    Examples
    --------
    >>> import iclbounds as ib
    >>> from iclbounds.adapters import FunctionModel
    >>> def score(pairs):
    ...     print(pairs)
    ...     return [-0.5] * len(pairs)
    >>> FunctionModel(score, name="mine").log_prob(ib.Prompt([("go", "went")], "eat", "ate"))
    [('go -> went\neat ->', ' ate\n')]
    -0.5
    """

    def __init__(
        self,
        score: Callable[[list[TextPair]], Iterable[float] | Iterable[tuple[float, bool]]],
        *,
        name: str,
        template: str = "{x} -> {y}",
        separator: str = "\n",
        step_separator: str = "; ",
        stop: str | None = None,
        bos: bool | None = None,
        chat: bool | str = False,
        system: str | None = None,
    ) -> None:
        if not callable(score):
            raise InputError(f"score must be a function, got {reprlib.repr(score)}")
        if not isinstance(name, str) or not name.strip():
            raise InputError(f"name must be text that is not empty, got {reprlib.repr(name)}")
        if bos is not None and checks.flag("bos", bos):
            raise InputError("bos needs a tokenizer; let the function add the BOS token")
        layout = Layout(
            template=template, separator=separator, step_separator=step_separator, stop=stop
        )
        self._backend = FunctionBackend(score, name, TextLayout(layout, chat=chat, system=system))

    def step_errors(self, prompts: Sequence[Prompt]) -> list[StepErrors]:
        """Return which steps of each answer are wrong, after the correct earlier ones.

        Unless the function returns is_greedy flags, a step counts as wrong if its probability is at
        most one half. That can only overstate the errors.
        """
        return [errors for errors, _ in self._backend.step_errors(listed(prompts))]
