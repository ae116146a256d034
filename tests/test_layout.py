"""The package's structure: no circle, and nothing private across packages."""

import ast
import graphlib
import importlib
import inspect
import typing
from pathlib import Path

import pytest

from tests.public_api import public_items

ROOT = Path(__file__).parent.parent
FILES = {
    ".".join(file.relative_to(ROOT / "src").with_suffix("").parts).removesuffix(".__init__"): file
    for file in (ROOT / "src/iclbounds").rglob("*.py")
}


def imported(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("iclbounds"):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_no_import_circle_even_for_types():
    def module_of(name):
        return name if name in FILES else name.rpartition(".")[0]

    graph = {name: set(map(module_of, imported(file))) - {name} for name, file in FILES.items()}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(FILES)


def test_a_private_name_stays_in_its_package():
    strays = []
    for module, file in FILES.items():
        for name in imported(file):
            owner, is_private, _ = name.replace(".__", ".").partition("._")
            if is_private and not f"{module}.".startswith(f"{owner}."):
                strays.append((module, name))
    assert strays == []


def test_the_runner_knows_no_measurement_by_name():
    from iclbounds.studies.measurements import built_in

    tables = {each.table for each in built_in()} - {"tokens"}
    for name, file in FILES.items():
        if name.startswith("iclbounds.runs") and ".legacy" not in name:
            nodes = ast.walk(ast.parse(file.read_text()))
            assert not tables & {node.value for node in nodes if isinstance(node, ast.Constant)}


def test_whatever_a_public_function_returns_has_a_type_that_can_be_imported():
    pytest.importorskip("torch")
    public = {name for _, name, _ in public_items()}
    faults = []
    for module, name, item in public_items():
        function = getattr(item, "fget", None) or getattr(item, "func", item)
        if not (inspect.isfunction(function) or inspect.ismethod(function)):
            continue
        returned = function.__annotations__["return"]
        if isinstance(returned, str):
            returned = eval(
                returned, {"ScipyMixture": object} | inspect.unwrap(function).__globals__
            )
        offered = public if "." in name else vars(importlib.import_module(module))
        for kind in (returned, *typing.get_args(returned)):
            is_ours = inspect.isclass(kind) and kind.__module__.startswith("iclbounds")
            is_shared = is_ours and kind.__name__ in importlib.import_module("iclbounds").__all__
            if returned is typing.Any or (
                is_ours and not is_shared and kind.__name__ not in offered
            ):
                faults.append((name, kind))
    assert faults == []


def test_every_signature_fits_a_few_lines_of_help():
    pytest.importorskip("torch")
    lengths = {
        name: len(name.rpartition(".")[2] + str(inspect.signature(item)))
        for _, name, item in public_items()
        if callable(item) and not (inspect.isclass(item) and issubclass(item, Exception))
    }
    assert len(lengths) > 150
    assert {name: length for name, length in lengths.items() if length > 500} == {}
