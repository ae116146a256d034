"""Problems whose answers are chains: their steps, their pairing, and their final answers."""

import re
import reprlib
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from iclbounds.core import checks
from iclbounds.core.errors import InputError
from iclbounds.core.prompt import Prompt, as_items
from iclbounds.studies.engine.probe import inspector_of

if TYPE_CHECKING:
    from iclbounds.adapters import LanguageModel

_FEW_MORE_TOKENS = 8


def checked_problems(name: str, prompts: Sequence[Prompt]) -> tuple[Prompt, ...]:
    """Return at least one prompt."""
    problems = as_items(name, prompts, "Prompts")
    if not problems:
        raise InputError(f"{name} must hold at least one Prompt, got none")
    for prompt in problems:
        checks.instance(f"each of {name}", prompt, Prompt)
    return problems


def steps(prompt: Prompt) -> tuple[Any, ...]:
    """Return the steps of the prompt's answer; a plain answer is one step."""
    return prompt.answer if isinstance(prompt.answer, tuple) else (prompt.answer,)


def refuse_unpaired(name: str, prompts: Sequence[Prompt], direct: Sequence[Prompt]) -> None:
    """Refuse problems that are not those of `direct`, in order. A query may be worded anew."""
    if len(prompts) != len(direct):
        raise InputError(
            f"{name!r} has {len(prompts)} prompts and direct has {len(direct)}; "
            "they must be the same problems"
        )
    asked = Counter(str(prompt.query) for prompt in direct)
    is_shuffled = asked == Counter(str(prompt.query) for prompt in prompts)
    for index, (own, other) in enumerate(zip(prompts, direct, strict=True)):
        query, finals = (
            str(own.query),
            {str(steps(p)[-1]).strip() for p in (own, other) if steps(p)},
        )
        if query != str(other.query) and (is_shuffled or asked[query] == 1 or len(finals) > 1):
            raise InputError(
                f"{name!r} and direct must be the same problems in the same order, and at index "
                f"{index} they have the queries {reprlib.repr(own.query)} and "
                f"{reprlib.repr(other.query)}"
            )


def ends_well(lm: "LanguageModel", prompts: Sequence[Prompt], n_tokens: int) -> list[bool]:
    """Return whether each free-running chain ends in its last step. A right one has `n_tokens`."""
    most = 2 * n_tokens + _FEW_MORE_TOKENS
    texts = lm.generate(prompts, max_tokens=most)
    right = [i for i, text in enumerate(texts) if _is_final(lm, prompts[i], text)]
    # A chain that was cut off after the right answer had not ended there.
    longer = lm.generate([prompts[i] for i in right], max_tokens=most + _FEW_MORE_TOKENS)
    ended = {i for i, text in zip(right, longer, strict=True) if text == texts[i]}
    return [i in ended for i in range(len(prompts))]


def _is_final(lm: "LanguageModel", prompt: Prompt, text: str) -> bool:
    inspector = inspector_of(lm)
    last = (inspector.last_step(prompt) if inspector else str(steps(prompt)[-1])).strip()
    if len(steps(prompt)) == 1:
        return text.strip() == last
    separator = re.escape(lm.metadata["step_separator"])
    return bool(re.search(rf"(?:\A|{separator})\s*{re.escape(last)}\s*\Z", text))
