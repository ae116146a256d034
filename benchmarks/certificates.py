"""Certified slopes beside true ones: python -m benchmarks.certificates --help."""

import argparse
import cProfile
import pstats
import resource
import time
import warnings
from pathlib import Path

import torch
import transformers

import iclbounds as ib
from benchmarks._intervals import interval_slope
from benchmarks._timing import duration, header, row
from iclbounds.adapters import LanguageModel, certify_path
from iclbounds.cli._demo_samples import COVERAGE
from iclbounds.core.printing import rounded_up
from iclbounds.files.versioned import as_json
from tests.random_networks import (
    Transformer,
    ends,
    excess_over,
    hard_case,
    kinked_case,
    relu_encoder,
    steepest,
)

SMALL = {
    "2 layers": ({}, None),
    "4 layers": ({"n_layers": 4}, None),
    "Scores 10 times as sharp": ({"sharpness": 10}, None),
    "Scores 30 times as sharp": ({"sharpness": 30}, None),
    "A layer norm's input passes near 0": ({}, 1e-3),
}
CAPITALS = [("Japan", "Tokyo"), ("France", "Paris"), ("Peru", "Lima"), ("Italy", "Rome")]
VERBS = [("go", "went"), ("see", "saw"), ("eat", "ate"), ("run", "ran")]
COPIES = [(word, word) for word in ("cat", "tree", "house", "river", "green", "book")]
#: A name, the anchor's pairs, which of them changes, and into what. The last is the query.
PATHS = [
    ("count-demo", [(str(n), str(n + 1)) for n in range(1, 9)], 5, ("16", "17")),
    ("copy-demo", COPIES, 4, ("stone", "stone")),
    ("copy-first-demo", COPIES[2:], 0, ("cloud", "cloud")),
    ("copy-query", COPIES, 5, ("table", "table")),
    ("copy-wrong-demo", COPIES, 4, ("green", "stone")),
    ("copy-longer-demo", COPIES, 4, ("ice cream", "ice cream")),
    ("capital-demo", CAPITALS, 2, ("Egypt", "Cairo")),
    ("capital-query", CAPITALS, 3, ("Spain", "Madrid")),
    ("capital-wrong-demo", CAPITALS, 2, ("Peru", "Berlin")),
    ("past-demo", VERBS, 2, ("sit", "sat")),
    ("past-query", VERBS, 3, ("take", "took")),
]


def timed(call):
    start = time.perf_counter()
    return call(), time.perf_counter() - start


def notebook_case():
    from benchmarks.network import trained_network

    model, network = trained_network()
    batch = model.sample_batch(2, n_demos=16, rng=1)

    def loss(tokens):
        logits = network.from_embeddings(tokens.reshape(-1, *tokens.shape[-2:]))
        return 1 - logits[:, -1].softmax(-1)[:, batch.outputs[1, -1]]

    return loss, *network.double().embed(batch)


def small(_):
    cases = {}
    for name, (options, near_zero) in SMALL.items():
        torch.manual_seed(0)
        cases[name] = Transformer(**options), *ends(20, 48, near_zero=near_zero)
    cases["The notebook's trained network"] = notebook_case()
    certify_path(torch.sin, torch.zeros(()), torch.ones(()))  # torch's own imports
    header(
        "Width 48, over the largest slope found",
        *("Network", "Sampled", "Certified", "Pieces", "Time", "Intervals", "Their time"),
    )
    for name, case in cases.items():
        path, seconds = timed(lambda case=case: certify_path(*case))
        true, plain = steepest(*case, 20_000), ["-", "-"]
        if name in SMALL:
            found, taken = timed(lambda case=case: interval_slope(*case, 1024))
            plain = [f"{found / true:.0e}", duration(taken)]
        ratios = (f"{float(each) / true:.4f}" for each in (path.slope, path.certificate.slope))
        row(name, *ratios, path.certificate.n_pieces, duration(seconds), *plain)


def plain_pass(call):
    """Return the least time of a few passes in float64."""
    with torch.no_grad():
        return min(timed(call)[1] for _ in range(5))


def kinks(_):
    certify_path(*kinked_case(0))  # torch's own imports, and the kernels
    header("ReLU encoders", "Network", "Over the true slope", "Pieces", "Time", "Passes", "Stored")
    for sizes in ((2, 48, 192, 17), (4, 64, 256, 41)):
        f, start, _ = case = relu_encoder(*sizes)
        path, seconds = timed(lambda case=case: certify_path(*case))
        pieces = sorted(path.certificate._pieces, key=lambda each: each.steepest.bound)[-9:]
        true = steepest(*case, 501, [(each.start + each.end) / 2 for each in pieces])
        passes = seconds / plain_pass(lambda f=f, start=start: f(start))
        size = len(as_json(path.to_dict())) / 1e6
        ratio, n_pieces = float(path.certificate.slope) / true, path.certificate.n_pieces
        row(sizes, f"{ratio:.4f}", n_pieces, duration(seconds), f"{passes:,.0f}", f"{size:.2f} MB")


def random(arguments):
    found = []
    for seed in range(arguments.first, arguments.first + arguments.count):
        case = kinked_case(seed) if arguments.kinks else hard_case(seed)
        path = certify_path(*case)
        certificate, alone = path.certificate, ib.PathSamples(path.t, path.loss.clip(0))
        true, outside = excess_over(certificate, *case, 300)
        if certificate.slope < true or outside > 1e-12:
            print(f"seed {seed} is not enclosed: {certificate} for {true}", flush=True)
        if not certificate.converged:
            print(f"seed {seed} did not converge: {certificate}", flush=True)
        is_short = true > 1e-9 and alone.slope < 0.9 * true
        found.append(
            {
                "Certificates below a true slope or value": certificate.slope < true
                or outside > 1e-12,
                "Certificates that converged": certificate.converged,
                "Certificates within 1% of the largest slope found, or 1e-9": certificate.slope
                <= 1.01 * true + 1e-9,
                "Sampled slopes under 90% of it": is_short,
                "Of those, called converged": is_short and alone.converged,
            }
        )
    header(f"{arguments.count:,} random networks", "Paths", "Count")
    for name in found[0]:
        row(name, sum(each[name] for each in found))


def prompt_of(pairs):
    return ib.Prompt(pairs[:-1], *pairs[-1])


def prompts_of(pairs, place, other):
    return prompt_of(pairs), prompt_of([*pairs[:place], other, *pairs[place + 1 :]])


def model_pass(name, n_tokens):
    """Return the time of one plain pass in float64, with the logits of its last token."""
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float64)
    return plain_pass(lambda: model(torch.arange(n_tokens)[None], logits_to_keep=1))


def models(arguments):
    warnings.filterwarnings("ignore", "the anchor's own loss")
    lm = LanguageModel.load(arguments.model)
    header(
        arguments.model,
        *("Path", "Sampled", "Attained", "Certified", "Pieces", "Time", "Enclosed"),
        *("Loss", f"Bound at coverage {COVERAGE}"),
    )
    for name, pairs, place, other in PATHS:
        if arguments.paths and name not in arguments.paths:
            continue
        prompts = prompts_of(pairs, place, other)
        path, seconds = timed(
            lambda p=prompts: lm.path(*p, certify=True, timeout=arguments.timeout)
        )
        certificate, alone = path.certificate, ib.PathSamples(path.t, path.loss)
        slopes = [f"{each:.5g}" for each in (alone.slope, certificate.attained_slope)]
        slopes.append(rounded_up(float(certificate.slope), 5))
        cost = certificate.n_pieces, f"{seconds:.0f} s", f"{certificate.enclosed:.2%}"
        bound = ib.audit(path, coverage=COVERAGE).bounds["lipschitz"]
        row(name, *slopes, *cost, f"{path.loss[-1]:.3g}", rounded_up(float(bound), 3))
        if arguments.folder:
            ib.write_path(path, Path(arguments.folder, f"{name}.json"))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    n_tokens = len(lm.tokenizer("\n".join(f"{x} -> {y}" for x, y in pairs)).input_ids)
    passes = seconds / model_pass(arguments.model, n_tokens)
    print(f"\nThe last path took {passes:,.0f} plain passes. The peak memory was {peak:.1f} GB.")


def profile(arguments):
    warnings.filterwarnings("ignore", "the anchor's own loss")
    lm = LanguageModel.load(arguments.model)
    (prompts,) = (prompts_of(*case) for name, *case in PATHS if name == "capital-demo")
    with cProfile.Profile() as profiler:
        _, total = timed(lambda: lm.path(*prompts, certify=True))
    rows = pstats.Stats(profiler).stats

    def spent(file, *names):
        return sum(v[3] for (path, _, name), v in rows.items() if file in path and name in names)

    products = spent("rules.py", "_matrix_product") - spent("series.py", "matrix_product")
    kernels, in_float64 = spent("series.py", "_run"), spent("_path_certificate.py", "_in_float64")
    parts = {
        "Sampling the model itself": total - in_float64,
        "Recording it, and sampling in float64": in_float64 - spent("certifying.py", "certify"),
        "Products of coefficients with weights": products,
        "Products and recurrences of series": kernels,
        "The Taylor models' other steps": spent("branches.py", "enclose") - products - kernels,
        "Checks of the pieces by plain passes": spent("branches.py", "at", "noise"),
    }
    header(f"capital-demo on {arguments.model}, in {total:.1f} s", "Part", "Seconds")
    for name, seconds in parts.items():
        row(name, f"{seconds:.1f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.certificates")
    parts = parser.add_subparsers(required=True)
    parts.add_parser("small").set_defaults(run=small)
    part = parts.add_parser("random")
    part.add_argument("--count", type=int, default=1000)
    part.add_argument("--first", type=int, default=0, help="the first seed")
    part.add_argument("--kinks", action="store_true")
    part.set_defaults(run=random)
    parts.add_parser("kinks").set_defaults(run=kinks)
    part = parts.add_parser("models")
    part.add_argument("model")
    part.add_argument("paths", nargs="*", help="default: all")
    part.add_argument("--timeout", type=float, default=600)
    part.add_argument("--folder", help="where to save the paths")
    part.set_defaults(run=models)
    part = parts.add_parser("profile")
    part.add_argument("model")
    part.set_defaults(run=profile)
    chosen = parser.parse_args()
    chosen.run(chosen)
