"""`ServedModel` on the echo route, and on servers that misbehave. The truth is a plain pass."""

import copy
import itertools
import json
import pickle
import threading
import time
import traceback

import pytest
import torch
import transformers
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, trainers

import iclbounds as ib
from iclbounds import studies
from iclbounds.adapters import LanguageModel, ServedModel, ServerError
from iclbounds.adapters.base import backend_of
from iclbounds.cli import main
from tests.servers import free_port
from tests.stand_in_server import StandIn, serving
from tests.support import n_answers
from tests.tiny_models import (
    ANCHOR,
    CAPITALS,
    TEST,
    as_text,
    plain_log_prob,
    reciting,
    tiny_model,
    tokenizer,
)

pytestmark = pytest.mark.slow

pytest.importorskip("openai")

PROMPTS = [ANCHOR, TEST, ib.Prompt([], "cat", "猫")]
FEW = {"n_prompts": 20, "n_demos": [0, 2]}
KEY = "sk-secret-123"


def truth():
    model = tiny_model("llama")
    return [plain_log_prob(model, tokenizer(), *as_text(prompt)) for prompt in PROMPTS]


class TextOnly(StandIn):
    """Has no /tokenize, and likes two whole words, as a trained model does."""

    has_tokenize = False

    def __init__(self):
        super().__init__()
        words = [self.ids(word)[0] for word in (" Lima", " Rome")]

        def prefer(_module, _inputs, logits):
            logits[..., words] += 6

        self.model.lm_head.register_forward_hook(prefer)


@pytest.mark.parametrize("kind", [StandIn, TextOnly])
@pytest.mark.parametrize("ours", [True, False])
def test_the_echo_route_equals_plain_passes(kind, ours):
    server = kind()
    expected = [plain_log_prob(server.model, tokenizer(), *as_text(each)) for each in PROMPTS]
    lm = LanguageModel(server.model, tokenizer())
    with serving(server) as url:
        served = ServedModel(url, tokenizer=tokenizer() if ours else None)
        assert served.metadata["route"] == "echo"
        assert served.log_prob(PROMPTS) == pytest.approx(expected, abs=1e-4)
        assert served.sweep(ANCHOR) == pytest.approx(lm.sweep(ANCHOR), abs=1e-4)
        assert served.generate(ANCHOR, max_tokens=5) == lm.generate(ANCHOR, max_tokens=5)
        assert served.token_scores(TEST).greedy.tolist() == lm.token_scores(TEST).greedy.tolist()


def altered(change):
    class Altered(StandIn):
        def completion(self, prompt, body):
            reply = super().completion(prompt, body)
            change(reply["choices"][0], body)
            return reply

    return Altered()


def shift_the_echo(choice, body):
    if body.get("echo"):
        values = choice["logprobs"]["token_logprobs"]
        values[1:] = [value - 2 for value in values[1:]]


def drop_the_echo(choice, _body):
    choice["logprobs"] = {name: column[-1:] for name, column in choice["logprobs"].items()}


def give_logits(choice, _body):
    choice["logprobs"]["token_logprobs"][-1] = 3.0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (shift_the_echo, "cannot be trusted.*when generating it"),
        (drop_the_echo, "cannot be trusted.*did not echo"),
        (lambda choice, _: choice.update(logprobs=None), "gives no log-probabilities"),
        (give_logits, "3.0 is not a log-probability"),
    ],
)
def test_a_route_is_checked_before_it_is_trusted(change, message):
    with serving(altered(change)) as url, pytest.raises(ServerError, match=message):
        ServedModel(url, tokenizer=tokenizer())


@pytest.mark.parametrize("top", [-108.7, -0.1])
def test_logits_are_refused_though_none_is_positive(top):
    class RawLogits(StandIn):
        def values(self, logits):
            return logits - logits.max(-1, keepdim=True).values + top

    with serving(RawLogits()) as url, pytest.raises(ServerError, match="--logprobs-mode"):
        ServedModel(url)


@pytest.mark.parametrize("ours", [True, False])
def test_tokens_whose_text_lacks_their_space_are_checked_by_id(ours):
    class SentencePiece(TextOnly):
        has_tokenize = True

        def token_text(self, token):
            return super().token_text(token).removeprefix(" ")

    with serving(server := SentencePiece()) as url:
        served = ServedModel(url, tokenizer=tokenizer() if ours else None)
        expected = plain_log_prob(server.model, tokenizer(), *as_text(ANCHOR))
        assert served.log_prob(ANCHOR) == pytest.approx(expected, abs=1e-4)
        assert served.metadata["route"] == "echo"
        assert "".join(served.token_scores(ANCHOR).tokens) == "Rome\n"


@pytest.mark.parametrize("kind", [StandIn, TextOnly])
def test_of_tokens_that_tie_only_the_one_that_decoding_takes_is_greedy(kind):
    server, cities = kind(), ["Lima", "Rome", "Paris"]
    tied = [server.ids(f" {city}")[0] for city in cities]
    assert len(set(tied)) == len(cities)

    def tie(_module, _inputs, logits):
        logits[..., tied] = logits.max(-1, keepdim=True).values + 1

    server.model.lm_head.register_forward_hook(tie)
    with serving(server) as url:
        found = ServedModel(url).token_scores([ib.Prompt([], "Peru", city) for city in cities])
    assert [each.greedy[0] for each in found] == [token == min(tied) for token in tied]


class Penalising(StandIn):
    """Likes one word, and has a default for one penalty, as --override-generation-config sets."""

    def __init__(self, name, neutral):
        super().__init__(TextOnly().model)
        self.name, self.neutral = name, neutral

    def pick(self, values, written, body):
        penalised = written if body.get(self.name) != self.neutral else []
        return int(values.index_fill(0, torch.tensor(penalised, dtype=int), -99).argmax())


@pytest.mark.parametrize(
    "penalty", [("presence_penalty", 0), ("frequency_penalty", 0), ("repetition_penalty", 1)]
)
def test_a_servers_own_penalties_are_switched_off(penalty):
    with serving(server := Penalising(*penalty)) as url:
        found = ServedModel(url).generate(ANCHOR, max_tokens=5)
    assert found == LanguageModel(server.model, tokenizer()).generate(ANCHOR, max_tokens=5)


def test_a_penalty_that_no_request_switches_off_is_refused():
    with serving(Penalising("unknown", 0)) as url, pytest.raises(ServerError, match="greedily"):
        ServedModel(url).generate(ANCHOR, max_tokens=5)


def splitting(pattern):
    """Return a tokenizer that has a blank line as one token, wherever the pattern allows it."""
    bpe = Tokenizer(models.BPE())
    to_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    words = pre_tokenizers.Split(Regex(pattern), "isolated")
    bpe.pre_tokenizer, bpe.decoder = (
        pre_tokenizers.Sequence([words, to_bytes]),
        decoders.ByteLevel(),
    )
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=280, initial_alphabet=alphabet, show_progress=False)
    bpe.train_from_iterator(["Q: Peru\nA: Lima.\n\n", ",Peru"], trainer)
    return transformers.PreTrainedTokenizerFast(tokenizer_object=bpe)


LIKE_GPT2, LIKE_LLAMA3 = r" ?\w+|\s+(?!\S)|\s+|.", r"[ ,]?\w+|\.?\n+|."


@pytest.mark.parametrize("pattern", [LIKE_GPT2, LIKE_LLAMA3], ids=["gpt2", "llama3"])
@pytest.mark.parametrize(
    "layout",
    [{}, {"stop": "\n"}, {"stop": "\n\n"}, {"step_separator": "\n\n"}, {"template": "{x}\n\n{y}"}],
    ids=str,
)
def test_the_server_tokenises_a_blank_line_as_it_is_in_running_text(pattern, layout):
    layout = {"template": "Q: {x}\nA: {y}", "separator": "\n\n", "step_separator": "\n"} | layout
    prompt = ib.Prompt([("a", ("b", "c"))], "Peru", ("Rome.", "Lima."))
    with serving(server := StandIn(tokenize=splitting(pattern))) as url:
        served = ServedModel(url, **layout)
        lm = LanguageModel(server.model, server.tokenizer, **layout)
        found, expected = served.token_scores(prompt), lm.token_scores(prompt)
        assert (found.tokens, found.step_starts) == (expected.tokens, expected.step_starts)
        assert served.log_prob(prompt) == pytest.approx(lm.log_prob(prompt), abs=1e-4)
        assert served.generate(prompt, max_tokens=2) == lm.generate(prompt, max_tokens=2)


def test_a_stop_that_merges_with_the_next_word_is_refused():
    with serving(StandIn(tokenize=splitting(LIKE_LLAMA3))) as url:
        served = ServedModel(url, separator=",")
        with pytest.raises(ib.InputError, match="merges it with the next word"):
            served.log_prob(ib.Prompt([], "Peru", "Lima"))


def test_without_tokens_no_stop_is_advised_that_ends_each_step():
    with serving(TextOnly()) as url, pytest.raises(ib.InputError, match="choose a separator"):
        ServedModel(url, separator="\n\n", step_separator="\n")


def test_minus_9999_is_minus_infinity():
    def rule_out_the_stop(choice, body):
        if body.get("echo") and choice["logprobs"]["tokens"][-2] == "\n":
            choice["logprobs"]["token_logprobs"][-2] = -9999.0

    with serving(altered(rule_out_the_stop)) as url:
        assert ServedModel(url).log_prob(ANCHOR) == float("-inf")


@pytest.mark.parametrize("kind", [StandIn, TextOnly])
@pytest.mark.parametrize("kept", [slice(-45, None), slice(45)])
def test_a_cut_prompt_is_refused(kind, kept):
    class Cutting(kind):
        def completion(self, prompt, body):
            return super().completion(prompt[kept], body)

    with serving(Cutting()) as url:
        served = ServedModel(url)
        with pytest.raises(ServerError, match=r"cut (a|the) prompt"):
            served.log_prob(ib.Prompt(CAPITALS * 5, "Peru", "Lima"))


def test_a_row_past_the_servers_context_is_named_before_the_first_job():
    with serving(StandIn()) as url, pytest.raises(ib.InputError, match=r"row 5 .* length is 256"):
        studies.run_study(ServedModel(url, tokenizer=tokenizer()), [*CAPITALS, ("猫" * 90, "x")])


def test_a_busy_server_is_asked_again():
    class Busy(StandIn):
        statuses = iter([429, 500, 503, 200] * 1000)

        def reply(self, path, body):
            status = next(self.statuses)
            return super().reply(path, body) if status == 200 else (status, {"error": "busy"})

    with serving(Busy()) as url:
        assert ServedModel(url, concurrency=1).log_prob(PROMPTS) == pytest.approx(truth(), abs=1e-4)


def test_cut_off_json_is_asked_for_again():
    class Cutting(StandIn):
        cuts = itertools.cycle([False])

        def reply(self, path, body):
            status, reply = super().reply(path, body)
            return status, json.dumps(reply).encode()[:9] if next(self.cuts) else reply

    with serving(server := Cutting()) as url:
        served = ServedModel(url, concurrency=1, retries=1)
        server.cuts = iter([True, False, False, False, True, *[False] * 99])
        assert served.log_prob(PROMPTS) == pytest.approx(truth(), abs=1e-4)
        server.cuts = itertools.chain([False], itertools.repeat(True))
        with pytest.raises(ServerError, match=r"/v1 answered with damaged JSON"):
            ServedModel(url, retries=1)


def test_prompts_that_overflow_a_shared_cache_go_fewer_at_once():
    class FourSlots(StandIn):
        """Holds each long prompt until a second comes, so that a third would find both there."""

        room, pair = threading.Semaphore(2), threading.Barrier(2)

        def reply(self, path, body):
            if path == "/v1/models":
                return 200, {"data": [{"id": "tiny", "owned_by": "llamacpp"}]}
            if path == "/props":
                return 200, {"total_slots": 4, "default_generation_settings": {"n_ctx": 200}}
            if len(body["prompt"]) <= 200 // 3:
                return super().reply(path, body)
            if not self.room.acquire(blocking=False):
                return 500, {"error": {"message": "Context size has been exceeded."}}
            self.pair.wait(timeout=20)
            reply = super().reply(path, body)
            self.room.release()
            return reply

    prompts = [ib.Prompt(CAPITALS * 4, x, y) for x, y in CAPITALS * 2]
    with serving(server := FourSlots()) as url:
        found = ServedModel(url, tokenizer=tokenizer(), retries=0).log_prob(prompts)
    expected = [plain_log_prob(server.model, tokenizer(), *as_text(each)) for each in prompts]
    assert found == pytest.approx(expected, abs=1e-4)


def test_requests_run_in_parallel():
    class Meeting(StandIn):
        barrier = None

        def reply(self, path, body):
            if self.barrier:
                self.barrier.wait(timeout=20)
            return super().reply(path, body)

    with serving(server := Meeting()) as url:
        served = ServedModel(url, tokenizer=tokenizer(), retries=0)
        server.barrier = threading.Barrier(len(PROMPTS))
        assert served.log_prob(PROMPTS) == pytest.approx(truth(), abs=1e-4)


def test_a_server_that_is_silent_or_down():
    class Silent(StandIn):
        def reply(self, path, body):
            time.sleep(1)
            return 500, {}

    with serving(Silent()) as url, pytest.raises(ServerError, match=r"no answer within 0\.1 s"):
        ServedModel(url, timeout=0.1, retries=0)
    with pytest.raises(ServerError, match="cannot be reached"):
        ServedModel(f"http://127.0.0.1:{free_port()}/v1", retries=0)


class Failing(StandIn):
    left = float("inf")

    def reply(self, path, body):
        self.left -= 1
        return super().reply(path, body) if self.left > 0 else (503, {"error": f"{KEY} is off"})


def test_a_study_outlives_its_server_and_the_key_is_nowhere(tmp_path):
    file = tmp_path / "c.jsonl"
    with serving(server := Failing()) as url:
        served = ServedModel(url, tokenizer=tokenizer(), api_key=KEY)
        server.left = 30
        with pytest.raises(ServerError, match="status 503") as failure:
            studies.run_study(served, CAPITALS, **FEW, checkpoint=file)
    assert n_answers(file) >= 2
    with serving(StandIn()) as other_url:
        again = ServedModel(other_url, tokenizer=tokenizer())
        study = studies.run_study(again, CAPITALS, **FEW, checkpoint=file)
        assert study == studies.run_study(again, CAPITALS, **FEW)
    assert ("Authorization", f"Bearer {KEY}") in server.headers
    printed = traceback.format_exception(failure.value)
    assert KEY not in f"{printed}{file.read_text()}{study.to_dict()}{served!r}{vars(served)}"
    with pytest.raises(ib.InputError, match="never stored"):
        pickle.dumps(served)


@pytest.mark.parametrize("flags", [[], ["--api-key-env", "MY_KEY"]])
def test_only_a_key_for_this_server_is_sent(flags, tmp_path, monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "private")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Token: private\nAuthorization: Bearer private")
    monkeypatch.setenv("MY_KEY", KEY)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "task.csv").write_text("input,output\nPeru,Lima\n")
    with serving(server := StandIn()) as url:
        assert main(["study", "task.csv", "--url", url, "--n-prompts=1", *flags]) == 0
    assert "private" not in str(server.headers)
    assert (("Authorization", f"Bearer {KEY}") in server.headers) == bool(flags)


def test_a_key_in_place_of_its_variable_is_refused_and_not_printed(capsys):
    with serving(server := StandIn()) as url:
        assert main(["bayes", "--url", url, "--api-key-env", KEY]) == 2
    message = capsys.readouterr().err
    assert ("environment variable" in message, KEY in message) == (True, False)
    assert not server.headers


def test_a_key_does_not_follow_a_redirect_to_another_server():
    class Moved(StandIn):
        def reply(self, path, body):
            self.location = other_url.removesuffix("/v1") + path
            return 307, {}

    with serving(other := StandIn()) as other_url, serving(Moved()) as url:
        ServedModel(url, api_key=KEY)
    assert other.headers
    assert KEY not in str(other.headers)


@pytest.mark.parametrize("has_tokenizer", [True, False])
def test_a_chain_goes_on_from_its_right_steps_as_a_local_model_does(has_tokenizer):
    prompt = ib.Prompt([], "Peru", ("Lima", "Rome", "Paris"))
    with serving(server := StandIn()) as url:
        served = ServedModel(url, tokenizer=tokenizer() if has_tokenizer else None)
        found = backend_of(served).continuations([(prompt, 2)], 1)
    ids = tokenizer()("Peru -> Lima; Rome;")["input_ids"]
    written = tokenizer().decode(server.model(torch.tensor([ids])).logits[0, -1].argmax())
    local = backend_of(LanguageModel(server.model, tokenizer())).continuations([(prompt, 2)], 1)
    assert found == local == [(f"Lima; Rome;{written}", False)]


def test_other_weights_under_the_same_name_stop_a_study(tmp_path):
    class Restarted(Failing):
        def reply(self, path, body):
            with self.lock:  # between two completions, as in a restart
                self.left -= 1
                if self.left == 0:
                    self.model = tiny_model("llama", seed=1).eval()
            return StandIn.reply(self, path, body)

    with serving(server := Restarted()) as url:
        served = ServedModel(url, tokenizer=tokenizer())
        server.left = 30
        with pytest.raises(ib.InputError, match="changed during the study"):
            studies.run_study(served, CAPITALS, **FEW, checkpoint=tmp_path / "c")
        with pytest.raises(ib.InputError, match="another model"):
            studies.run_study(served, CAPITALS, **FEW, checkpoint=tmp_path / "c")


def test_a_chain_gets_the_local_models_result():
    chains = [ib.Prompt([("a", ("b", "c"))], x, (y, "Rome")) for x, y in CAPITALS]
    with serving(server := StandIn()) as url:
        found = studies.chain_guarantee(ServedModel(url), chains)
    expected = studies.chain_guarantee(LanguageModel(server.model, tokenizer()), chains)
    assert str(found) == str(expected)


@pytest.mark.parametrize(
    ("url", "options", "message"),
    [
        ("127.0.0.1:1", {}, "HTTP or HTTPS"),
        (None, {}, "HTTP or HTTPS"),
        ("http://127.0.0.1:1", {}, "must end in /v1"),
        (f"http://me:{KEY}@127.0.0.1:1/v1", {}, "credentials"),
        ("http://127.0.0.1:1/v1", {"api_key": f"{KEY}\n{KEY}"}, "printable"),
        ("http://127.0.0.1:1/v1", {"chat": True}, "no tokenizer"),
        ("http://127.0.0.1:1/v1", {"system": "Be brief."}, "no tokenizer"),
    ],
)
def test_bad_arguments_are_refused_before_any_request(url, options, message):
    with pytest.raises(ib.InputError, match=message) as refusal:
        ServedModel(url, **options)
    assert KEY not in str(refusal.value)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "give --model"),
        (["--model=m", "--tokenizer=t"], "only with --url"),
        (["--url=URL", "--dtype=float16"], "only without --url"),
        (["--url=URL", "--model=other"], "holds ['tiny']"),
        (["--url=URL", "--correct=a", "--n-gradients=2"], "--n-gradients 0"),
    ],
)
def test_the_commands_refusals(flags, message, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "t.csv").write_text("input,output\na,b\nc,d\n")
    with serving(StandIn()) as url:
        assert main(["study", "t.csv", *(flag.replace("URL", url) for flag in flags)]) == 2
    assert message in capsys.readouterr().err
    assert [file.name for file in tmp_path.iterdir()] == ["t.csv"]


def test_turns_a_system_message_and_another_template_are_the_local_models():
    chatty = copy.deepcopy(tokenizer())
    chatty.chat_template = (
        "{% for m in messages %}{{ m.role }}:\n{{ m.content }}<s>{% endfor %}"
        "{% if add_generation_prompt %}assistant:\n{% endif %}"
    )
    options = {"chat": "turns", "system": "Be brief."}
    with serving(server := StandIn()) as url:
        served = ServedModel(url, tokenizer=chatty, **options).with_template("{x}? {y}")
        lm = LanguageModel(server.model, chatty, template="{x}? {y}", **options)
        assert served.render(TEST).startswith("system:\nBe brief.<s>user:\nNew Zealand?<s>")
        assert served.log_prob(PROMPTS) == pytest.approx(lm.log_prob(PROMPTS), abs=1e-4)


class Stripping(StandIn):
    """Decodes each token alone as SentencePiece does, which drops its leading space."""

    def token_text(self, token):
        return super().token_text(token).removeprefix(" ")


@pytest.mark.parametrize("ours", [True, False])
@pytest.mark.parametrize(("answer", "is_right"), [("Rome Lima", True), ("Rome Paris", False)])
def test_tokens_without_their_spaces_are_not_read_as_the_text(ours, answer, is_right):
    with serving(Stripping(reciting("Peru -> Rome Lima\nJapan -> Tokyo\n"))) as url:
        served = ServedModel(url, tokenizer=tokenizer() if ours else None)
        study = studies.run_study(served, [("Peru", answer)], n_prompts=1)
    (row,) = study.tables["samples"]
    assert (row["is_right"], row["written"]) == (is_right, "Rome Lima")


@pytest.mark.parametrize("everywhere", [True, False])
def test_tokens_without_their_spaces_or_ids_are_refused(everywhere):
    class StrippingText(TextOnly):
        def completion(self, prompt, body):
            strips = everywhere or body.get("echo")
            self.token_text = lambda token: self.tokenizer.decode(token).lstrip(" " * bool(strips))
            return super().completion(prompt, body)

    with serving(StrippingText()) as url, pytest.raises(ServerError, match=r"space.*tokenizer="):
        ServedModel(url)
