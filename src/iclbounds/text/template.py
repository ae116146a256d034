"""A template for one demonstration, and how it shows an input of one field or of several."""

import reprlib
import string
from collections.abc import Mapping
from typing import Any, NamedTuple

from iclbounds.core import checks
from iclbounds.core.errors import InputError
from iclbounds.core.prompt import canonical, has_fields

USUAL_TEMPLATE = "{x} -> {y}"

_FORMATTER = string.Formatter()
_OWN_NAMES = ("x", "y", "instruction")


class Part(NamedTuple):
    """The template's own text, or else what stands between one pair of braces."""

    text: str = ""
    name: str = ""
    conversion: str | None = None
    spec: str = ""

    @property
    def role(self) -> str:
        """Which it shows: "x" for any of the input, "y" or "instruction"; "" for text."""
        variable = self.name.partition("[")[0]
        return variable if variable in ("", *_OWN_NAMES) else "x"


def _on_one_line(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key}: {_on_one_line(item)}" for key, item in value.items())
    return ", ".join(map(_on_one_line, value)) if isinstance(value, tuple) else format(value)


def _field_text(value: Any) -> str:
    """Return a field's text. A list, a tuple and an array alike have one item to a line."""
    value = canonical(value)
    return "\n".join(map(_on_one_line, value)) if isinstance(value, tuple) else format(value)


def _labelled(x: Mapping[Any, Any], *, lists_as_python: bool = False) -> list[str]:
    """Return each key and each value in turn, as lines of "key: value"."""
    texts: list[str] = []
    for key, value in x.items():
        has_lines = not lists_as_python and isinstance(canonical(value), tuple)
        label = f"{key}:\n" if has_lines else f"{key}: "
        texts.append(f"\n{label}" if texts else label)
        texts.append(format(value) if lists_as_python else _field_text(value))
    return texts


def input_text(x: Any) -> str:
    """Return an input as {x} shows it."""
    return "".join(_labelled(x)) if has_fields(x) else str(canonical(x))


def has_nested_field(x: Any) -> bool:
    """Return whether an input's text can depend on `lists_as_python`."""
    if isinstance(x, tuple):
        return any(map(has_nested_field, x))
    return has_fields(x) and any(isinstance(canonical(v), tuple | dict) for _, v in x.items())


def _refuse_textless(value: Any) -> None:
    """Refuse an object whose text is its address in memory, which its key does not hold."""
    if isinstance(value, tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            _refuse_textless(item)
    elif format(value) == object.__repr__(value):
        raise ValueError(f"a {type(value).__name__} has no text of its own; give it a __str__")


def _field(x: Any, name: str) -> Any:
    """Return the field with this name, in which a dot may also lead into a nested one."""
    if not has_fields(x):
        raise LookupError("the input has no fields, so use {x}, or read it from several columns")
    if name in x:
        return x[name]
    outer, _, inner = name.partition(".")
    if inner and has_fields(x.get(outer)):
        return _field(x[outer], inner)
    raise LookupError(f"its fields are {', '.join(map(repr, x.keys()))}")


class Template:
    """A parsed template: the parts of its question, its answer, and the text after that.

    Values that share a request's key, as a list and a tuple do, get one text. With
    `lists_as_python` they get Python's own, as in the checkpoints of format version 3 or older.
    """

    def __init__(self, source: str, *, lists_as_python: bool = False) -> None:
        checks.instance("template", source, str)
        self._lists_as_python = lists_as_python
        self.parts: list[Part] = []
        try:
            for text, name, spec, conversion in _FORMATTER.parse(source):
                self.parts.append(Part(text))
                if name is not None:
                    self.parts.append(Part("", name or "0", conversion, spec or ""))
        except ValueError as error:
            raise InputError(f"template {source!r} cannot be read: {error}") from None
        roles = [part.role for part in self.parts if part.role]
        is_unnamed = any(part.name.isdigit() for part in self.parts)
        if roles[-1:] != ["y"] or "x" not in roles or "y" in roles[:-1] or is_unnamed:
            raise InputError(
                "template must hold {x} or the names of the input's fields, optionally "
                f"{{instruction}}, and one {{y}} after them; got {source!r}"
            )
        self.answer_part = max(i for i, part in enumerate(self.parts) if part.role)
        self.input_parts = tuple(part for part in self.parts if part.role == "x")
        self._names_fields = any(part.name != "x" for part in self.input_parts)

    def fill(self, index: int, value: Any) -> list[str]:
        """Return what one part shows of the input, answer or instruction: a text for each field."""
        part = self.parts[index]
        variable = part.name.partition("[")[0]
        try:
            if variable in _OWN_NAMES:
                shown = _FORMATTER.get_field(part.name, (), {variable: value})[0]
            else:
                name = part.name.replace(variable, "field", 1)
                shown = _FORMATTER.get_field(name, (), {"field": _field(value, variable)})[0]
            is_labelled = has_fields(shown) and part.role == "x" and not part.conversion
            if shown is None or (is_labelled and any(each is None for _, each in shown.items())):
                raise ValueError("a field that it shows is None")
            if not (self._lists_as_python or isinstance(shown, str | int)):
                _refuse_textless(shown := canonical(shown))
                is_in_field = part.name != "x" and has_fields(value) and part.role == "x"
                if is_in_field and isinstance(shown, tuple) and not part.conversion:
                    shown = _field_text(shown)
            if is_labelled:
                return _labelled(shown, lists_as_python=self._lists_as_python)
            return [format(_FORMATTER.convert_field(shown, part.conversion), part.spec)]
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise InputError(
                f"the template's {{{part.name}}} cannot show {reprlib.repr(value)}: {error}"
            ) from None

    def refuse_hidden_field(self, x: Any) -> None:
        """Refuse a field that the template seems to name, where that name means something else."""
        if self._names_fields and has_fields(x):
            names = {part.name for part in self.parts}
            for name in ("x", "instruction"):
                if name in names and name in x and f"x[{name}]" not in names:
                    raise InputError(
                        f"the input has a field {name!r}, and {{{name}}} has a meaning of its own "
                        f"in a template; refer to that field by {{x[{name}]}}"
                    )

    def shown_input(self, x: Any) -> Any:
        """Return all that the model reads of an input."""
        if not self._names_fields and not any(p.spec or p.conversion for p in self.input_parts):
            return x
        places = (i for i, part in enumerate(self.parts) if part.role == "x")
        return " ".join(text for i in places for text in self.fill(i, x))
