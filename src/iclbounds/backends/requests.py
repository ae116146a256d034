"""One question to a model, known by its content."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from iclbounds.core import checks
from iclbounds.core.content import digest
from iclbounds.core.errors import InputError
from iclbounds.core.prompt import Prompt, as_items

#: For each operation: the least and the most prompts, and its options beside "template".
_SHAPES: dict[str, tuple[int, float, set[str]]] = {
    "log_prob": (1, 1, set()),
    "greedy": (1, 1, set()),
    "write_on": (1, 1, {"tokens"}),  # asked by a run, where a score leaves "greedy" open
    "choice": (2, float("inf"), set()),
    "token_scores": (1, 1, set()),
    "step_errors": (1, 1, set()),
    "generate": (1, 1, {"max_tokens", "n_given"}),
    "own_answer": (1, 1, {"max_tokens"}),
    "gradient": (1, 1, set()),
    "path": (2, 2, set()),
}


@dataclass(frozen=True, init=False, eq=False)
class Request:
    """One request to a model. A study sends each distinct request only once.

    Parameters
    ----------
    op : str
        What is asked, and what the answer is:

        - "log_prob": the answer's log-probability, as a float.
        - "greedy": a dict with that "log_prob", whether greedy decoding's text "is_right", what
          is known to be "written", and whether that "is_whole". What the model cannot tell is None.
        - "choice": a dict with the "error" and the "loss" of the first prompt among all.
        - "token_scores": a dict with the answer's "tokens" and their "log_probs".
        - "step_errors": a dict with the "errors" of a chain's steps, token by token.
        - "generate": a dict with the greedy "text", and whether it "has_ended".
        - "own_answer": the same, with that text's own "log_prob".
        - "gradient": a dict with the members of `InstructionGradient`.
        - "path": a dict with the "slope" between two prompts.
    prompts : Prompt or sequence of Prompt
    options : dict, optional
        A "template" in place of the model's own; for "generate", also "max_tokens".

    Examples
    --------
    >>> import iclbounds as ib
    >>> from iclbounds.studies import Request
    >>> len({Request("log_prob", ib.Prompt([], "go", answer)) for answer in ("went", "went", "go")})
    2
    """

    op: str
    prompts: tuple[Prompt, ...]
    options: Mapping[str, Any]

    def __init__(
        self, op: str, prompts: Prompt | Sequence[Prompt], options: Mapping[str, Any] | None = None
    ) -> None:
        least, most, allowed = _SHAPES[checks.one_of("op", op, _SHAPES)]
        listed = (
            (prompts,) if isinstance(prompts, Prompt) else as_items("prompts", prompts, "Prompts")
        )
        for prompt in listed:
            checks.instance("each of prompts", prompt, Prompt)
        if not least <= len(listed) <= most:
            more = " or more" * (most > least)
            raise InputError(
                f"the number of prompts must be {least}{more} for {op!r}, got {len(listed)}"
            )
        if unknown := set(options or ()) - allowed - {"template"}:
            raise InputError(f"{op!r} has no option {min(map(str, unknown))!r}")
        vars(self).update(op=op, prompts=listed, options=dict(options or {}))

    @functools.cached_property
    def key(self) -> str:
        """A hash of its content. Checkpoints store it, so its value must never change."""
        return digest([self.op, self.prompts, sorted(self.options.items())])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Request) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)
