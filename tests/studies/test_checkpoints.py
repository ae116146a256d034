"""A study never mixes two models, and finds what would stop it before its first job."""

import json
import multiprocessing
import os
import signal
import time
from concurrent.futures import Executor, Future, ProcessPoolExecutor

import pytest

pytest.importorskip("torch")

import torch

import iclbounds as ib
from iclbounds import studies
from iclbounds.adapters import LanguageModel
from iclbounds.adapters.base import backend_of
from iclbounds.backends.huggingface.backend import LocalBackend
from tests import zoo
from tests.studies.test_study import SMALL, TASK, Scripted
from tests.support import n_answers
from tests.tiny_models import CAPITALS, tiny_model, tokenizer

pytestmark = pytest.mark.slow

FEW = {"n_prompts": 3, "n_demos": [0, 2]}
forks = pytest.mark.skipif(os.name != "posix", reason="needs fork")


def tiny(model=None, **options):
    return LanguageModel(tiny_model("llama") if model is None else model, tokenizer(), **options)


def saved(model, folder):
    model.save_pretrained(folder)
    tokenizer().save_pretrained(folder)
    return folder


def spoil_an_unread_weight(model):
    """Change what no probe can see: the embedding of a token that no prompt holds."""
    model.get_input_embeddings().weight.data[tokenizer()("~")["input_ids"][0], 0] += 1
    return model


def test_a_second_study_on_one_checkpoint_is_refused_until_the_first_ends(tmp_path):
    given = {"task": TASK, **SMALL, "checkpoint": tmp_path / "c.jsonl"}
    refusals = []

    class StartsAnother(Scripted):
        def log_prob(self, prompts, share_prefixes=False):
            with pytest.raises(ib.InputError, match="another study is using it") as refusal:
                studies.run_study(Scripted(factor=0.5), **given)
            refusals.append(refusal)
            return super().log_prob(prompts)

    first = studies.run_study(StartsAnother(), **given)
    assert len(refusals) > 1
    assert first == studies.run_study(Scripted(), **given)
    assert [file.name for file in tmp_path.iterdir()] == ["c.jsonl"]


@forks
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_killed_study_leaves_no_lock_even_if_its_worker_lives_on(tmp_path):
    given = {"task": TASK, **SMALL, "checkpoint": tmp_path / "c.jsonl"}
    context = multiprocessing.get_context("fork")
    workers = context.SimpleQueue()

    class Killed(Scripted):
        def log_prob(self, prompts, share_prefixes=False):
            if self.scored:
                if os.fork() == 0:
                    workers.put(os.getpid())
                    time.sleep(60)
                os.kill(os.getpid(), signal.SIGKILL)
            return super().log_prob(prompts)

    study = context.Process(target=studies.run_study, args=(Killed(),), kwargs=given)
    study.start()
    worker = workers.get()
    try:
        study.join()
        assert studies.run_study(Scripted(), **given) == studies.run_study(
            Scripted(), TASK, **SMALL
        )
    finally:
        os.kill(worker, signal.SIGKILL)


def test_another_delta_or_tolerance_resumes(tmp_path):
    given, limits = {"task": TASK, **SMALL}, {"delta": 0.2, "tolerance": 0.4}
    studies.run_study(Scripted(), **given, checkpoint=tmp_path / "c")
    again = studies.run_study(Scripted(), **given, **limits, checkpoint=tmp_path / "c")
    assert again == studies.run_study(Scripted(), **given, **limits)


def test_a_large_seed_is_named(tmp_path):
    studies.run_study(Scripted(), TASK, **FEW, rng=20240101, checkpoint=tmp_path / "c")
    with pytest.raises(ib.InputError, match=r"--seed\) was 20240101 and is now 0"):
        studies.run_study(Scripted(), TASK, **FEW, checkpoint=tmp_path / "c")


@pytest.mark.parametrize(
    "damage",
    [
        lambda header, line: line.update(op="other"),
        lambda header, line: line["answers"].update(key=["much", None]),
        lambda header, line: line["answers"].update(key=[0.5, None]),
        lambda header, line: line["answers"].update(key=-1),
        lambda header, line: header.update(model=None),
        lambda header, line: header["draws"].update({"query/0": [-1]}),
        lambda header, line: header["draws"].update({"query/0": [40]}),
    ],
)
def test_a_damaged_line_is_named(damage, tmp_path):
    file = tmp_path / "c"
    studies.run_study(Scripted(), TASK, **FEW, checkpoint=file)
    lines = [json.loads(line) for line in file.read_text().splitlines()]
    damage(*lines[:2])
    file.write_text("".join(json.dumps(line) + "\n" for line in lines))
    with pytest.raises(ib.InputError, match=r"(line 2|first line|query/0) is damaged"):
        studies.run_study(Scripted(), TASK, **FEW, checkpoint=file)


def test_a_half_precision_resume_after_noise_on_the_weights_is_refused(tmp_path):
    model = tiny_model("llama").bfloat16()
    first = studies.run_study(tiny(model), CAPITALS, **FEW, checkpoint=tmp_path / "c")
    assert studies.run_study(tiny(model), CAPITALS, **FEW, checkpoint=tmp_path / "c") == first
    for weight in model.parameters():
        weight.data *= 1 + 0.03 * torch.randn_like(weight)
    with pytest.raises(ib.InputError, match=r"another model.*fingerprint of the weights"):
        studies.run_study(tiny(model), CAPITALS, **FEW, checkpoint=tmp_path / "c")


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda: tiny(spoil_an_unread_weight(tiny_model("llama"))), "fingerprint"),
        (lambda: tiny(tiny_model("llama", rms_norm_eps=0.1)), "had the log-probability"),
        (lambda: tiny(stop=""), "stop was None and is now ''"),
    ],
)
def test_any_other_model_is_refused(other, message, tmp_path):
    studies.run_study(tiny(), CAPITALS, **FEW, checkpoint=tmp_path / "c")
    with pytest.raises(ib.InputError, match=message):
        studies.run_study(other(), CAPITALS, **FEW, checkpoint=tmp_path / "c")


def test_the_fingerprint_follows_the_weights_and_not_where_they_are(tmp_path):
    model = tiny_model("llama", tie_word_embeddings=True)
    folder, expected = saved(model, tmp_path / "m"), backend_of(tiny(model)).fingerprint()
    places = {"model.layers": "disk"} | dict.fromkeys(
        ["model.embed_tokens", "model.norm", "model.rotary_emb", "lm_head"], "cpu"
    )
    offloaded = LanguageModel.load(folder, device_map=places, offload_folder=tmp_path / "offload")
    assert any(weight.is_meta for weight in offloaded.model.parameters())
    for lm in (LanguageModel.load(folder), offloaded, tiny(torch.compile(model, backend="eager"))):
        assert backend_of(lm).fingerprint() == expected


@pytest.mark.filterwarnings("ignore:.*deprecated")
def test_the_fingerprint_sees_quantised_layers():
    def quantised(change):
        model = tiny_model("llama")
        model.model.layers[1].mlp.up_proj.weight.data[0, 0] += change
        return backend_of(tiny(torch.ao.quantization.quantize_dynamic(model, {torch.nn.Linear})))

    assert quantised(0).fingerprint() == quantised(0).fingerprint() != quantised(0.1).fingerprint()


def test_weights_that_change_during_a_study_stop_it(tmp_path):
    file, lm = tmp_path / "c", tiny(batch_tokens=1)

    def train(*_):
        if file.exists():  # the trial is over
            lm.model.lm_head.weight.data *= 1.01

    lm.model.register_forward_hook(train)
    with pytest.raises(ib.InputError, match="the model changed during the study"):
        studies.run_study(lm, CAPITALS, **FEW, checkpoint=file)
    assert n_answers(file) == 2  # those of the trial


class InTurn(Executor):
    """Gives each task to the next of some executors, and waits for it."""

    def __init__(self, executors):
        self.executors, self.count = executors, 0

    def submit(self, function, /, *arguments):
        future = Future()
        done = self.executors[self.count % len(self.executors)].submit(function, *arguments)
        self.count += 1
        future.set_result(done.result())
        return future


@forks
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("alike", [True, False])
def test_two_workers_must_hold_the_same_weights(alike, tmp_path):
    saved(tiny_model("llama"), tmp_path / "a/model")
    other = tiny_model("llama") if alike else spoil_an_unread_weight(tiny_model("llama"))
    saved(other, tmp_path / "b/model")
    context = multiprocessing.get_context("fork")
    a, b = (ProcessPoolExecutor(1, context, os.chdir, (tmp_path / name,)) for name in "ab")
    given = {"task": CAPITALS, **FEW, "model_options": {"device": "cpu"}}
    with a, b:
        if alike:
            study = studies.run_study("model", **given, executor=InTurn([a, b]))
            expected = studies.run_study(tiny(), CAPITALS, **FEW)
            assert study.loss[0].samples == pytest.approx(expected.loss[0].samples)
        else:
            with pytest.raises(ib.InputError, match="a worker holds another model"):
                studies.run_study("model", **given, executor=InTurn([a, b]))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"task": [*CAPITALS, ("猫" * 90, "x"), ("Tokyo " * 20, "x")]},
            r"row 5 of the task \(index 4",
        ),
        (
            {"task": [*CAPITALS, ("猫" * 82, "x")]},
            r"2 demonstrations cannot be scored\. Its longest row.* is row 5 of the task",
        ),
        ({"correct": "猫" * 90}, "the instruction '猫.* cannot be scored"),
        ({"candidates": {"big": [("猫" * 90, "x")]}}, "row 1 of candidate 'big'"),
    ],
)
def test_what_does_not_fit_is_named_before_any_pass(change, message, tmp_path):
    lm, passes = tiny(), []
    lm.model.register_forward_pre_hook(lambda *_: passes.append(1))
    with pytest.raises(ib.InputError, match=f"{message}.*context length is 256"):
        studies.run_study(
            lm, **{"task": CAPITALS, "n_demos": [2]} | change, checkpoint=tmp_path / "c"
        )
    assert (passes, list(tmp_path.iterdir())) == ([], [])


def test_a_model_without_paths_says_so_before_a_checkpoint_is_written(tmp_path):
    lm = tiny(zoo.build("Mamba", torch.float32))
    given = {"task": [("Japan", "a"), ("xyzzy plugh", "b")], "candidates": {"a": [("Japan", "a")]}}
    with pytest.raises(ib.InputError, match=r"recurrent.*n_paths=0"):
        studies.run_study(lm, **given, n_prompts=2, n_paths=5, checkpoint=tmp_path / "c")
    by_default = studies.run_study(lm, **given, n_prompts=2)
    assert "The table of paths is left out: " in str(by_default)
    assert ("paths" in by_default.tables, by_default.settings["n_paths"]) == (False, 0)
    study = studies.run_study(lm, **given, n_prompts=2, n_paths=0, checkpoint=tmp_path / "c")
    assert len(study.tables["orderings"]) == 4


def test_a_threshold_follows_the_weights_and_not_their_folder(tmp_path):
    folder = saved(tiny_model("llama"), tmp_path / "a")
    prompts = [ib.Prompt([], x, y) for x, y in CAPITALS]
    studies.write_study(studies.when_to_trust(folder, prompts, max_tokens=2), tmp_path / "t.json")
    trust = studies.read_study(tmp_path / "t.json")
    copy = saved(tiny_model("llama"), tmp_path / "b")
    assert trust.accepts(prompts, model=copy).tolist() == [False] * 4
    saved(spoil_an_unread_weight(tiny_model("llama")), folder)
    with pytest.raises(ib.InputError, match="another model: the fingerprint of the weights"):
        trust.accepts(prompts, model=folder)
    del trust.settings["weights"]  # as version 0.3.0 stored it
    assert not trust.accepts(prompts[0], model=folder)
    with pytest.raises(ib.InputError, match="another model: model was"):
        trust.accepts(prompts, model=copy)


def test_a_model_that_is_loaded_by_name_resumes_an_older_checkpoint_with_its_old_text(tmp_path):
    folder, file = saved(tiny_model("llama"), tmp_path / "m"), tmp_path / "c"
    task = [({"of": [x, "Peru"]}, y) for x, y in CAPITALS]
    old = tiny(template="of: {of!r} -> {y}")  # writes tuples as 0.3.0 did
    tuples = [({"of": tuple(x["of"])}, y) for x, y in task]
    studies.run_study(old, tuples, **FEW, checkpoint=file)
    text = file.read_text().replace('"format_version": 4', '"format_version": 3')
    file.write_text(text.replace("of: {of!r} -> {y}", "{x} -> {y}"))
    with pytest.raises(ib.InputError, match=r"another model|other tokens"):
        studies.run_study(folder, task, **FEW, checkpoint=file)  # lists had other text
    grown = studies.run_study(folder, tuples, n_prompts=6, n_demos=[0, 2], checkpoint=file)
    expected = studies.run_study(old, tuples, n_prompts=6, n_demos=[0, 2])
    assert grown.loss[0].samples == pytest.approx(expected.loss[0].samples, rel=1e-9)
    assert grown.example == expected.example


def test_a_threshold_from_0_3_0_is_applied_to_the_text_that_it_was_found_on(monkeypatch):
    prompts, texts = [ib.Prompt([], {"of": ["a", "b"]}, "c")], []
    trust, write = studies.when_to_trust(tiny(), prompts, max_tokens=1), LocalBackend.continuations

    def watched(backend, starts, max_tokens):
        texts.append(backend.render(starts[0][0]))
        return write(backend, starts, max_tokens)

    monkeypatch.setattr(LocalBackend, "continuations", watched)
    trust.accepts(prompts)
    del trust.settings["weights"]  # as version 0.3.0 stored it
    trust.accepts(prompts)
    assert [text.strip() for text in texts] == ["of:\na\nb ->", "of: ['a', 'b'] ->"]


def test_a_line_that_a_kill_cut_short_is_dropped_and_the_others_stay(tmp_path):
    first = studies.run_study(Scripted(), TASK, **SMALL, checkpoint=(file := tmp_path / "c"))
    *whole, last = file.read_bytes().splitlines(keepends=True)
    file.write_bytes(b"".join(whole) + last[:20])
    for _ in range(2):
        assert studies.run_study(Scripted(), TASK, **SMALL, checkpoint=file) == first
    assert file.read_bytes().startswith(b"".join(whole))
