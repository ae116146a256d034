"""Says which inputs are the same query: those that the model reads alike."""

import functools
import os
import reprlib
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from iclbounds.adapters.base import Adapter, backend_of, template_of
from iclbounds.backends.base import Backend
from iclbounds.core.errors import InputError
from iclbounds.core.prompt import Prompt, has_fields
from iclbounds.text.template import USUAL_TEMPLATE, Template, input_text

#: Gives two inputs the same value if they are the same query.
Identity = Callable[[Any], str]


def identity(x: Any) -> str:
    """Return an input's text, whatever its case, spacing and Unicode form."""
    text = input_text(dict(sorted(x.items(), key=str)) if has_fields(x) else x)
    folded = unicodedata.normalize("NFD", unicodedata.normalize("NFD", text).casefold())
    return " ".join(folded.split())


def _rendered(backend: Backend, x: Any) -> str | None:
    return backend.render(Prompt([], x))


def _readings(model: Any, options: Any, templates: Sequence[str]) -> list[Callable[[Any], Any]]:
    """Return a function for each way in which the model is shown an input."""
    own = USUAL_TEMPLATE
    if isinstance(model, Adapter | str | os.PathLike):
        own = template_of(model, options)
    elif hasattr(model, "render"):
        return [functools.partial(_rendered, backend_of(model))]
    parsed = [Template(each) for each in dict.fromkeys([own, *templates])]
    return [each.shown_input for each in {t.input_parts: t for t in parsed}.values()]


class _AsRead:
    """Gives inputs one value if any reading shows them alike, or a chain of readings does."""

    def __init__(self, readings: list[Callable[[Any], Any]], inputs: Iterable[Any]) -> None:
        self._readings, self._parents = readings, dict[str, str]()
        for x in inputs if len(readings) > 1 else ():
            first, *others = sorted(set(map(self._root, self._keys(x))))
            self._parents |= dict.fromkeys(others, first)

    def _keys(self, x: Any) -> list[str]:
        try:
            return [f"{i} {identity(read(x))}" for i, read in enumerate(self._readings)]
        except InputError as error:
            raise InputError(
                f"the input {reprlib.repr(x)} cannot be shown in a prompt: {error}"
            ) from None

    def _root(self, key: str) -> str:
        parents = self._parents
        while key in parents:
            parents[key] = parents.get(parents[key], parents[key])  # shortens the next search
            key = parents[key]
        return key

    def __call__(self, x: Any) -> str:
        return self._root(self._keys(x)[0])


def identity_for(
    model: Any, options: Any, inputs: Iterable[Any] = (), templates: Sequence[str] = ()
) -> Identity:
    """Return the identity under which inputs are the same if any template shows them alike."""
    return _AsRead(_readings(model, options, templates), inputs)


def identity_under(template: str) -> Identity:
    """Return the identity of inputs as one template shows them."""
    return _AsRead([Template(template).shown_input], ())
