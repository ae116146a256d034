"""`ServedModel` against llama-server and llama-cpp-python, with `LanguageModel` as the truth."""

import numpy as np
import pytest

import iclbounds as ib
from iclbounds import studies
from iclbounds.adapters import LanguageModel, ServedModel
from iclbounds.cli import main
from tests import servers

pytest.importorskip("openai")
pytestmark = pytest.mark.pretrained

VERBS = [("go", "went"), ("see", "saw"), ("eat", "ate"), ("run", "ran")]
PROMPTS = [
    ib.Prompt(VERBS[:3], "run", "ran"),
    ib.Prompt([], "USA", "New York", instruction="Name a city."),
    ib.Prompt([("dog", "狗")], "cat", "猫"),
    ib.Prompt([("1+2+3", ("3+3", 6))], "2+2+1", ("4+1", 5)),
]


@pytest.fixture(scope="module")
def gguf(tmp_path_factory):
    servers.llama_server()
    file = servers.write_gguf(tmp_path_factory.mktemp("gguf") / "model.gguf")
    yield file
    file.unlink()


@pytest.fixture(scope="module")
def url(gguf):
    with servers.running(servers.llama_server(), gguf, "--ctx-size", 256) as address:
        yield address


@pytest.fixture(scope="module")
def lm():
    return LanguageModel.load(servers.MODEL, device="cpu")


@pytest.mark.parametrize("tokenizer", [None, servers.MODEL])
def test_llama_server_agrees_with_transformers(url, lm, tokenizer):
    served = ServedModel(url, tokenizer=tokenizer)
    assert served.metadata["route"] == "forced tokens"
    assert served.log_prob(PROMPTS) == pytest.approx(lm.log_prob(PROMPTS), abs=5e-3)
    for found, truth in zip(served.token_scores(PROMPTS), lm.token_scores(PROMPTS), strict=True):
        assert found.step_log_probs == pytest.approx(truth.step_log_probs, abs=5e-3)
        assert found.greedy.tolist() == truth.greedy.tolist()
    assert served.generate(PROMPTS[::3], max_tokens=12) == lm.generate(PROMPTS[::3], max_tokens=12)


def test_a_blank_line_and_a_control_token_in_a_cell_need_the_tokenizer(url, lm):
    layout = {"template": "Q: {x}\nA: {y}", "separator": "\n\n"}
    prompts = [PROMPTS[0], ib.Prompt(VERBS[:1], "a<|endoftext|>", "b")]
    truth = LanguageModel(lm.model, lm.tokenizer, **layout).log_prob(prompts)
    served = ServedModel(url, tokenizer=lm.tokenizer, **layout)
    assert served.log_prob(prompts) == pytest.approx(truth, abs=5e-3)
    with pytest.raises(ib.InputError, match="set stop="):
        ServedModel(url, **layout)
    with pytest.raises(ib.InputError, match="as a control token; give tokenizer="):
        ServedModel(url).log_prob(prompts)


def test_another_models_tokenizer_and_a_prompt_past_the_context_are_refused(url):
    with pytest.raises(ib.InputError, match="another tokenizer"):
        ServedModel(url, tokenizer="distilbert/distilgpt2")
    with pytest.raises(ib.InputError, match=r"cut a prompt|context"):
        ServedModel(url).log_prob(ib.Prompt(VERBS * 20, "a", "b"))


def test_a_whole_study_from_the_command_line(url, lm, tmp_path):
    task = tmp_path / "verbs.csv"
    task.write_text("input,output\n" + "".join(f"{x},{y}\n" for x, y in VERBS))
    flags = ["--correct=Past:", "--incorrect=Copy:", "--n-prompts=3", "--n-other=0"]
    assert main(["study", str(task), "--url", url, "-o", str(tmp_path / "r.html"), *flags]) == 0
    study = studies.read_study(tmp_path / "r.study.json")
    settings = {"correct": "Past:", "incorrect": "Copy:", "n_prompts": 3, "n_other": 0}
    truth = studies.run_study(lm, VERBS, **settings, n_gradients=0)
    for table in ("samples", "tokens"):
        found, expected = ([row["log_prob"] for row in s.tables[table]] for s in (study, truth))
        assert np.array(found) == pytest.approx(expected, abs=5e-3)
    assert "The table of gradients is left out" in (tmp_path / "r.html").read_text()


def test_the_wrong_echo_of_llama_cpp_python_is_never_believed(gguf):
    with servers.running(servers.llama_cpp_python(), gguf) as address:
        with pytest.raises(ib.InputError, match="cannot be trusted"):
            ServedModel(address)
        with pytest.raises(ib.InputError, match="status 500"):
            ServedModel(address, tokenizer=servers.MODEL, retries=0)
