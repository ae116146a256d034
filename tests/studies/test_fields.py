"""Inputs of several fields, from the template to the stored study."""

import collections

import numpy as np
import pandas as pd
import pytest

import iclbounds as ib
from iclbounds import studies
from iclbounds.adapters import FunctionModel

ROW = {"passage": "It is deep.", "question": "deep?"}


def rendered(template, x):
    return FunctionModel(list, name="f", template=template).render(ib.Prompt([], x, "yes"))


@pytest.mark.parametrize(
    ("template", "x", "text"),
    [
        ("{passage}\nQ: {question}\nA: {y}", ROW, "It is deep.\nQ: deep?\nA: yes\n"),
        ("{x} -> {y}", ROW, "passage: It is deep.\nquestion: deep? -> yes\n"),
        ("{x} -> {y}", pd.Series(ROW), "passage: It is deep.\nquestion: deep? -> yes\n"),
        ("{x[question]} {y}", ROW, "deep? yes\n"),
        ("{a.b} {y}", {"a.b": "flat"}, "flat yes\n"),
        ("{a.b} {y}", {"a": {"b": "nested"}}, "nested yes\n"),
        (
            "{Class Index:>3} {list[1]!r} {y}",
            {"Class Index": "7", "list": ["p", "q"]},
            "  7 'q' yes\n",
        ),
        ("{x[instruction]} {a} {y}", {"instruction": "Do.", "a": "{y}"}, "Do. {y} yes\n"),
        ("{x} {y}", {"q": "Wet?", "of": ["ice", "rain"]}, "q: Wet?\nof:\nice\nrain yes\n"),
        ("{of}|{x[of]} {y}", {"of": np.array(["ice", "rain"])}, "ice\nrain|ice\nrain yes\n"),
        ("{of} {y}", {"of": [{"n": "A", "t": "ice"}, [1, 2]]}, "n: A, t: ice\n1, 2 yes\n"),
        ("{a}|{b} {y}", {"a": "", "b": "text"}, "|text yes\n"),
        ("{x} {y}", (1, 2), "(1, 2) yes\n"),
    ],
)
def test_a_template_shows_the_fields(template, x, text):
    assert rendered(template, x) == text


@pytest.mark.parametrize(
    ("template", "x", "message"),
    [
        ("{context} {y}", ROW, "its fields are 'passage', 'question'"),
        ("{question} {y}", "text", "has no fields"),
        ("{a} {y}", {"a": None}, "is None"),
        ("{x} {y}", {"a": None}, "is None"),
        ("{instruction} {a} {y}", {"instruction": "Do.", "a": "b"}, r"by \{x\[instruction\]\}"),
        ("{a.__class__} {y}", {"a": "b"}, "its fields are 'a'"),
        ("{} {y}", "text", "template must hold"),
        ("{x} {y}", {"a": [object()]}, "no text of its own"),
        ("{x} {y}", pd.Series([1, 2], index=["a", "a"]), "two fields with one name"),
    ],
)
def test_what_a_template_cannot_show_is_refused(template, x, message):
    with pytest.raises(ib.InputError, match=message):
        rendered(template, x)


PAIR = collections.namedtuple("PAIR", "p q")(1, 2)


@pytest.mark.parametrize("template", ["{x} {y}", "{a} {y}", "{a!r} {y}", "{x!s} {instruction} {y}"])
@pytest.mark.parametrize(
    "alike",
    [
        [[1, 2], (1, 2), PAIR],
        [[[1], [2]], ((1,), [2])],
        [{"b": [1]}, collections.OrderedDict(b=(1,)), pd.Series({"b": [1]})],
    ],
)
def test_requests_that_share_a_key_share_their_text(template, alike):
    model = FunctionModel(list, name="f", template=template)
    for prompt_of in (
        lambda x: ib.Prompt([], x, "yes"),
        lambda x: ib.Prompt([], {"a": (x, 0)}, "yes"),
        lambda x: ib.Prompt([({"a": 0}, x)], {"a": 1}, x),
        lambda x: ib.Prompt([], {"a": 1}, "yes", instruction=x),
    ):
        prompts = [prompt_of({"a": value}) for value in alike]
        assert len({studies.Request("log_prob", prompt).key for prompt in prompts}) == 1
        assert len(set(map(model.render, prompts))) == 1


def test_a_row_whose_fields_are_all_empty_is_refused():
    with pytest.raises(ib.InputError, match=r"task\[1\] has an empty cell"):
        studies.run_study(recording([]), [({"a": "", "b": "t"}, "y"), ({"a": " ", "b": []}, "y")])


def recording(seen, **layout):
    def score(pairs):
        seen.extend(context for context, _ in pairs)
        return [-1.0] * len(pairs)

    return FunctionModel(score, name="f", **layout)


@pytest.mark.parametrize(
    ("task", "template", "rivals"),
    [
        ([({"id": i, "q": i % 6}, "a") for i in range(18)], "{q} -> {y}", None),
        ([((i % 6, i), "a") for i in range(18)], "{x[0]} -> {y}", None),
        ([(i / 9, "a") for i in range(40)], "{x:.0f} -> {y}", None),
        (
            [({"p": i // 2, "q": i // 3}, "a") for i in range(24)],
            "{p} {q} -> {y}",
            ["{p} -> {y}", "{q} -> {y}"],
        ),
    ],
)
def test_the_query_is_never_among_what_the_model_reads(task, template, rivals):
    seen = []
    model = recording(seen, template=template)
    studies.run_study(model, task, n_demos=[8], n_prompts=70, templates=rivals)
    assert len(set(seen)) >= 70
    for context in seen:
        *shown, query = (line.partition(" ->")[0] for line in context.split("\n"))
        assert query not in shown


def test_problems_that_are_shown_alike_are_repeats():
    prompts = [ib.Prompt([], {"id": i, "q": i % 4}, "a") for i in range(80)]
    assert studies.chain_guarantee(recording([], template="{q} {y}"), prompts).n_distinct == 4


def test_every_measurement_the_report_and_the_stored_study_carry_the_fields(tmp_path):
    pytest.importorskip("torch")
    from iclbounds.adapters import LanguageModel
    from tests.tiny_models import plain_log_prob, tiny_model, tokenizer

    task = [({"land": f"Peru {i}", "ask": "city"}, ["Lima", "Rome"][i % 2]) for i in range(6)]
    model = tiny_model("llama")
    study = studies.run_study(
        LanguageModel(model, tokenizer(), template="{land}, {ask}: {y}"),
        task,
        n_demos=[0, 2],
        n_prompts=2,
        n_other=0,
        n_gradients=1,
        n_paths=1,
        correct="Go.",
        labels=True,
        shuffle=True,
        candidates={"a": task[:2]},
        templates=["{x} -> {y}", "{ask} of {land} -> {y}"],
    )
    assert len(study.measurements) == 11
    for rows in study.measurements.values():
        assert all("Peru" in str(row["query"]) and "city" in str(row["query"]) for row in rows)
    first = study.tables["samples"][0]
    x = next(x for x, _ in task if x["land"] in str(first["query"]))
    expected = plain_log_prob(model, tokenizer(), f"{x['land']}, city:", f" {first['answer']}\n")
    assert first["log_prob"] == pytest.approx(expected, abs=1e-4)
    studies.write_report(study, tmp_path / "r.html")
    assert f"{x['land']}, city: {first['answer']}" in (tmp_path / "r.html").read_text()
    studies.write_study(study, tmp_path / "s.json")
    assert studies.read_study(tmp_path / "s.json") == study
