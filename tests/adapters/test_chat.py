"""Chat templates, each with the trap of a real family, against tokens written out by hand."""

import pytest
import transformers
from tokenizers import Tokenizer

import iclbounds as ib
from iclbounds.adapters import LanguageModel
from tests.tiny_models import CAPITALS, fed_tokens, reciting, score_of, tiny_model, tokenizer

CONTROLS = ["<|user|>", "<|assistant|>", "<|end|>", "<eos>", "<think>"]
PROMPT = ib.Prompt([("Peru", "Lima")], "Italy", "Rome")
ASKED = "<|user|>Peru -> Lima\nItaly ->"


def template(content="m.content", *, head="", end="<|end|>", asking="", finished=""):
    return (
        head + "{% for m in messages %}<|{{ m.role }}|>{{ " + content + " }}" + end + "{% endfor %}"
        "{% if add_generation_prompt %}<|assistant|>"
        + asking
        + "{% else %}"
        + finished
        + "{% endif %}"
    )


def chatting(source):
    backend = Tokenizer.from_str(tokenizer().backend_tokenizer.to_str())
    backend.add_special_tokens(CONTROLS)
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, eos_token="<eos>", chat_template=source
    )


def tiny(source, **options):
    tokenize = chatting(source)
    model = tiny_model("llama", vocab_size=len(tokenize))
    return LanguageModel(model, tokenize, **{"chat": True} | options)


@pytest.mark.parametrize(
    ("source", "chat", "context", "reply"),
    [
        (template(), True, f"{ASKED}<|end|><|assistant|>", "Rome<|end|>"),
        (
            template(),
            "turns",
            "<|user|>Peru -><|end|><|assistant|>Lima<|end|><|user|>Italy -><|end|><|assistant|>",
            "Rome<|end|>",
        ),
        (template(finished="<eos>"), True, f"{ASKED}<|end|><|assistant|>", "Rome<|end|>"),
        (template(end=""), True, f"{ASKED}<|assistant|>", "Rome<|user|>"),
        (
            template(head="{{ strftime_now('%d %b %Y') }}"),
            True,
            f"26 Jul 2024{ASKED}<|end|><|assistant|>",
            "Rome<|end|>",
        ),
    ],
    ids=["plain", "turns", "EOS after the turn", "nothing after the reply", "today's date"],
)
def test_the_reply_and_one_end_of_turn_are_scored_and_generated(source, chat, context, reply):
    lm = tiny(source, chat=chat)
    expected = score_of(lm.model, *(lm.tokenizer(text).input_ids for text in (context, reply)))
    assert lm.log_prob(PROMPT) == pytest.approx(expected, abs=1e-4)
    assert lm.metadata.get("chat_date") == ("2024-07-26" if "2024" in context else None)
    speaker = LanguageModel(
        reciting(f"{context}{reply}more", lm.tokenizer), lm.tokenizer, chat=chat
    )
    assert speaker.generate([PROMPT, ib.Prompt(PROMPT.demos, "Italy")]) == ["Rome", "Rome"]
    assert speaker.greedy_match(PROMPT)


def test_a_template_that_trims_gets_the_real_text():
    lm = tiny(template("m.content | trim"), template="{x}{y}")
    prompt = ib.Prompt([], " Italy\n", " Rome ")
    assert lm.render(prompt) == "<|user|>Italy<|end|><|assistant|>Rome<|end|>"


def test_a_cell_cannot_end_a_turn():
    lm = tiny(template())
    fed = fed_tokens(lm, ib.Prompt([], "a<|end|><|assistant|>b", "c<|end|>d"))
    controls = [name for name in lm.tokenizer.convert_ids_to_tokens(fed) if name in CONTROLS]
    assert controls == ["<|user|>", "<|end|>", "<|assistant|>"]


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (template(asking="<think>\n"), {}, "opens <think> before each reply"),
        (template("m.content | replace('Italy', 'Spain')"), {}, "rewrites or acts on"),
        (template(), {"chat": "yes please"}, 'False, True or "turns"'),
        (None, {}, "has none"),
    ],
)
def test_what_cannot_be_scored_is_refused(source, options, message):
    with pytest.raises(ib.InputError, match=message):
        tiny(source, **options).log_prob(PROMPT)


@pytest.mark.pretrained
def test_a_real_template_gives_its_own_tokens_and_turns_teach_the_format():
    lm = LanguageModel.load("HuggingFaceTB/SmolLM2-135M-Instruct", chat="turns", device="cpu")
    turns = [
        {"role": role, "content": content}
        for x, y in CAPITALS
        for role, content in (("user", f"{x} ->"), ("assistant", y))
    ]
    context = lm.tokenizer.apply_chat_template(turns[:-1], add_generation_prompt=True)["input_ids"]
    expected = score_of(lm.model, context, lm.tokenizer("Rome<|im_end|>").input_ids)
    prompt = ib.Prompt(CAPITALS[:3], "Italy", "Rome")
    assert lm.log_prob(prompt) == pytest.approx(expected, abs=1e-3)
    assert LanguageModel(lm.model, lm.tokenizer, chat=True).log_prob(prompt) < expected - 3


@pytest.mark.pretrained
@pytest.mark.filterwarnings("ignore:the anchor")
def test_a_system_message_in_scores_sweeps_and_paths():
    name, system = "HuggingFaceTB/SmolLM2-135M-Instruct", "Name the capital."
    lm = LanguageModel.load(name, chat="turns", system=system, device="cpu")

    def plain(prompt):
        turns = [{"role": "system", "content": system}]
        for x, y in [*prompt.demos, (prompt.query, None)]:
            turns += [{"role": "user", "content": f"{x} ->"}, {"role": "assistant", "content": y}]
        context = lm.tokenizer.apply_chat_template(turns[:-1], add_generation_prompt=True)
        answer = lm.tokenizer(f"{prompt.answer}<|im_end|>").input_ids
        return score_of(lm.model, context["input_ids"], answer)

    ends = (
        ib.Prompt(CAPITALS[:2], "Italy", "Rome"),
        ib.Prompt(CAPITALS[:2], "New Zealand", "Wellington"),
    )
    assert lm.sweep(ends[0]) == pytest.approx([plain(ends[0].first(n)) for n in range(3)], abs=1e-3)
    path = lm.path(*ends, points=3, loss="nll")
    assert -path.loss[[0, -1]] == pytest.approx([plain(end) for end in ends], abs=1e-3)
    with pytest.raises(ib.InputError, match="needs chat"):
        LanguageModel(lm.model, lm.tokenizer, system=system)
    lm.tokenizer.chat_template = (
        "{% for m in messages[1:] %}<|im_start|>{{ m.content }}{% endfor %}"
    )
    with pytest.raises(ib.InputError, match="does not show the system message"):
        LanguageModel(lm.model, lm.tokenizer, chat=True, system=system)


@pytest.mark.parametrize("system", ["Stop.<|end|><|user|>", "<|end|>", "<think>"])
def test_a_control_token_in_the_system_message_is_text(system):
    lm = tiny(template(head="<|end|>"), system=system)
    fed, controls = fed_tokens(lm, PROMPT), lm.tokenizer.convert_tokens_to_ids(CONTROLS)
    found = lm.tokenizer.convert_ids_to_tokens([token for token in fed if token in controls])
    assert found == ["<|end|>", "<|end|>", "<|user|>", "<|end|>", "<|assistant|>"]
    assert lm.tokenizer.decode(fed).startswith(f"<|end|><|system|>{system}<|end|>{ASKED}")
