"""Input past a stated limit is refused, and below it, work and memory keep to the job."""

import sys
import tracemalloc

import numpy as np
import pytest

import iclbounds as ib
from iclbounds.cli import main
from iclbounds.studies import run_study
from tests.support import run_python
from tests.task_models import two_tasks

TASK = [(f"x{i}", f"y{i}") for i in range(20)]
WORDINGS = {"correct": "right", "incorrect": "wrong"}
NO_MODEL = "no/such/model/anywhere"


def peak_bytes(job):
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("job", "message"),
    [
        (lambda: ib.TaskModel.arithmetic(max_operand=100), "max_operand must be at most 99"),
        (lambda: two_tasks().sample(2, true_task=0, n_demos=10**9), "at most 10,000,000"),
        (
            lambda: ib.bernstein_monte_carlo(np.sum, [0.5], degree=2, draws=10**10),
            "draws must be at most 1,000,000,000",
        ),
        (lambda: run_study(NO_MODEL, TASK, n_prompts=10**8, **WORDINGS), "lower n_prompts"),
        (
            lambda: run_study(NO_MODEL, [*TASK, ("x" * 4_800_000, "y")], **WORDINGS),
            "row 21 .* 4,800,000 characters",
        ),
        (lambda: run_study(NO_MODEL, TASK, correct="x" * 4_800_000, incorrect="y"), "instruction"),
    ],
)
def test_past_a_limit(job, message):
    with pytest.raises(ib.InputError, match=message):
        job()


def test_the_command_refuses_too_many_prompts_before_it_loads_a_model(tmp_path, capsys):
    task = tmp_path / "task.csv"
    task.write_text("input,output\n" + "".join(f"{x},{y}\n" for x, y in TASK))
    flags = ["--model", NO_MODEL, "--correct=a", "--incorrect=b", "--n-prompts=100000000"]
    assert main(["study", str(task), "-o", str(tmp_path / "report.html"), *flags]) == 2
    assert "1,000,000" in capsys.readouterr().err


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_memory_that_ends_below_a_limit_is_named():
    printed = run_python(
        "import resource, iclbounds as ib\n"
        "model = ib.TaskModel.arithmetic(noise=0.5)\n"
        "model.simulate(1, true_task=0, n_demos=1, n_prompts=1)\n"
        "used = int(open('/proc/self/statm').read().split()[0]) * resource.getpagesize()\n"
        "resource.setrlimit(resource.RLIMIT_AS, (used + 2**30,) * 2)\n"
        "try: model.simulate(1, true_task=0, n_demos=20_000, n_prompts=10_000)\n"
        "except ib.InputError as error: print(error)"
    )
    assert "needs 3.2 GB" in printed


def test_a_task_model_holds_its_table_once():
    size = ib.TaskModel.arithmetic(max_operand=60).outputs.nbytes
    assert peak_bytes(lambda: ib.TaskModel.arithmetic(max_operand=60)) < 1.5 * size


def test_monte_carlo_holds_one_block_of_draws(monkeypatch):
    monkeypatch.setattr("iclbounds.approx.monte_carlo._COORDINATES_PER_CALL", 1000)
    drawn = np.random.default_rng(0).binomial(4, 0.3, 300_500) / 4
    found = []

    def job():
        options = {"degree": 4, "draws": drawn.size, "rng": 0}
        found.extend(ib.bernstein_monte_carlo(lambda x: 1e6 + x[:, 0], [0.3], **options))

    assert peak_bytes(job) < drawn.nbytes / 4
    assert found[0] - 1e6 == pytest.approx(drawn.mean(), abs=1e-7)
    assert found[1] == pytest.approx(drawn.std(ddof=1) / np.sqrt(drawn.size), rel=1e-6)


def test_adaptive_sampling_takes_few_rounds():
    calls = []

    def loss(t):
        calls.append(t.size)
        return np.abs(np.sin(1e4 * t))

    assert ib.sample_path(loss, max_points=10_000).t.size == 10_000
    assert len(calls) < 500
    assert max(calls) <= 64
