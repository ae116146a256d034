"""Which of a model's own answers can be trusted, where the right answer is unknown."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from iclbounds.backends.requests import Request
from iclbounds.confidence import selective
from iclbounds.confidence.repeats import Flags, repeats_among
from iclbounds.confidence.threshold_grids import DecimalGrid
from iclbounds.core import checks
from iclbounds.core.content import digest
from iclbounds.core.errors import InputError
from iclbounds.core.printing import confidence, counted, in_full, percent_rounded_up
from iclbounds.core.prompt import Prompt
from iclbounds.files.atomic import FileName
from iclbounds.runs import probe
from iclbounds.runs.runner import Runner
from iclbounds.runs.trial import Trial
from iclbounds.runs.workers import Model
from iclbounds.studies.chains.final_answers import AnswerRule, FinalAnswer, Same
from iclbounds.studies.chains.judging import GivenChain, step_separator
from iclbounds.studies.chains.problems import checked_problems, steps
from iclbounds.studies.result import Finding, Result, Tables, figure
from iclbounds.studies.rows import Row, column_of
from iclbounds.studies.same_inputs import identity_for
from iclbounds.text.answer_reading import Continuation
from iclbounds.text.template import has_nested_field, input_text


@dataclass(frozen=True, kw_only=True, repr=False)
class Trust(Result):
    """The `Result` of `when_to_trust`. Print it for the finding."""

    _KIND, _MAIN_TABLE = "trust", "threshold"

    _model: tuple[Model, Mapping[str, Any] | None] | None = field(default=None, compare=False)

    @property
    def title(self) -> str:
        """The heading of its report."""
        return f"When to trust {self.metadata.get('model', 'a model')}"

    def _check_settings(self) -> None:
        checks.real("risk", self.settings["risk"], checks.OPEN_UNIT)
        for name in ("score", "wrong"):
            checks.reals(name, column_of(self.measurements["labelled"], name), checks.NON_NEGATIVE)

    def _cuts(self) -> selective.Cuts:
        labelled, others = self.measurements["labelled"], self.measurements.get("unlabelled")
        return selective.cuts_of(
            column_of(labelled, "score"),
            column_of(labelled, "wrong"),
            # Format version 3 has no such column, and no repeats.
            np.array([row.get("is_repeat", False) for row in labelled], dtype=bool),
            column_of(others, "score") if others else None,
            DecimalGrid(),
        )

    def _analyse(self) -> Tables:
        cuts, scores = self._cuts(), column_of(self.measurements["labelled"], "score")
        place = selective.loosest_passing(cuts, self.settings["risk"], self.delta)
        chosen = math.inf if place is None else max(0.0, float(cuts.thresholds[place]))
        distinct = dict.fromkeys(zip(*(each.tolist() for each in cuts[:3]), strict=True))
        return {
            "threshold": [{"threshold": chosen, "share_accepted": np.mean(scores >= chosen)}],
            "cuts": [
                {"threshold": max(0.0, t), "share_accepted": k / len(scores), "share_wrong": e / k}
                for t, k, e in distinct
                if k
            ],
        }

    @property
    def threshold(self) -> float:
        """The lowest probability at which the model's answer is accepted; inf accepts none."""
        return float(self.tables["threshold"][0]["threshold"])

    def accepts(
        self,
        prompts: Prompt | Sequence[Prompt],
        *,
        model: Model | None = None,
        model_options: Mapping[str, Any] | None = None,
    ) -> bool | Flags:
        """Return whether the model's own answer to each prompt is accepted.

        The prompts need no answer; if a prompt has one, it is ignored. A result that was opened
        from a file needs the `model` again. That model must have the same weights or, if its
        weights cannot be hashed, the same metadata. The weights are hashed at each call, so give
        many prompts at once.
        """
        asked = checked_problems("prompts", [prompts] if isinstance(prompts, Prompt) else prompts)
        if model is None and self._model is None:
            raise InputError(
                "a stored result holds no model; pass the model that it was computed for as model="
            )
        model, model_options = (
            self._model if model is None and self._model else (model, model_options)
        )
        assert model is not None
        before = {"metadata": self.metadata, "weights": self.settings.get("weights")}
        with Runner(model, model_options=model_options) as runner:
            # Version 0.3.0 stored no "weights", and its threshold is for its own text.
            if self.settings.get("lists_as_python", "weights" not in self.settings):
                runner.show_lists_as_python()
            answers = _own_answers(runner, asked, self.settings["max_tokens"])
        now = runner.outcome.identity.description
        if change := probe.changed_setting(before, now) or (
            before["weights"] and probe.changed_weights(before, now)
        ):
            raise InputError(f"the threshold is for another model: {change}")
        accepted = np.array([_score(answer) >= self.threshold for answer in answers])
        return bool(accepted[0]) if isinstance(prompts, Prompt) else accepted

    @property
    def _n_unfinished(self) -> int:
        return sum(row.get("unfinished", False) for row in self.measurements["labelled"])

    def _rule(self, cuts: selective.Cuts) -> str:
        labelled, risk = self.measurements["labelled"], self.settings["risk"]
        count, accepted = len(labelled), [row for row in labelled if row["score"] >= self.threshold]
        prompts, percent = counted(count, "labelled prompt"), percent_rounded_up(risk, 6)
        if self.threshold < math.inf:
            n_wrong = sum(row["wrong"] for row in accepted)
            which = "every answer"
            if self.threshold:
                which = f"an answer whose probability is at least {in_full(self.threshold)}"
            return (
                f"Accept {which}. With {confidence(self.delta)} confidence, at most {percent} of "
                f"the accepted answers are wrong. On the {prompts}, this rule accepts "
                f"{counted(len(accepted), 'answer')}, with {n_wrong} wrong."
            )
        opening = f"No threshold could be guaranteed from {prompts}, so the rule accepts nothing"
        if self._n_unfinished > count / 2:
            return f"{opening}. Most answers did not end within max_tokens."
        if (needed := selective.labelled_needed(cuts, risk, self.delta)) is not None:
            return f"{opening}. About {needed:,} distinct prompts like these may be enough."
        if np.all(cuts.wrong >= risk * cuts.accepted):
            return (
                f"{opening}: at each tested threshold, about {percent} or more of the accepted "
                "answers were wrong."
            )
        return f"{opening}. Even a million such prompts may be too few for a risk of {percent}."

    def _sentences(self) -> Iterator[str]:
        cuts, count = self._cuts(), len(self.measurements["labelled"])
        yield self._rule(cuts)
        if self._n_unfinished:
            yield (
                f"{self._n_unfinished} of {count} answers did not end within "
                f"max_tokens={self.settings['max_tokens']}, and count as wrong. Raise max_tokens."
            )
        if cuts.size < count:
            yield (
                f"The labelled prompts hold only {cuts.size:,} distinct queries. A repeated query "
                "keeps its weight in the share of wrong answers, but does not count as a further "
                "sample."
            )
        yield (
            "The score is the probability of the model's own greedy answer. The guarantee is on "
            "the share of wrong answers among the accepted ones, for prompts from the same "
            "distribution as the labelled prompts."
        )

    def _sections(self) -> Iterator[Finding]:
        yield Finding(
            table="cuts",
            heading="How many of the accepted answers are wrong?",
            note="Measured on the labelled prompts, at each threshold that was tested.",
            draw=figure("plot_trust", self),
        )

    def _paper_table(self) -> tuple[list[Row], str]:
        rows = [row | {"threshold": self.threshold} for row in self.tables["threshold"]]
        return rows, " ".join(self.answers)


def _score(answer: Row) -> float:
    return math.exp(float(answer["log_prob"]))


def _own_answers(runner: Runner, prompts: Sequence[Prompt], max_tokens: int) -> list[Row]:
    # Without their answers, so that labelled prompts and new ones are treated alike.
    questions = [replace(prompt, answer=None) for prompt in prompts]
    requests = [Request("own_answer", each, {"max_tokens": max_tokens}) for each in questions]
    runner.start(Trial({"answers": requests}, examples=questions[:1]))
    return runner.answers(requests)


def _model_record(runner: Runner, prompts: Sequence[Prompt]) -> dict[str, Any]:
    """Return what `Trust.accepts` needs beside the metadata: the hash, and any older text."""
    record = {"weights": runner.outcome.identity.description["weights"]}
    inputs = (x for prompt in prompts for x in (prompt.query, prompt.demos))
    if runner.store.lists_as_python and any(map(has_nested_field, inputs)):
        record["lists_as_python"] = True
    return record


def when_to_trust(
    model: Model,
    prompts: Sequence[Prompt],
    *,
    risk: float = 0.1,
    delta: float = 0.05,
    unlabelled: Sequence[Prompt] | None = None,
    final_answer: FinalAnswer | None = None,
    same: Same | None = None,
    max_tokens: int = 32,
    model_options: Mapping[str, Any] | None = None,
    checkpoint: FileName | None = None,
    executor: Executor | None = None,
    progress: bool = False,
) -> Trust:
    """Find a threshold on an answer's probability above which the model is rarely wrong.

    With probability 1 − δ over the labelled prompts, P(wrong | accepted) ≤ `risk` on new prompts
    from the same distribution. The method is `iclbounds.selective_threshold` on the probability of
    each greedy answer. An answer that is empty, or does not end, has the score 0. Each tested
    threshold has at most 15 significant digits, and the chosen one is printed in full.

    Parameters
    ----------
    model : Scorer, or the name or folder of a LanguageModel
        It must be able to generate.
    prompts : sequence of Prompt
        With answers, and drawn independently. Take some hundreds. A repeated query keeps its
        weight in the share of wrong answers, but only distinct ones count as samples.
    risk, delta : float, default 0.1 and 0.05
    unlabelled : sequence of Prompt, optional
        Further prompts, drawn in the same way, which need no answers. They place the tested
        thresholds, so that more answers can be accepted. They may share queries with `prompts`.
    final_answer, same
        As in `chain_guarantee`.
    max_tokens : int, default 32
        The maximum number of tokens in the model's own answer.
    model_options, checkpoint, executor, progress
        As in `run_study`.

    Returns
    -------
    Trust

    Examples
    --------
    >>> import iclbounds as ib
    >>> from iclbounds.studies import when_to_trust
    >>> class Doubler:
    ...     metadata = {"model": "doubler"}
    ...     def generate(self, prompts, max_tokens):
    ...         return [str(2 * p.query if p.query < 100 else 0) for p in prompts]
    ...     def log_prob(self, prompts):
    ...         return [-p.query / 100 for p in prompts]
    >>> trust = when_to_trust(Doubler(), [ib.Prompt([], i, 2 * i) for i in range(200)])
    >>> trust.accepts([ib.Prompt([], 7.5), ib.Prompt([], 150.5)]).tolist()
    [True, False]
    """
    labelled = checked_problems("prompts", prompts)
    others = () if unlabelled is None else checked_problems("unlabelled", unlabelled)
    level, rule = checks.real("delta", delta, checks.OPEN_UNIT), AnswerRule(final_answer, same)
    limit = checks.count("max_tokens", max_tokens, 1)
    settings = {"risk": checks.real("risk", risk, checks.OPEN_UNIT), "max_tokens": limit}
    runner = Runner(model, checkpoint, executor, model_options=model_options, progress=progress)
    _refuse_unanswered(labelled)
    identity = identity_for(model, model_options)
    is_repeat = repeats_among([identity(prompt.query) for prompt in labelled]).tolist()
    with runner:
        runner.resume({"kind": "trust", "prompts_digest": digest([labelled, others])}, ())
        answers = _own_answers(runner, [*labelled, *others], limit)
    separator, tables = step_separator(runner.metadata), dict[str, list[Row]]()
    for index, (prompt, answer) in enumerate(zip([*labelled, *others], answers, strict=True)):
        row = {
            "query": input_text(prompt.query),
            "written": answer["text"],
            "score": _score(answer),
            "unfinished": not answer["has_ended"],
        }
        if index < len(labelled):
            given = GivenChain([str(step) for step in steps(prompt)], separator, rule)
            is_right = given.ends_well(Continuation(answer["text"], answer["has_ended"]))
            row |= {"answer": given.answer, "wrong": not is_right, "is_repeat": is_repeat[index]}
        tables.setdefault("labelled" if index < len(labelled) else "unlabelled", []).append(row)
    return Trust(
        settings=settings | _model_record(runner, labelled),
        metadata=runner.metadata,
        measurements=tables,
        delta=level,
        example=runner.outcome.examples[0],
        warnings=tuple(runner.warnings),
        _model=(model, model_options),
    )


def _refuse_unanswered(labelled: Sequence[Prompt]) -> None:
    for index, prompt in enumerate(labelled):
        if prompt.answer in (None, ()):
            raise InputError(
                f"each of prompts needs an answer, but the prompt at index {index} has none"
            )
