"""Asks which steps are not the greedy tokens, and then what the model writes there."""

from collections.abc import Mapping, Sequence
from typing import Any

from iclbounds.backends.requests import Request
from iclbounds.core.prompt import Prompt
from iclbounds.runs.runner import Runner
from iclbounds.studies.chains.final_answers import AnswerRule
from iclbounds.studies.chains.judging import (
    GivenChain,
    Judgement,
    after_right_steps,
    judged,
    step_separator,
)
from iclbounds.studies.rows import Row
from iclbounds.text.answer_reading import Continuation
from iclbounds.text.template import input_text

_FEW_MORE_TOKENS = 8
_LEAST_LIMIT, _LIMIT_PER_TOKEN = 512, 8

#: A problem's place, and the number of its right steps that the model is given.
_Start = tuple[int, int]


def chain_rows(
    runner: Runner, prompts: Sequence[Prompt], rule: AnswerRule, max_tokens: int | None
) -> list[Row]:
    """Return a row for each problem."""
    chains = runner.answers(Request("step_errors", prompt) for prompt in prompts)
    separator = step_separator(runner.metadata)
    written: dict[_Start, Any] = {}
    if "generate" in runner.outcome.operations:
        written = _written(runner, prompts, chains, separator, max_tokens)
    rows = []
    for i, (prompt, chain) in enumerate(zip(prompts, chains, strict=True)):
        suspects = chain["errors"]
        judgement = Judgement(suspects, None if any(suspects) else False)
        if free := written.get((i, 0)):
            texts = {
                k: Continuation(each["text"], each["has_ended"])
                for k in range(len(suspects))
                if (each := written.get((i, k)))
            }
            judgement = judged(suspects, GivenChain(free["right_steps"], separator, rule), texts)
        rows.append(
            {
                "query": input_text(prompt.query),
                "written": free and free["text"],
                "step_errors": judgement.step_errors,
                "answer_error": judgement.answer_error,
                "unfinished": judgement.is_unfinished,
                "is_exact": chain["is_exact"],
            }
        )
    return rows


def _written(
    runner: Runner,
    prompts: Sequence[Prompt],
    chains: Sequence[Row],
    separator: str,
    max_tokens: int | None,
) -> dict[_Start, Any]:
    """Return each doubtful chain as it runs freely, and from each doubtful step that it misses."""

    def write(limits: Mapping[_Start, int]) -> dict[_Start, Any]:
        requests = [
            Request("generate", prompts[i], {"max_tokens": limit} | ({"n_given": k} if k else {}))
            for (i, k), limit in limits.items()
        ]
        return dict(zip(limits, runner.answers(requests), strict=True))

    lengths = {
        i: chain["n_tokens"] or len(str(prompts[i].answer))
        for i, chain in enumerate(chains)
        if any(chain["errors"])
    }
    most = {i: max_tokens or _full_limit(length) for i, length in lengths.items()}
    # Most chains end early, and a server writes on to the limit, so a short try comes first.
    written = write({(i, 0): min(most[i], _short_limit(length)) for i, length in lengths.items()})
    written |= write({(i, 0): most[i] for i in most if not written[i, 0]["has_ended"]})
    limits = {}
    for i, length in lengths.items() if "n_given" in runner.outcome.operations else ():
        steps = written[i, 0]["right_steps"]
        reached = len(after_right_steps(steps, separator, written[i, 0]["text"]))
        for k in range(reached, len(steps)):
            if chains[i]["errors"][k]:
                limits[i, k] = _short_limit(length * len(steps[k]) // max(1, len("".join(steps))))
    return written | write(limits)


def _short_limit(n_tokens: int) -> int:
    """Return a limit of over twice `n_tokens`: a power of two, so that requests share a call."""
    return 1 << (2 * n_tokens + _FEW_MORE_TOKENS - 1).bit_length()


def _full_limit(n_tokens: int) -> int:
    return max(_LEAST_LIMIT, 1 << (_LIMIT_PER_TOKEN * n_tokens - 1).bit_length())
