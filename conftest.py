"""Settings for the tests and for the examples in docstrings."""

import importlib.util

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

if importlib.util.find_spec("torch") is None:
    collect_ignore = [
        "src/iclbounds/adapters",
        "src/iclbounds/backends/huggingface",
        "tests/adapters",
    ]


def pytest_collection_modifyitems(items):
    """Run each example as pasted, without its module's names, and mark those that load a model."""
    for item in items:
        if isinstance(item, pytest.DoctestItem):
            item.dtest.globs = {"__name__": "__main__"}
            if "LanguageModel.load" in item.dtest.docstring:
                item.add_marker(pytest.mark.pretrained)
