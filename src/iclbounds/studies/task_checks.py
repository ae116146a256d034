"""Checks a study's task, instructions and candidates."""

import reprlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from iclbounds.core import checks
from iclbounds.core.errors import InputError
from iclbounds.core.prompt import as_items, as_pairs, has_fields
from iclbounds.studies.chains.final_answers import as_number
from iclbounds.studies.plan import USUAL_COUNTS, Pair, Plan
from iclbounds.studies.same_inputs import Identity, identity
from iclbounds.text.template import Template, input_text

USUAL_N_DEMOS = (0, 1, 2, 4, 8, 16)
_LONGEST_TEXT = 10**6
_MOST_PROMPTS = 10**6
_MOST_PAIRS = 10**8


def _too_long(name: str, text: str) -> InputError:
    return InputError(
        f"{name} has {len(text):,} characters, and the limit is {_LONGEST_TEXT:,}, since it must "
        f"fit the model's context length: {reprlib.repr(text)}"
    )


def _is_empty(cell: Any) -> bool:
    """Return whether a cell has no text. Of several fields, some may be empty."""
    if has_fields(cell):
        return all(_is_empty(value) for _, value in cell.items())
    return all(map(_is_empty, cell)) if isinstance(cell, list | tuple) else not str(cell).strip()


def checked_pairs(name: str, pairs: Any) -> list[Pair]:
    """Return (input, output) pairs, none of which has an empty cell."""
    given = list(pairs) if isinstance(pairs, Iterator) else pairs
    items = as_pairs(name, given)
    if not items:
        raise InputError(f"{name} must hold at least one (input, output) pair, got none")
    for i, pair in enumerate(items):
        for cell in pair:
            text = input_text(cell)
            if _is_empty(cell):
                raise InputError(f"{name}[{i}] has an empty cell: {reprlib.repr(pair)}")
            if len(text) > _LONGEST_TEXT:
                raise _too_long(f"a cell in row {i + 1} of {name} (index {i})", text)
    for i, (_, output) in enumerate(given):
        if isinstance(output, list) and len(output) > 1:
            raise InputError(
                f"the output {reprlib.repr(output)} of {name}[{i}] is a list, which could mean "
                "either several accepted answers or the steps of one answer. Give one answer, or "
                "a tuple of steps"
            )
    return list(items)


def checked_wordings(name: str, wordings: str | Sequence[str]) -> list[str]:
    """Return one instruction or several as a list without repeats."""
    items = (wordings,) if isinstance(wordings, str) else as_items(name, wordings, "instructions")
    for item in items:
        if not isinstance(item, str) or not item.strip():
            raise InputError(f"each of {name} must be text that is not empty, got {item!r}")
        if len(item) > _LONGEST_TEXT:
            raise _too_long(f"an instruction in {name}", item)
    return list(dict.fromkeys(items))


def checked_sizes(
    n_demos: Sequence[int] | None, task: list[Pair], queries: list[Pair] | None, same: Identity
) -> list[int]:
    """Return the numbers of demonstrations in rising order; for None, the usual ones."""
    counts = Counter(same(x) for x, _ in task)
    most = len(task) - max((counts[same(x)] for x, _ in queries) if queries else counts.values())
    if n_demos is None:
        return [n for n in USUAL_N_DEMOS if n <= most]
    sizes = sorted({checks.count("n_demos", n) for n in as_items("n_demos", n_demos, "counts")})
    if not sizes or sizes[-1] > most:
        raise InputError(
            f"n_demos must hold numbers from 0 to {most}, because a query may leave only {most} "
            f"of the task's {len(task)} rows as demonstrations; got {sizes}"
        )
    return sizes


def checked_candidates(candidates: Any) -> dict[str, list[Pair]]:
    """Return sets of demonstrations by name."""
    if candidates is None:
        return {}
    checks.instance("candidates", candidates, Mapping)
    return {
        str(name): checked_pairs(f"candidates[{name!r}]", demos)
        for name, demos in candidates.items()
    }


def refuse_no_query(plan: Plan) -> None:
    """Refuse candidates that leave no row of the task as a query."""
    shown = {plan.identity(x) for demos in plan.candidates.values() for x, _ in demos}
    if all(plan.identity(x) in shown for x, _ in plan.asked):
        raise InputError("every input of the task is in some candidate set, so no query is left")


def _label_key(text: str) -> object:
    """Return what two spellings of one label share, as "Yes" and "yes." or "1" and "1.0" do."""
    return as_number(text) or identity(text).removesuffix(".")


def checked_labels(labels: Any, task: list[Pair]) -> tuple[Any, ...]:
    """Return two or more labels that hold every output; for True, the task's own outputs."""
    if labels is None or labels is False:
        return ()
    given = [y for _, y in task] if labels is True else as_items("labels", labels, "labels")
    by_text = {str(label): label for label in given}
    if len(by_text) < 2 or not all(text.strip() for text in by_text) or None in by_text.values():
        raise InputError(
            "labels must be two or more labels, none of them empty; got "
            f"{reprlib.repr(list(by_text))}"
        )
    spelt: dict[object, str] = {}
    for text in by_text:
        if (other := spelt.setdefault(_label_key(text), text)) != text and labels is True:
            raise InputError(
                f"the outputs {other!r} and {text!r} look like one label. Spell them alike or, if "
                "they are two classes, list every label in labels= (--labels)"
            )
    for index, (_, output) in enumerate(task):
        if str(output) not in by_text:
            raise InputError(
                f"the output {reprlib.repr(output)} in row {index + 1} of the task (index {index}) "
                f"is not among the labels {reprlib.repr(list(by_text))}"
            )
    return tuple(by_text[text] for text in sorted(by_text))


def checked_templates(templates: Any) -> tuple[str, ...]:
    """Return none, or two or more distinct templates."""
    if templates is None:
        return ()
    given = as_items("templates", templates, "templates")
    for template in given:
        Template(template)
    if len(set(given)) < 2:
        raise InputError(f"templates must hold two or more to compare, got {list(given)}")
    return tuple(dict.fromkeys(given))


def checked_n_prompts(
    n_prompts: int | None, max_prompts: int | None, n_queries: int, *, each_once: bool, sharp: bool
) -> int:
    """Return the prompts to start with, and refuse two ways of choosing their number."""
    if each_once:
        given = {"n_prompts": n_prompts, "max_prompts": max_prompts, "sharp": sharp or None}
        for name in (name for name, value in given.items() if value is not None):
            raise InputError(
                f"each_once asks every query once, so it cannot be combined with {name}"
            )
        return n_queries
    if max_prompts is None:
        return checks.count(
            "n_prompts", USUAL_COUNTS["n_prompts"] if n_prompts is None else n_prompts, 1
        )
    if sharp:
        raise InputError(
            "sharp needs a number of prompts fixed beforehand, so it cannot be combined with "
            "max_prompts"
        )
    if n_prompts is None:
        return min(USUAL_COUNTS["n_prompts"], max_prompts)
    if (first := checks.count("n_prompts", n_prompts, 1)) > max_prompts:
        raise InputError(f"max_prompts must be at least n_prompts, {first}; got {max_prompts}")
    return first


def refuse_oversize(plan: Plan) -> None:
    """Refuse more prompts than memory should hold, since all are drawn before the first batch."""
    for_loss = sum(map(plan.n_prompts_in, plan.formats))
    for_formats = (
        (plan.max_prompts or 0)
        + for_loss
        + len(plan.formats)
        + (len(plan.formats) - 1) * plan.n_gradients
    )
    for_a_set = plan.n_prompts * plan.n_orderings + 2 * min(plan.n_paths, plan.n_prompts)
    prompts = for_formats + for_a_set * len(plan.candidates)
    demos = for_formats * plan.n_demos[-1] + for_a_set * sum(map(len, plan.candidates.values()))
    # The later measurements hold a prompt for each N, and labels one for each label too.
    sweeps = for_loss * len(plan.labels) + plan.n_prompts * (len(plan.templates) + 2 * plan.shuffle)
    sweeps += plan.n_prompts * len(plan.templates) * len(plan.labels)
    among_labels = plan.n_prompts * plan.n_orderings * len(plan.labels)
    prompts += among_labels * len(plan.candidates)
    demos += among_labels * sum(map(len, plan.candidates.values()))
    prompts, demos = prompts + sweeps * len(plan.n_demos), demos + sweeps * sum(plan.n_demos)
    refuse_too_many(prompts, demos, "n_prompts, n_other, n_gradients, n_orderings or n_demos")


def refuse_too_many(prompts: int, demos: int, to_lower: str) -> None:
    """Refuse a study past the stated limits."""
    if prompts > _MOST_PROMPTS or demos > _MOST_PAIRS:
        raise InputError(
            f"the study has {prompts:,} prompts with {demos:,} demonstrations in all, and the "
            f"limits are {_MOST_PROMPTS:,} and {_MOST_PAIRS:,}; lower {to_lower}"
        )
