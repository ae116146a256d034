"""Runs every notebook at a tiny size."""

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
}


def figures(notebook):
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    return sum("image/png" in output.get("data", {}) for output in outputs)


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(file.stem, marks=[pytest.mark.pretrained] * ("MODEL" in TINY[file.stem]))
        for file in sorted(FOLDER.glob("*.ipynb"))
    ],
)
def test_a_notebook_is_saved_with_its_figures_and_draws_them_again(name):
    if name != "1_tour":
        pytest.importorskip("torch")
    notebook = nbformat.read(FOLDER / f"{name}.ipynb", 4)
    saved = figures(notebook)
    assert saved >= 1
    assert all(cell.execution_count for cell in notebook.cells if cell.cell_type == "code")
    notebook.cells.insert(1, nbformat.v4.new_code_cell(TINY[name]))
    NotebookClient(notebook, timeout=300).execute(cwd=FOLDER)
    assert figures(notebook) == saved
