"""What is scored is what stands in the text, and generation reads that text in the same way."""

import functools

import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from tokenizers import Regex, Tokenizer, models, pre_tokenizers, processors

import iclbounds as ib
from iclbounds.adapters import LanguageModel
from iclbounds.studies import chain_guarantee
from tests.tiny_models import ANCHOR, fed_tokens, reciting, score_of, tiny_model, tokenizer

WORDS = ["dog", "house", "tree", "river", "apple", "chair"]
SMOL, GPT2 = "HuggingFaceTB/SmolLM2-135M", "distilbert/distilgpt2"


@functools.cache
def loaded(name):
    lm = LanguageModel.load(name, device="cpu")
    return lm.model, lm.tokenizer


@pytest.mark.pretrained
@pytest.mark.parametrize("name", [SMOL, GPT2])
@pytest.mark.parametrize("separator", ["\n\n", "\n", "\n\n\n", "\n###\n", "\r\n\r\n", " | ", ". "])
def test_the_stop_has_the_tokens_that_it_has_inside_a_text(name, separator):
    model, tokenize = loaded(name)
    lm = LanguageModel(model, tokenize, template="Q: {x}\nA: {y}", separator=separator)
    context = "".join(f"Q: {word}\nA: {word}{separator}" for word in WORDS) + "Q: cat\nA:"
    start, running = (tokenize(context + more).input_ids for more in ("", f" cat{separator}Q: x"))
    answer = running[len(start) : -3]  # before "Q", ":" and " x"
    prompt = ib.Prompt([(word, word) for word in WORDS], "cat", "cat")
    assert lm.log_prob(prompt) == pytest.approx(score_of(model, start, answer), abs=1e-3)
    if (name, separator) == (SMOL, "\n\n"):
        assert np.exp(lm.log_prob(prompt)) == pytest.approx(0.96, abs=0.03)
        assert (lm.greedy_match(prompt), lm.generate(prompt)) == (True, "cat")


@pytest.mark.parametrize(("stop", "scored"), [("", " Rome"), (".", " Rome."), (None, " Rome\n")])
def test_the_stop_may_differ_from_the_separator_or_be_empty(stop, scored):
    model, ids = tiny_model("llama"), lambda text: tokenizer()(text).input_ids
    expected = score_of(model, ids("Peru -> Lima\nItaly ->"), ids(scored))
    found = LanguageModel(model, tokenizer(), stop=stop).log_prob(
        ib.Prompt([("Peru", "Lima")], "Italy", "Rome")
    )
    assert found == pytest.approx(expected, abs=1e-4)


def test_a_separator_inside_an_answer_cuts_nothing():
    demos = [("a", ("think first", "no"))]
    model = reciting("a -> think first\nno\nb -> think first\nyes\nc -> think")
    lm = LanguageModel(model, tokenizer(), step_separator="\n")
    right, wrong = (ib.Prompt(demos, "b", ("think first", last)) for last in ("yes", "no"))
    assert lm.greedy_match([right, wrong]).tolist() == [True, False]
    assert lm.generate([right, wrong, ib.Prompt(demos, "b")]) == ["think first\nyes"] * 3
    slipped = ib.Prompt(demos, "b", ("think again", "yes"))
    assert chain_guarantee(lm, [right, wrong, slipped]).answer_errors.tolist() == [0, 1, 0]


def test_a_full_stop_in_a_number_is_no_step_separator():
    lm = LanguageModel(reciting("q -> halve. 2.5\nnext"), tokenizer(), step_separator=". ")
    prompts = [ib.Prompt([], "q", ("split", last)) for last in (2.5, 5)]
    assert chain_guarantee(lm, prompts).answer_errors.tolist() == [False, True]


def test_a_full_stop_in_a_number_is_no_stop():
    lm = LanguageModel(reciting("q -> 2.5. next"), tokenizer(), separator=". ")
    prompts = [ib.Prompt([], "q", answer) for answer in (2.5, 2)]
    assert lm.generate(prompts) == ["2.5", "2.5"]
    assert lm.greedy_match(prompts).tolist() == [True, False]


def test_generated_spaces_are_kept():
    cleaning = transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer().backend_tokenizer, clean_up_tokenization_spaces=True
    )
    lm = LanguageModel(reciting("q -> a != b .\nnext"), cleaning)
    assert lm.generate(ib.Prompt([], "q")) == "a != b ."


@pytest.mark.parametrize(
    "prompt",
    [
        ib.Prompt([("a<s>b", "c")], "d", "e"),
        ib.Prompt([("a", "<s>")], "d", "e"),
        ib.Prompt([("a", "c")], "<s>", "e<s>f"),
        ib.Prompt([("a", "c")], "d", "e", instruction="end with <s>"),
    ],
)
def test_only_the_template_writes_control_tokens(prompt):
    lm = LanguageModel(tiny_model("llama"), tokenizer(), template="<s>{x} -> {y}")
    fed = fed_tokens(lm, prompt)
    assert fed.count(tokenizer().bos_token_id) == 2
    assert tokenizer().decode(fed) + "\n" == lm.render(prompt)


@pytest.mark.pretrained
def test_a_cell_that_spells_the_end_of_text_is_plain_text():
    model, tokenize = loaded(GPT2)
    context = tokenize("say <|endoftext|> ->", split_special_tokens=True).input_ids
    expected = score_of(model, context, tokenize(" no\n").input_ids)
    found = LanguageModel(model, tokenize).log_prob(ib.Prompt([], "say <|endoftext|>", "no"))
    assert tokenize.eos_token_id not in context
    assert found == pytest.approx(expected, abs=1e-3)


def test_a_first_token_that_is_not_bos_is_kept():
    backend = Tokenizer.from_str(tokenizer().backend_tokenizer.to_str())
    backend.add_special_tokens(["</s>"])
    first = backend.token_to_id("</s>")
    backend.post_processor = processors.TemplateProcessing("</s> $A", None, [("</s>", first)])
    like_xglm = transformers.PreTrainedTokenizerFast(tokenizer_object=backend, bos_token="<s>")
    lm = LanguageModel(tiny_model("llama", vocab_size=len(like_xglm)), like_xglm)
    assert fed_tokens(lm, ANCHOR) == like_xglm(lm.render(ANCHOR)).input_ids[:-1]
    assert fed_tokens(lm, ANCHOR)[0] == first


@pytest.mark.parametrize("missing", [float("nan"), pd.NA, pd.NaT, torch.nan, np.float32("nan")])
def test_a_missing_value_is_never_scored_as_a_word(missing):
    for parts in [([], missing, "y"), ([], "x", missing), ([("a", ("b", missing))], "x", "y")]:
        with pytest.raises(ib.InputError, match="missing value"):
            ib.Prompt(*parts)


def test_parts_of_characters_have_distinct_labels():
    lm = LanguageModel(tiny_model("llama"), tokenizer(), stop="")
    for answer in "猫狗":
        labels = lm.token_scores(ib.Prompt([], "q", answer)).tokens
        assert labels[1:] == tuple(f"\\x{byte:x}" for byte in answer.encode())


def test_a_closed_vocabulary_is_asked_only_for_the_prompts_own_words():
    words = ["\n", " ->", " up", " down", "north-north-west-by-north", "south"]
    closed = Tokenizer(models.WordLevel({word: i for i, word in enumerate(words)}))
    closed.pre_tokenizer = pre_tokenizers.Split(Regex(r"\n| ?\S+"), "isolated")
    model = tiny_model("llama")
    lm = LanguageModel(model, transformers.PreTrainedTokenizerFast(tokenizer_object=closed))
    prompt = ib.Prompt([("south", "down")], words[4], "up")
    expected = score_of(model, [5, 1, 3, 0, 4, 1], [2, 0])
    assert lm.log_prob(prompt) == pytest.approx(expected, abs=1e-4)
    assert isinstance(lm.generate(ib.Prompt([], "south"), max_tokens=2), str)
    with pytest.raises(ib.InputError, match="cannot read 'east"):
        lm.log_prob(ib.Prompt([], "east", "up"))
