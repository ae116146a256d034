"""Lists the public names, for the tests that hold all of them to one rule."""

import importlib
import inspect
from collections.abc import Iterator
from typing import Any

MODULES = ("", ".adapters", ".studies", ".plot", ".verify", ".verify.strategies")


def _members(kind: type) -> Iterator[tuple[str, Any]]:
    """Yield a class's public members, and None for a field, which its own docstring describes."""
    fields = [*inspect.get_annotations(kind), *getattr(kind, "__members__", ())]
    yield from ((name, None) for name in fields if not name.startswith("_"))
    ours = [base for base in reversed(kind.__mro__) if base.__module__.startswith("iclbounds")]
    for name, member in {name: each for base in ours for name, each in vars(base).items()}.items():
        is_public = not name.startswith("_") or name == "__call__"
        if is_public and name not in fields and hasattr(member, "__get__"):
            yield name, getattr(kind, name) if isinstance(member, classmethod) else member


def public_items() -> Iterator[tuple[str, str, Any]]:
    """Yield (module, name, item) for each public name and each member of a public class."""
    for suffix in MODULES:
        module = importlib.import_module(f"iclbounds{suffix}")
        for name in module.__all__:
            item = getattr(module, name)
            if callable(item):
                yield module.__name__, name, item
            if inspect.isclass(item):
                yield from ((module.__name__, f"{name}.{m}", each) for m, each in _members(item))
