"""A prompt as a context and a continuation, for a model that tokenises them itself."""

import reprlib

from iclbounds.core.errors import InputError
from iclbounds.core.prompt import Prompt
from iclbounds.text.layout import Layout, has_answer, joined, open_answer

TextPair = tuple[str, str]


def _ends_in_several_spaces(text: str) -> bool:
    """Return whether the text's last tokens can change with what follows, as a blank line's do."""
    return len(text) - len(text.rstrip()) > 1


class RunningText:
    """A layout as plain text, with the places where an answer's steps start."""

    def __init__(self, layout: Layout, *, chat: object, system: object) -> None:
        for name, value in (("chat", chat), ("system", system)):
            if value is not None and value is not False:
                raise InputError(
                    f"{name} needs a tokenizer's chat template, and this model has no tokenizer; "
                    "write the turns into template="
                )
        if layout.scored_stop == " ":
            raise open_answer(" ", "it is part of the next word's token")
        self.layout = layout

    def render(self, prompt: Prompt) -> str:
        """Return the text that the model reads, with the answer if the prompt has one."""
        if has_answer(prompt):
            return self.steps(prompt)[0]
        return joined(self.layout.write(prompt).context)

    def context(self, prompt: Prompt) -> str:
        """Return the text before the answer, without the spaces that belong to the answer."""
        return joined(self.layout.write(prompt).context).rstrip(" ")

    def steps(self, prompt: Prompt) -> tuple[str, list[int]]:
        """Return the whole text, and where each step starts."""
        context, answer, stop, _ = self.layout.write(prompt)
        if not has_answer(prompt):
            raise InputError(f"the prompt needs an answer to score; its query is {prompt.query!r}")
        before_steps = (joined([*context, *answer[:i]]) for i in range(0, len(answer), 2))
        starts = [len(text.rstrip(" ")) for text in before_steps]
        text = joined([*context, *answer, stop])
        if starts[0] == 0 or len({*starts, len(text)}) <= len(starts):
            raise InputError(f"the prompt or a step of its answer is empty in {reprlib.repr(text)}")
        return text, starts


class TextLayout(RunningText):
    """A layout whose tokens are never seen. It refuses what only a tokenizer could get right."""

    def __init__(self, layout: Layout, *, chat: object, system: object) -> None:
        super().__init__(layout, chat=chat, system=system)
        _refuse_unsure_stop(layout)

    def pair(self, prompt: Prompt) -> TextPair:
        """Return the context, and the answer with the spaces before it and the stop after it."""
        text, starts = self.steps(prompt)
        return text[: starts[0]], text[starts[0] :]

    def step_pairs(self, prompt: Prompt) -> list[TextPair]:
        """Return each step with its separator, after the correct earlier ones."""
        text, starts = self.steps(prompt)
        if any(_ends_in_several_spaces(text[:start]) for start in starts[1:]):
            raise InputError(
                "a step and its separator end in several whitespace characters, whose tokens "
                "depend on what follows; without a tokenizer, choose another step_separator"
            )
        ends = [*starts[1:], len(text)]
        return [(text[:start], text[start:end]) for start, end in zip(starts, ends, strict=True)]


def _refuse_unsure_stop(layout: Layout) -> None:
    stop = layout.scored_stop
    if _ends_in_several_spaces(stop) and not _ends_in_several_spaces(layout.stop or ""):
        shorter = stop[: len(stop.rstrip()) + 1]
        if shorter in str(layout.settings["step_separator"]):
            advice = (
                "choose a separator that ends in a visible character and one line break, such as "
                "'\\n#\\n'"
            )
        else:
            advice = (
                "set stop= to text that always marks the end of an answer, such as "
                f"stop={shorter!r}"
            )
        raise InputError(
            f"the stop {stop!r} ends in several whitespace characters, which are one token at the "
            f"end of a text and often several inside it. Without a tokenizer, {advice}"
        )
