import re
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from iclbounds import InputError, Prompt
from iclbounds.core.prompt import as_pairs


def test_lists_and_arrays_give_the_same_frozen_prompt():
    demos = [[0, 1], [1, 0]]
    prompt = Prompt(demos, 1)
    assert {prompt} == {Prompt(np.array(demos), np.int64(1))}
    demos[0][0] = 9
    assert prompt.demos == ((0, 1), (1, 0))


def test_first_keeps_the_instruction_of_the_query():
    prompt = Prompt([(1, 2), (3, 4)], 5, 6, instructions=["a", "b", "q"])
    assert prompt.first(1) == Prompt([(1, 2)], 5, 6, instructions=["a", "q"])


def test_to_dict_rebuilds_the_prompt():
    prompt = Prompt([], 0, 0, instruction=0, repeat=True)
    assert Prompt(**prompt.to_dict()) == prompt


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"demos": ["ab"]}, r"demos\[0\]"),
        ({"demos": [(1, 2, 3)]}, "pair"),
        ({"demos": {"a": "b"}}, "sequence"),
        ({"query": None}, "query"),
        ({"repeat": True}, "needs an instruction"),
        ({"instructions": ["a"]}, "must have 2 entries.*got 1"),
        ({"instructions": "ab"}, "sequence"),
        ({"instructions": ["a", "b"], "instruction": "c"}, "not both"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(InputError, match=message):
        Prompt(**{"demos": [(1, 2)], "query": 3, **arguments})


@pytest.mark.parametrize(
    "missing",
    [
        float("nan"),
        np.float32("nan"),
        Decimal("sNaN"),
        pd.NA,
        pd.NaT,
        np.datetime64("NaT", "s"),
        np.timedelta64("NaT", "s"),
        np.ma.masked,
    ],
    ids=repr,
)
def test_a_missing_value_is_refused_and_its_place_named(missing):
    places = {
        "demos[1][0]": {"demos": [(1, 2), (missing, 2)]},
        "demos[0][1][1]": {"demos": iter([(1, ["step", missing])])},
        "query": {"query": missing},
        "query['b'][0]": {"query": {"a": 1, "b": [missing]}},
        "answer": {"answer": missing},
        "answer[1][0]": {"answer": ("step", (missing,))},
        "instruction": {"instruction": missing},
        "instructions[1]": {"instructions": ["a", missing]},
    }
    for place, arguments in places.items():
        with pytest.raises(InputError, match=f"^{re.escape(place)} is a missing value"):
            Prompt(**{"demos": [(1, 2)], "query": 3, **arguments})


@pytest.mark.parametrize(
    "rows",
    [
        pd.DataFrame({"x": ["a", "b"], "y": ["c", None]}, dtype="string").to_numpy(),
        np.array([[1, 2], [3, np.nan]]),
        np.array([["2020", "2021"], ["2022", "NaT"]], dtype="datetime64[Y]"),
        np.ma.masked_equal([[1, 2], [3, 4]], 4),
    ],
)
def test_a_gap_in_a_table_is_refused(rows):
    with pytest.raises(InputError, match=r"task\[1\]\[1\] is a missing value"):
        as_pairs("task", rows)


def test_a_gap_in_a_row_that_is_the_query_is_refused():
    with pytest.raises(InputError, match=r"query\['title'\] is a missing value"):
        Prompt([], pd.Series({"text": "a", "title": np.nan}))


@pytest.mark.parametrize("value", ["nan", "<NA>", "", False, 0.0, np.inf, Decimal(0), ()])
def test_what_only_resembles_a_missing_value_is_kept(value):
    prompt = Prompt([(value, value)], value, value, instructions=[None, value])
    assert (prompt.demos, prompt.query, prompt.answer) == (((value, value),), value, value)
