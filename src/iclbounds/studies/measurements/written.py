"""What the model writes where it gives the right answer almost no probability."""

import contextlib
import math
import reprlib
from collections.abc import Iterator

import numpy as np

from iclbounds.backends.base import SURELY_GREEDY
from iclbounds.backends.requests import Request
from iclbounds.core.errors import UnsupportedError
from iclbounds.studies.draws import Draws
from iclbounds.studies.measurement import Answers
from iclbounds.studies.measurements.common import BuiltIn, Measured, main_format
from iclbounds.studies.result import Finding
from iclbounds.studies.rows import Row, column_of, grouped, query_columns

_PROMPTS, _TOKENS = 3, 8  # each token takes a forward pass
_NEARLY_NONE = 0.05


class WrittenAnswers(BuiltIn):
    """A row for each of a few prompts, if the answer is that unlikely even at the largest N."""

    table = "written"

    def rows(self, draws: Draws, answers: Answers) -> Iterator[Row]:
        prompts = draws.prompts()
        log_probs = [answers[Request("log_prob", prompt)] for prompt in prompts]
        if math.fsum(map(math.exp, log_probs)) > _NEARLY_NONE * len(prompts):
            return
        chosen = [i for i, value in enumerate(log_probs) if value <= SURELY_GREEDY][:_PROMPTS]
        texts: list[str | None] = [None] * len(chosen)
        with contextlib.suppress(UnsupportedError):  # a model that cannot write has its scores
            requests = [Request("generate", prompts[i], {"max_tokens": _TOKENS}) for i in chosen]
            texts = [answer["text"] for answer in answers.answers(requests)]
        for index, text in zip(chosen, texts, strict=True):
            columns = query_columns(index, prompts[index]) | {"n_demos": draws.n_demos[-1]}
            yield columns | {"log_prob": log_probs[index], "written": text}

    def sentences(self, study: Measured) -> Iterator[str]:
        quoted, most = reprlib.Repr(), study.settings["n_demos"][-1]
        quoted.maxstring = 120
        rows = grouped(study.measurements["samples"], "format")[main_format(study)]
        # Not 1 minus the loss, which is 0 for any probability below 1e-16.
        mean = np.exp(column_of(grouped(rows, "n_demos")[most], "log_prob")).mean()
        sentence = (
            "Nearly all of the model's probability goes to text other than the answer: the "
            f"answer's mean probability at N = {most} is {mean:.2g}."
        )
        first = min(study.measurements[self.table], key=lambda row: row["prompt"])
        if first["written"] is not None:
            query, answer, text = (
                quoted.repr(first[key]) for key in ("query", "answer", "written")
            )
            sentence += (
                f" For the query {query} the model wrote {text}, but the answer is {answer}."
            )
        advice = "Check the template and the stop string"
        if study.metadata.get("chat") is True:
            advice = (
                'Try giving each demonstration its own chat turn, with chat="turns" (--chat-turns),'
            )
        yield f"{sentence} {advice} before you conclude that the model cannot do the task."

    def sections(self, study: Measured) -> Iterator[Finding]:
        if study.measurements[self.table][0]["written"] is not None:
            note = "The start of what greedy decoding writes on the first prompts."
            yield Finding(table=self.table, heading="What the model wrote", note=note, shown=_brief)


def _brief(rows: list[Row]) -> list[Row]:
    return [{name: row[name] for name in ("query", "answer", "written")} for row in rows]
