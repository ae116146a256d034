"""Runs every notebook at a tiny size, and works some of its values out again."""

from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from tests.support import without

FOLDER = Path(__file__).parents[2] / "notebooks"
SMALL_PRETRAINED = "MODEL = 'distilbert/distilgpt2'"
TINY = {
    "1_tour": without("torch"),
    "2_six_formats": "N_DEMOS, TRAINING_PROMPTS, TEST_PROMPTS = 4, 64, 8",
    "3_intrinsic_capability": "BASE_PROMPTS = TUNING_PROMPTS = 32; TEST_PROMPTS = PATHS = 2; "
    "SEEDS = [0]",
    "4_demonstration_choice": f"{SMALL_PRETRAINED}; SIZES, SEEDS = [1], [0, 1]; "
    "PROMPTS = PATHS = 2",
    "5_decomposition": "SUM_PROMPTS = CHAIN_PROMPTS = 32; TEST_PROMPTS, N_DEMOS = 2, [1]; "
    "DISTRACTOR_SHARES = [0, 0.5]",
    "6_instructions": f"{SMALL_PRETRAINED}; MOST_DEMOS, PROMPTS, GRADIENT_SIZES = 4, 2, [1, 2]",
    "7_known_pretraining": "N_DEMOS, TABLE_STEPS, FORMAT_STEPS, TEST_PROMPTS = 4, 20, 20, 50; "
    "LINE_DEMOS, LINE_STEPS, TASK_COUNTS = 2, 20, [2, 4]",
}


#: Run after the notebook's own cells. `plain` is one forward pass, without the library.
PLAIN = """
import numpy as np, torch
def plain(lm, prompt):
    question = lm.render(ib.Prompt(**vars(prompt) | {"answer": None})).rstrip(" ")
    start, ids = len(lm.tokenizer(question).input_ids), lm.tokenizer(lm.render(prompt)).input_ids
    table = lm.model(torch.tensor([ids])).logits[0].detach().log_softmax(-1)[start - 1 : -1]
    answer = torch.tensor(ids[start:])
    q = table[range(len(answer)), answer].sum().exp().item()
    return q, bool((table.argmax(1) == answer).all())
"""
CHECKS = {
    "1_tour": """
slope = np.abs(np.diff(path.loss) / np.diff(path.t)).max()
eq42 = 16 * result.pretrain_loss + 17 * slope / 2
assert np.isclose(result.bounds["paper_best"].value, eq42, rtol=1e-9)
assert np.isclose(errors[0], np.abs(loss(t) - np.interp(t, [0, 1], path.loss[[0, -1]])).max())
""",
    "2_six_formats": """
q = [[row["q"] for row in result.tables["samples"] if row["format"] == f] for f in (1, 2)]
gaps = np.abs(np.subtract(*q)).reshape(-1, len(sizes))
assert np.allclose(result.sensitivity[1, 2].mean, gaps.mean(axis=0))
assert gaps[:, -1].mean() <= bounds["direct"].value[-1]
row = result.tables["samples"][0]
asked = [ib.Prompt([], row["query"], row["answer"], instruction=each) for each in "aA"]
assert min(abs(plain(lm, prompt)[0] - row["q"]) for prompt in asked) < 1e-5
""",
    "3_intrinsic_capability": """
passes = [plain(runs[0]["weak"], prompt) for prompt in tests[lengths[-1]]]
assert np.isclose(rows[-1]["test loss"], 1 - np.mean([q for q, _ in passes]), atol=1e-5)
assert hits[0, -1].tolist() == [is_greedy for _, is_greedy in passes]
""",
    "4_demonstration_choice": """
expected = 1 - np.mean([plain(lm, test)[0] for test in tests])
assert np.isclose(rows[-1]["test loss"], expected, atol=1e-6)
""",
    "5_decomposition": """
import iclbounds as ib
wrong = [not plain(models[DISTRACTOR_SHARES[-1]], prompt)[1] for prompt in prompts]
assert rows[-1][3] == np.mean(wrong)
""",
    "6_instructions": """
assert np.isclose(q["mixed"][0, -1], plain(lm, prompts["mixed"][0])[0], rtol=1e-3)
""",
    "7_known_pretraining": """
batch = ridge.sample_batch(4000, n_demos=LINE_DEMOS, rng=1)
distance = np.abs(lines(batch).numpy() - ridge.predict_batch(batch)).mean()
assert np.isclose(rows[-1][1], distance, rtol=0.1)
batch = model.sample_batch(4000, **task, prompt_format=6, instruction_probs=focused, rng=1)
error = np.abs(reader(batch).numpy() - model.outputs[0, batch.inputs]).sum(axis=2).mean() / 2
assert np.isclose(sweep[-1].error.mean(), error, rtol=0.05)
""",
}


def figures(notebook):
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    return sum("image/png" in output.get("data", {}) for output in outputs)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        pytest.param(file.stem, marks=[pytest.mark.pretrained] * ("MODEL" in TINY[file.stem]))
        for file in sorted(FOLDER.glob("*.ipynb"))
    ],
)
def test_a_notebook_runs_and_gives_the_values_of_plain_passes(name):
    if name != "1_tour":
        pytest.importorskip("torch")
    notebook = nbformat.read(FOLDER / f"{name}.ipynb", 4)
    saved = figures(notebook)
    assert saved >= 1
    assert all(cell.execution_count for cell in notebook.cells if cell.cell_type == "code")
    notebook.cells.insert(1, nbformat.v4.new_code_cell(TINY[name]))
    checks = CHECKS[name] if name == "1_tour" else PLAIN + CHECKS[name]
    notebook.cells.append(nbformat.v4.new_code_cell(checks))
    NotebookClient(notebook, timeout=300).execute(cwd=FOLDER)
    assert figures(notebook) == saved
