"""Problems whose answers are chains: their steps, and their pairing."""

import reprlib
from collections import Counter
from collections.abc import Sequence
from typing import Any

from iclbounds.confidence.repeats import Flags, repeats_among
from iclbounds.core import checks
from iclbounds.core.errors import InputError
from iclbounds.core.prompt import Prompt, as_items
from iclbounds.studies.chains.final_answers import AnswerRule
from iclbounds.studies.same_inputs import Identity, identity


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


def _final_answer(prompt: Prompt, rule: AnswerRule) -> str:
    texts = [str(step) for step in steps(prompt)] or [""]
    return rule.pick(texts, "\n") or texts[-1].strip()


def repeated_problems(prompts: Sequence[Prompt], rule: AnswerRule, same: Identity) -> Flags:
    """Return which prompts have the query and the final answer of an earlier one."""
    return repeats_among([(same(p.query), identity(_final_answer(p, rule))) for p in prompts])


def refuse_unpaired(
    name: str, prompts: Sequence[Prompt], direct: Sequence[Prompt], rule: AnswerRule
) -> None:
    """Refuse problems that are not those of `direct`, in order. A query may be worded anew."""
    if len(prompts) != len(direct):
        raise InputError(
            f"{name!r} has {len(prompts)} prompts and direct has {len(direct)}; "
            "they must be the same problems"
        )
    asked = Counter(str(prompt.query) for prompt in direct)
    is_shuffled = asked == Counter(str(prompt.query) for prompt in prompts)
    for index, (own, other) in enumerate(zip(prompts, direct, strict=True)):
        query = str(own.query)
        if query == str(other.query):
            continue
        ends_alike = rule.same(_final_answer(own, rule), _final_answer(other, rule))
        if is_shuffled or asked[query] == 1 or not ends_alike:
            raise InputError(
                f"{name!r} and direct must be the same problems in the same order, but at index "
                f"{index} they have the queries {reprlib.repr(own.query)} and "
                f"{reprlib.repr(other.query)}"
            )
