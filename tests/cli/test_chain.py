import json

import pytest

from iclbounds import studies
from iclbounds.cli import main

ROWS = [{"question": f"q{i}", "steps": ["a"] * (i % 3) + [f"So it is {i}."]} for i in range(12)]


class EndsWell:
    """Words its first step in its own way, and still ends in the right answer."""

    metadata = {"model": "ends well", "step_separator": "\n"}  # noqa: RUF012

    def __init__(self):
        self.asked = []

    def log_prob(self, prompts):
        self.asked += prompts
        return [-5.0] * len(prompts)

    def generate(self, prompts, max_tokens):
        return [f"Hm.\n{p.query[1:]}" if isinstance(p.answer, tuple) else "no" for p in prompts]


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "c.json").write_text(json.dumps(ROWS))
    model, compare = EndsWell(), studies.compare_chains

    def with_our_model(_name, *arguments, model_options, **options):
        assert model_options["step_separator"] == "\n"
        return compare(model, *arguments, **options)

    monkeypatch.setattr(studies, "compare_chains", with_our_model)
    return model


def test_the_final_answer_is_picked_out_and_set_beside_the_direct_one(model, tmp_path, capsys):
    assert (
        main(["chain", "c.json", "--model=m", "--n-demos=2", r"--final-answer=\d+", "--json"]) == 0
    )
    chain = json.loads(capsys.readouterr().out)["chains"]["c.json"]
    assert (chain["error"], chain["answer_errors"]) == (1, [False] * 10)
    assert chain["answer_bound"]["value"] == pytest.approx(1 - 0.05 ** (1 / 10))
    assert len({prompt.query for prompt in model.asked}) == 10
    for prompt in model.asked:
        assert prompt.query not in dict(prompt.demos)
        number = prompt.query[1:]
        assert prompt.answer == number or prompt.answer[-2:] == (f"So it is {number}.", number)
    assert "“c.json” is better than the direct answer" in (tmp_path / "chain.html").read_text()
    assert {file.name for file in tmp_path.iterdir()} == {"c.json", "chain.html"}


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--final-answer=(", "not a valid regular expression"),
        ("--final-answer=####", "row 1"),
        ("--n-demos=12", "leave none"),
        ("--n-problems=9", "at most 8"),
        ("--output=c.json", "should end in .html"),
    ],
)
def test_bad_input(model, flag, message, capsys):
    assert main(["chain", "c.json", "--model=m", flag]) == 2
    assert message in capsys.readouterr().err
