"""Settings for the tests and for the examples in docstrings."""

import importlib.util
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")

TESTS = Path(__file__).parent / "tests"
HAS_TORCH = importlib.util.find_spec("torch") is not None

if not HAS_TORCH:
    collect_ignore = [
        "src/iclbounds/adapters",
        "src/iclbounds/backends/huggingface",
        "src/iclbounds/tracing",
        "tests/adapters",
    ]


def pytest_ignore_collect(collection_path):
    """Leave out the tests' support modules, which have no examples and may import torch."""
    is_module = collection_path.suffix == ".py" and collection_path.is_relative_to(TESTS)
    return True if is_module and not collection_path.name.startswith("test_") else None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Run each example as pasted, without its module's names, and mark those that load a model."""
    for item in items:
        if isinstance(item, pytest.DoctestItem):
            item.dtest.globs = {"__name__": "__main__"}
            if "LanguageModel.load" in item.dtest.docstring:
                item.add_marker(pytest.mark.pretrained)
        if item.get_closest_marker("pretrained"):
            item.add_marker(pytest.mark.slow)


def pytest_runtest_setup(item):
    """Skip a test that loads a model, and an example that imports torch, if torch is missing."""
    imports_torch = isinstance(item, pytest.DoctestItem) and "import torch" in item.dtest.docstring
    if not HAS_TORCH and (imports_torch or item.get_closest_marker("pretrained")):
        pytest.skip("it needs torch")
