"""Each theorem beside SmolLM2-135M.

python -m benchmarks.theorems DATA_FOLDER [FIGURE_FOLDER]
python -m benchmarks.theorems DATA_FOLDER --record
"""

import json
import sys
import warnings
from pathlib import Path

import numpy as np

import iclbounds as ib
from benchmarks._timing import header, row
from benchmarks.models import MODEL
from iclbounds import plot
from iclbounds.adapters import LanguageModel
from iclbounds.cli import _demo_samples, _demo_theorems
from iclbounds.core.printing import log_rounded_up
from iclbounds.core.strict_json import strict
from iclbounds.files.versioned import envelope
from iclbounds.paths.wording import nothing_below
from iclbounds.studies.draws import reordered

DEMO_FILE = Path(__file__).parent.parent / "src/iclbounds/cli/recorded/theorems.json"
CREDIT = "Measured on present-past.json of function_vectors (Todd et al., MIT licence)"
CUBE = {"dim": 5, "degree": 2, "inner": 0.25}
WORDINGS = {"past": ["Past:", "Past tense:"], "copy": ["Copy:", "Repeat:"]}
NOISE, N_DEMOS, N_PROMPTS = 0.2, [1, 8], 100


def path(lm, anchor, test, step=None):
    """Return a path's samples without its prompts, which are rows of the task file."""
    samples = lm.path(anchor, test, step=step).to_dict()
    kept = ("loss", "ceiling", "scheme", "noise")
    return samples | {"metadata": {k: v for k, v in samples["metadata"].items() if k in kept}}


def chain(lm):
    def solved(a, b, c):
        return f"{a}+{b}+{c}", (f"{a}+{b}={a + b}", f"{a + b}+{c}={a + b + c}", a + b + c)

    *demos, known, new = [
        solved(*terms) for terms in np.random.default_rng(0).integers(1, 6, (8, 3)).tolist()
    ]
    ends = [ib.Prompt(demos, *known), ib.Prompt(demos, *new)]
    plain = [ib.Prompt([(x, y[-1]) for x, y in demos], p.query, p.answer[-1]) for p in ends]
    return {"steps": [path(lm, *ends, step=k) for k in range(3)], "direct": path(lm, *plain)}


def predictor(lm, rows):
    """Score prompts of formats 1 and 2 that share their pairs. Words are kept as numbers."""
    functions = {"past": dict(rows).__getitem__, "copy": str}
    inputs, rng = [x for x, _ in rows], np.random.default_rng(0)
    tasks = ib.TaskModel.from_functions(functions, inputs=inputs, noise=NOISE)
    drawn = [
        tasks.sample(2, true_task="past", n_demos=N_DEMOS[-1], rng=rng) for _ in range(N_PROMPTS)
    ]
    formats = {}
    for format, task in (("1", "past"), ("2", "copy")):
        picks = rng.choice(WORDINGS[task], N_PROMPTS).tolist()
        prompts = [
            ib.Prompt(p.demos, p.query, p.answer, instruction=pick).first(n)
            for p, pick in zip(drawn, picks, strict=True)
            for n in N_DEMOS
        ]
        moved = [reordered(prompt, rng.permutation(len(prompt.demos))) for prompt in prompts]
        given, other = np.exp(lm.log_prob(prompts + moved)).reshape(2, N_PROMPTS, -1)
        formats[format] = {"instructions": picks, "q": given, "q_shuffled": other}
    number = {word: i for i, word in enumerate(tasks.output_labels)}
    return {
        "noise": NOISE,
        "instructions": WORDINGS,
        "outputs": {task: [number[f(x)] for x in inputs] for task, f in functions.items()},
        "true_task": "past",
        "n_demos": N_DEMOS,
        "pairs": [
            [(inputs.index(x), number[y]) for x, y in [*p.demos, (p.query, p.answer)]]
            for p in drawn
        ],
        "formats": formats,
    }


def instruction_cube(lm, rows):
    prompt = ib.Prompt(rows[:4], *rows[4], instruction="Past:", repeat=True)
    return lm.instruction_cube(prompt, "Copy:")


def cube(loss):
    def on_grid(side):
        polynomial = ib.Bernstein.from_function(
            lambda u: loss(side * u), CUBE["degree"], dim=CUBE["dim"]
        )
        return polynomial.values

    return {"inner": CUBE["inner"], "losses": on_grid(1), "inner_losses": on_grid(CUBE["inner"])}


def shuffled(file):
    rows = ib.read_task(file)
    return [rows[i] for i in np.random.default_rng(0).permutation(len(rows))]


def measure(lm, rows):
    """Return the samples from which `iclbounds demo` computes its table."""
    samples = {
        "metadata": lm.metadata,
        "credit": CREDIT,
        "chain": chain(lm),
        "predictor": predictor(lm, rows),
        "cube": cube(instruction_cube(lm, rows)),
    }
    return strict(envelope(_demo_samples.KIND, _demo_samples.FORMAT_VERSION, samples))


def record(document):
    lines = (f" {json.dumps(key)}: {json.dumps(value)}" for key, value in document.items())
    DEMO_FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def theorems(lm, rows, figures):
    results = _demo_samples.audits_of(measure(lm, rows))
    header("Each theorem", "Theorem", "Measured", "The paper's", "Ratio", "Our best", "Ratio")
    for name, (measured, *bounds) in _demo_theorems.theorem_rows(results).items():
        logs = [each for bound in bounds for each in (bound.log, bound.log - np.log(measured))]
        cells = [log_rounded_up(log) for log in logs]
        if bounds[-1].vacuous:
            cells[2:] = nothing_below(bounds[-1]), "-"
        row(name, f"{measured:.3g}", *cells)
    shown = {name: getattr(results, name) for name in ("chain", "predictor")}
    shown["cube"] = ib.audit_cube(instruction_cube(lm, rows), **CUBE)  # with its surrogate
    for name, result in shown.items():
        print(f"\n{result}")
        if figures:
            getattr(plot, f"plot_{name}")(result).savefig(Path(figures, f"{name}.png"), dpi=110)


def run(folder, more=None):
    warnings.filterwarnings("ignore", "the anchor")
    lm = LanguageModel.load(MODEL)
    rows = shuffled(Path(folder, "present-past.json"))
    if more == "--record":
        record(measure(lm, rows))
    else:
        theorems(lm, rows, more)


if __name__ == "__main__":
    run(*sys.argv[1:])
