import copy
import math
import multiprocessing

import numpy as np
import pytest
import torch
from tokenizers import Tokenizer, models
from transformers import PreTrainedTokenizerFast

import iclbounds as ib
from iclbounds.adapters import LanguageModel
from tests.support import run_python, without
from tests.tiny_models import (
    ANCHOR,
    ARCHITECTURES,
    CAPITALS,
    TEST,
    as_text,
    plain_log_prob,
    tiny_model,
    tokenizer,
)

PROMPTS = [ANCHOR, ib.Prompt([], "a", "b"), TEST, ib.Prompt(CAPITALS, "x", "12", instruction="Go.")]


@pytest.mark.parametrize("kind", ARCHITECTURES)
@pytest.mark.parametrize("share_prefixes", [False, True])
def test_a_batch_scores_each_prompt_as_it_would_alone(kind, share_prefixes):
    model = tiny_model(kind)
    alone = [plain_log_prob(model, tokenizer(), *as_text(prompt)) for prompt in PROMPTS]
    together = LanguageModel(model, tokenizer()).log_prob(PROMPTS, share_prefixes=share_prefixes)
    assert together == pytest.approx(alone, abs=1e-4)


@pytest.mark.parametrize("kind", ARCHITECTURES)
@pytest.mark.parametrize("batch_tokens", [16, 2048])
def test_sweep(kind, batch_tokens):
    model, demos = tiny_model(kind), CAPITALS * 3
    lm = LanguageModel(model, tokenizer(), batch_tokens=batch_tokens)
    shorter = [as_text(ib.Prompt(demos[:n], "Peru", "Lima")) for n in range(13)]
    plain = [plain_log_prob(model, tokenizer(), *texts) for texts in shorter]
    assert lm.sweep(ib.Prompt(demos, "Peru", "Lima")) == pytest.approx(plain, abs=1e-4)


def test_greedy_match_agrees_with_generation():
    model, prompt = tiny_model("llama"), ib.Prompt([], "Peru", "Lima")
    ids = torch.tensor([tokenizer()("Peru -> Lima\n")["input_ids"]])
    optimiser = torch.optim.Adam(model.parameters(), lr=0.01)
    for _ in range(40):
        optimiser.zero_grad()
        model(ids, labels=ids).loss.backward()
        optimiser.step()
    start = len(tokenizer()("Peru ->")["input_ids"])
    assert model.generate(ids[:, :start], max_length=ids.shape[1], do_sample=False).equal(ids)
    others = [ib.Prompt([], "Peru", answer) for answer in ("Rome", "Lima Lima")]
    matches = LanguageModel(model, tokenizer()).greedy_match([prompt, *others])
    assert matches.tolist() == [True, False, False]


@pytest.mark.parametrize(
    ("options", "prompt", "text"),
    [
        ({}, ib.Prompt([(1, 2)], 3, 4, instruction="Add."), "Add.\n1 -> 2\n3 -> 4\n"),
        ({}, ib.Prompt([(1, 2)], 3, instruction="+", repeat=True), "+\n1 -> 2\n+\n3 -> "),
        ({}, ib.Prompt([(1, ("a", "b"))], "{y}", ("c", "d")), "1 -> a; b\n{y} -> c; d\n"),
        (
            {"template": "{x[0]}{instruction}{x[1]}={y}.", "separator": ", "},
            ib.Prompt([((1, 2), 3)], (4, 5), 9, instructions=["+", "*"]),
            "1+2=3., 4*5=9.,",
        ),
    ],
)
def test_rendering(options, prompt, text):
    assert LanguageModel(tiny_model("gpt2"), tokenizer(), **options).render(prompt) == text


def test_bos_and_chat_are_applied_and_recorded():
    model, prompt = tiny_model("llama"), ib.Prompt([], "Peru", "Lima")
    lm = LanguageModel(model, tokenizer(), bos=True)
    assert lm.log_prob(prompt) == pytest.approx(
        plain_log_prob(model, tokenizer(), "<s>Peru ->", " Lima\n")
    )
    chatty = copy.deepcopy(tokenizer())
    chatty.chat_template = "<s>{% for m in messages %}{{m.role}}\n{{m.content}}<s>\n{% endfor %}"
    chat = LanguageModel(model, chatty, chat=True, bos=True)
    truth = plain_log_prob(model, chatty, "<s>user\nPeru -><s>\nassistant\n", "Lima<s>")
    assert chat.log_prob(prompt) == pytest.approx(truth)
    assert [(m.metadata["bos"], m.metadata["chat"]) for m in (lm, chat)] == [
        (True, False),
        (True, True),
    ]


def test_a_token_that_spans_the_join_is_never_free():
    vocabulary = {"q": 0, ":": 1, "y": 2, ":y": 3}
    spanning = PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer(models.BPE(vocabulary, [(":", "y")]))
    )
    model = tiny_model("gpt2", vocab_size=4)
    torch.nn.init.zeros_(model.lm_head.weight)
    lm = LanguageModel(model, spanning, template="{x}:{y}", stop="")
    with pytest.raises(ib.InputError, match="':y' spans the boundary"):
        lm.log_prob(ib.Prompt([], "q", "y"))
    assert lm.log_prob(ib.Prompt([], "q", "q")) == pytest.approx(-math.log(4))
    with pytest.raises(ib.InputError, match="cannot be scored, since the tokenizer drops it"):
        LanguageModel(model, spanning, template="{x}:{y}").log_prob(ib.Prompt([], "q", "q"))


@pytest.mark.filterwarnings("ignore:the anchor")
def test_the_model_is_left_as_it_was():
    model = tiny_model("gpt2").train()
    model.transformer.h[0].eval()
    modes = [module.training for module in model.modules()]
    weights, random_state = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    lm = LanguageModel(model, tokenizer())
    assert lm.log_prob(ANCHOR) == lm.log_prob(ANCHOR)  # so dropout was off
    lm.path(ANCHOR, TEST, points=3)
    assert [module.training for module in model.modules()] == modes
    assert all(value.equal(weights[name]) for name, value in model.state_dict().items())
    assert all(p.grad is None and p.requires_grad for p in model.parameters())
    assert torch.get_rng_state().equal(random_state)
    assert tokenizer().pad_token is None


@pytest.mark.filterwarnings("ignore:the anchor")
def test_batches_are_bounded_and_halve_when_memory_runs_out():
    model, sizes = tiny_model("llama"), []
    wanted = LanguageModel(model, tokenizer()).path(ANCHOR, TEST, points=21).loss

    def small_gpu(_, inputs):
        sizes.append(inputs[0].shape[:2].numel())
        if sizes[-1] > 200:
            raise torch.OutOfMemoryError("CUDA out of memory")

    model.model.layers[0].mlp.register_forward_pre_hook(small_gpu)
    LanguageModel(model, tokenizer(), batch_tokens=200).log_prob(PROMPTS * 20)
    assert max(sizes) <= 200
    lm = LanguageModel(model, tokenizer())
    assert lm.path(ANCHOR, TEST, points=21).loss == pytest.approx(wanted, abs=1e-6)
    assert max(sizes) > 200


def test_load_from_a_folder_takes_float32(tmp_path):
    model = tiny_model("llama").bfloat16()
    model.save_pretrained(tmp_path)
    tokenizer().save_pretrained(tmp_path)
    lm = LanguageModel.load(tmp_path, device="cpu", separator=";")
    assert (lm.metadata["dtype"], lm.metadata["separator"]) == ("float32", ";")
    assert np.isfinite(lm.log_prob(ANCHOR))


def language_model(**options):
    return LanguageModel(tiny_model("gpt2"), tokenizer(), **options)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: language_model().log_prob(ib.Prompt(CAPITALS * 40, "a", "b")), "length is 256"),
        (lambda: language_model().log_prob(ib.Prompt([], "a")), "needs an answer"),
        (lambda: language_model().log_prob("Italy -> Rome"), "sequence of Prompts"),
        (lambda: language_model(template="{y} <- {x}"), "template must hold"),
        (lambda: language_model(template="{x} {y"), "cannot be read"),
        (lambda: language_model(template="{x[9]} {y}").log_prob(ANCHOR), "cannot show"),
        (lambda: language_model(separator=""), "separator"),
        (lambda: language_model(chat=True), "chat template"),
        (lambda: LanguageModel("gpt2", tokenizer()), "transformers model"),
        (
            lambda: LanguageModel(tiny_model("gpt2", vocab_size=9), tokenizer()).log_prob(TEST),
            "belong",
        ),
        (lambda: LanguageModel.load("./no/such/folder"), "cannot load './no/such/folder'"),
        (lambda: LanguageModel.load("gpt2", dtype="int8"), "dtype"),
        (lambda: LanguageModel.load("gpt2", device="abacus"), "device 'abacus'"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ib.InputError, match=message):
        call()


def test_logits_that_overflow_are_an_error():
    lm = language_model()
    lm.model.transformer.ln_f.bias.data[0] = math.nan
    with pytest.raises(ib.InputError, match="not finite"):
        lm.log_prob(ANCHOR)


def test_a_missing_extra_names_the_command():
    code = "try: from iclbounds.adapters import LanguageModel\n"
    code += "except ImportError as error: print(error)"
    assert 'pip install ".[models]"' in run_python(without("torch") + code)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_model_loaded_after_a_fork_does_not_wait_for_its_parents_threads(tmp_path):
    tiny_model("llama").save_pretrained(tmp_path)
    tokenizer().save_pretrained(tmp_path)
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: LanguageModel.load(tmp_path, device="cpu").log_prob([ANCHOR] * 50)
    )
    LanguageModel.load(tmp_path, device="cpu").log_prob([ANCHOR] * 50)
    child.start()
    child.join(60)
    status = child.exitcode
    child.kill()
    torch.set_num_threads(threads)
    assert status == 0
