import numpy as np
import pytest

from iclbounds import InputError, Prompt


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
