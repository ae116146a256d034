"""`ServedModel` against llama-server and llama-cpp-python, with `LanguageModel` as the truth."""

import json

import numpy as np
import pytest
import torch

import iclbounds as ib
from iclbounds import studies
from iclbounds.adapters import LanguageModel, ServedModel
from iclbounds.cli import main
from tests import servers, tiny_models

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
def gguf(tmp_path_factory, lm):
    servers.llama_server()
    file = tmp_path_factory.mktemp("gguf") / "model.gguf"
    yield servers.write_gguf(file, lm.model, lm.tokenizer, "smollm")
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


def test_a_control_token_in_a_cell_needs_the_tokenizer_and_a_blank_line_does_not(url, lm):
    layout = {"template": "Q: {x}\nA: {y}", "separator": "\n\n"}
    prompts = [PROMPTS[0], ib.Prompt(VERBS[:1], "a<|endoftext|>", "b")]
    truth = LanguageModel(lm.model, lm.tokenizer, **layout).log_prob(prompts)
    served = ServedModel(url, tokenizer=lm.tokenizer, **layout)
    assert served.log_prob(prompts) == pytest.approx(truth, abs=5e-3)
    assert ServedModel(url, **layout).log_prob(prompts[0]) == pytest.approx(truth[0], abs=5e-3)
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


def test_chains_from_the_command_line_are_judged_as_the_local_models(url, tmp_path, capsys):
    rows = [{"question": f"After {i}", "steps": [str(i + 1), str(i + 2)]} for i in range(5)]
    rows[1]["steps"][1] = "7"
    (file := tmp_path / "counting.json").write_text(json.dumps(rows))

    def judged(*model):
        flags = ["--n-demos=2", "--max-tokens=12", "--json", "--overwrite"]
        assert main(["chain", str(file), "-o", str(tmp_path / "r.html"), *flags, *model]) == 0
        result = json.loads(capsys.readouterr().out)
        return [
            {**each, "metadata": None} for each in (*result["chains"].values(), result["direct"])
        ]

    expected = judged("--model", servers.MODEL, "--device=cpu")
    assert set(expected[0]["answer_errors"]) == {True, False}
    assert judged("--url", url) == expected


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """Return a random model and its file. It writes letters and EOS, and "e" ties with "y"."""
    model, tokenizer = tiny_models.tiny_model("llama"), tiny_models.tokenizer()
    y, e, *others = tokenizer.convert_tokens_to_ids(list("yeabcdfx"))
    with torch.no_grad():
        rows = model.lm_head.weight
        scales = torch.zeros(len(rows), 1)
        scales[[e, *others]], scales[tokenizer.bos_token_id] = 3, 2
        rows *= scales
        rows[y] = rows[e]
    file = tmp_path_factory.mktemp("tiny") / "model.gguf"
    return LanguageModel(model, tokenizer), servers.write_gguf(file, model, tokenizer, "gpt-2")


QUERIES = [ib.Prompt(VERBS[:1], x) for x in "abcdef"]


def plain_greedy(lm, prompt, n_tokens):
    """Return the text before EOS from plain passes, and whether EOS came."""
    ids = lm.tokenizer(tiny_models.as_text(prompt)[0])["input_ids"]
    start = len(ids)
    for _ in range(n_tokens):
        if not (token := int(lm.model(torch.tensor([ids])).logits[0, -1].argmax())):
            break
        ids.append(token)
    return lm.tokenizer.decode(ids[start:]), not token


#: Each line changes what a server writes at temperature 0.
OWN_SETTINGS = """
    --presence-penalty 9 --frequency-penalty 9 --repeat-penalty 9
    --dry-multiplier 99 --dry-allowed-length 1
    --xtc-probability 1 --xtc-threshold 0.01 --typical 0.1
    --samplers penalties;dry;typ_p;xtc --dynatemp-range 9
    --ignore-eos --logit-bias 65+99
    --reverse-prompt a
    --special
"""


def test_the_servers_own_settings_leave_decoding_greedy(tiny):
    lm, file = tiny
    expected, have_ended = zip(*(plain_greedy(lm, each, 8) for each in QUERIES), strict=True)
    assert set(have_ended) == {True, False}
    with servers.running(servers.llama_server(), file, *OWN_SETTINGS.split()) as address:
        assert ServedModel(address).generate(QUERIES, max_tokens=8) == list(expected)


def test_an_answer_that_the_servers_own_limit_cuts_is_never_taken_for_whole(tiny):
    lm, file = tiny
    with servers.running(servers.llama_server(), file, "--n-predict", 2) as address:
        try:
            found = ServedModel(address).generate(QUERIES, max_tokens=8)
        except ib.InputError as refusal:
            found = str(refusal)
    # In some builds a request may ask for more than that limit.
    assert "the server's limit" in found or found == [plain_greedy(lm, q, 8)[0] for q in QUERIES]


def test_of_two_tokens_that_tie_only_one_is_greedy(tiny):
    lm, file = tiny
    prompts, template = [ib.Prompt([("go", " went")], "a", y) for y in "ey"], "{x} ->{y}"
    expected = [each.greedy[0] for each in lm.with_template(template).token_scores(prompts)]
    with servers.running(servers.llama_server(), file) as address:
        found = ServedModel(address, template=template).token_scores(prompts)
    assert found[0].log_probs[0] == found[1].log_probs[0]
    assert [each.greedy[0] for each in found] == expected == [True, False]


def test_the_wrong_echo_of_llama_cpp_python_is_never_believed(gguf):
    with servers.running(servers.llama_cpp_python(), gguf) as address:
        with pytest.raises(ib.InputError, match="cannot be trusted"):
            ServedModel(address)
        with pytest.raises(ib.InputError, match="status 500"):
            ServedModel(address, tokenizer=servers.MODEL, retries=0)
