"""A study fills its passes, and its workers share out the machine."""

import gc
import json
import multiprocessing
import sys
from concurrent.futures import Executor, Future, ProcessPoolExecutor

import pytest

import iclbounds as ib
from iclbounds import studies

pytest.importorskip("torch")

import torch

from iclbounds.adapters import LanguageModel
from iclbounds.backends.huggingface import devices
from iclbounds.backends.huggingface.backend import LocalBackend
from tests.stored_runs import Hashing
from tests.tiny_models import ANCHOR, CAPITALS, tiny_model, tokenizer

pytestmark = pytest.mark.slow

TASK = [(f"{x} {i}", y) for i in range(10) for x, y in CAPITALS]
WORDINGS = {"correct": ["Capital:", "City:"], "incorrect": ["River:", "Sea:"]}
LOCAL = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0"}


def watched(**options):
    model, shapes = tiny_model("llama", max_position_embeddings=512), []
    model.lm_head.register_forward_hook(lambda _, inputs, logits: shapes.append(logits.shape))
    return LanguageModel(model, tokenizer(), **options), shapes


def test_the_default_study_takes_few_passes_and_gives_the_same_numbers():
    (lm, shapes), (one_by_one, _) = watched(batch_tokens=16384), watched(batch_tokens=1)
    study = studies.run_study(lm, TASK, **WORDINGS, n_gradients=0)
    assert len(shapes) <= 40  # with the self-checks, the accuracy and the sample of its answers
    rows = study.tables["samples"]
    assert len(study.tables["written"]) == 3
    n_read = sum(shape[:2].numel() for shape in shapes)
    assert n_read < 5 * len(rows)  # an answer and its stop have up to four tokens
    few = studies.run_study(one_by_one, TASK, **WORDINGS, n_gradients=0, n_prompts=5, n_other=2)
    found = {(row["format"], row["prompt"], row["n_demos"]): row["log_prob"] for row in rows}
    for row in few.tables["samples"]:
        key = row["format"], row["prompt"], row["n_demos"]
        assert found[key] == pytest.approx(row["log_prob"], abs=1e-4)


def test_answers_begun_in_other_tokens_are_judged_together_and_kept(monkeypatch, tmp_path):
    lm, calls = watched(batch_tokens=256)[0], []
    write_on = LocalBackend.write_on
    monkeypatch.setattr(
        LocalBackend, "write_on", lambda *given: calls.append(given[1]) or write_on(*given)
    )
    given = {"task": TASK, "n_demos": [0, 1, 2], "correct": "City:", "checkpoint": tmp_path / "c"}
    study = studies.run_study(lm, **given)
    assert studies.run_study(lm, **given) == study
    (starts,) = calls
    assert len(starts) > 1
    rows = {(row["query"], row["demos"], row["wording"]): row for row in study.tables["samples"]}
    for prompt, _ in starts:
        row = rows[prompt.query, json.dumps(prompt.demos), prompt.instruction]
        text = lm.generate(prompt, max_tokens=12)
        assert row["is_right"] == (text == prompt.answer)
        assert text.startswith(row["written"].rstrip("\ufffd"))


def test_a_pass_waits_for_the_device_once(monkeypatch):
    lm, shapes = watched()
    prompts, waits = [ANCHOR] * 8, []
    lm.log_prob(prompts)
    for name in ("cpu", "item", "tolist", "__bool__", "__float__"):
        original = getattr(torch.Tensor, name)

        def counted(tensor, original=original):
            caller = sys._getframe(1).f_globals["__name__"]
            waits.extend([caller] * caller.startswith("iclbounds"))
            return original(tensor)

        monkeypatch.setattr(torch.Tensor, name, counted)
    shapes.clear()
    lm.log_prob(prompts)
    assert (len(shapes), len(waits)) == (1, 1)


def test_the_batch_suits_the_device_and_recovers():
    assert devices.BatchSize(None, lambda: torch.device("cuda")).tokens == 16384
    size = devices.BatchSize(None, lambda: torch.device("cpu"))

    def fits_in(room):
        if size.tokens > room:
            raise torch.OutOfMemoryError("CUDA out of memory")

    with pytest.raises(torch.OutOfMemoryError):
        size.within_memory(lambda: fits_in(0))
    assert size.tokens == 2048
    size.within_memory(lambda: fits_in(600))
    assert size.tokens == 512
    for _ in range(20):
        size.within_memory(lambda: fits_in(10**6))
    assert size.tokens == 2048


def test_each_worker_takes_the_gpu_that_the_fewest_hold(monkeypatch, tmp_path):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    claims = [devices.claim_gpu() for _ in range(3)]
    assert [device for device, _ in claims] == ["cuda:0", "cuda:1", "cuda:0"]
    claims[1][1].release()
    assert devices.claim_gpu()[0] == "cuda:1"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    tiny_model("llama").save_pretrained(folder)
    tokenizer().save_pretrained(folder)
    return folder


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_chain_runs_on_other_processes(folder):
    chains = [ib.Prompt([], x, (y, "Rome")) for x, y in TASK]
    with ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as pool:
        found = studies.chain_guarantee(folder, chains, executor=pool)
    assert found.to_dict() == studies.chain_guarantee(LanguageModel.load(folder), chains).to_dict()


def test_a_cancelled_job_gives_the_cause_and_keeps_the_checkpoint(tmp_path):
    class Cancelling(Executor):
        left = 3

        def submit(self, call):
            future, self.left = Future(), self.left - 1
            future.set_result(call()) if self.left >= 0 else future.cancel()
            return future

    given = {"task": TASK, "n_prompts": 40, "checkpoint": tmp_path / "c"}
    with pytest.raises(ib.InputError, match="the executor cancelled a job"):
        studies.run_study(Hashing(), **given, executor=Cancelling())
    resumed, fresh = Hashing(), Hashing()
    assert studies.run_study(resumed, **given) == studies.run_study(fresh, TASK, n_prompts=40)
    assert len(resumed.scored) < len(fresh.scored)


def test_a_dask_worker_uses_its_cores_frees_the_model_and_names_its_memory_limit(folder):
    distributed = pytest.importorskip("distributed")

    def state():
        kinds = [type(each).__name__ for each in gc.get_objects()]
        return torch.get_num_threads(), kinds.count("LlamaForCausalLM")

    def lower_the_limit(dask_worker):
        dask_worker.memory_manager.memory_limit = 10**8

    with (
        distributed.LocalCluster(n_workers=1, threads_per_worker=2, **LOCAL) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        executor = client.get_executor(pure=False)
        studies.run_study(folder, CAPITALS, n_prompts=2, executor=executor)
        assert client.submit(state).result() == (2, 0)
        client.run(lower_the_limit)
        with pytest.warns(match="is paused"), pytest.raises(ib.InputError, match="--memory-limit"):
            studies.run_study(folder, CAPITALS, executor=executor)
