"""A model that would load in part, or is no causal model, is refused with its cause."""

import json

import peft
import pytest
import transformers
from safetensors.torch import load_file, save_file

import iclbounds as ib
from iclbounds.adapters import LanguageModel
from tests.tiny_models import ANCHOR, as_text, plain_log_prob, tiny_model, tokenizer

WEIGHTS = "model.safetensors"


def saved(model, folder):
    model.save_pretrained(folder)
    tokenizer().save_pretrained(folder)
    return folder


def drop(key):
    def damage(folder):
        weights = {name: each.clone() for name, each in load_file(folder / WEIGHTS).items()}
        del weights[key]
        save_file(weights, folder / WEIGHTS, {"format": "pt"})

    return damage


def rewrite(name, change):
    return lambda folder: (folder / name).write_bytes(change((folder / name).read_bytes()))


def widen(config):
    return json.dumps(json.loads(config) | {"intermediate_size": 96}).encode()


def remove_tokenizer(folder):
    for file in folder.glob("*token*"):
        file.unlink()


@pytest.mark.parametrize(
    ("kind", "damage", "cause"),
    [
        ("llama", drop("lm_head.weight"), "missing from its files, such as lm_head.weight"),
        ("llama", drop("model.layers.1.mlp.up_proj.weight"), "missing from its files"),
        ("llama", rewrite("config.json", widen), "shapes that differ"),
        ("llama", rewrite(WEIGHTS, lambda data: data[:-100]), "damaged or cut short"),
        ("llama", rewrite(WEIGHTS, lambda data: b""), "damaged or cut short"),
        ("llama", rewrite("tokenizer.json", lambda data: data[:100]), "damaged or cut short"),
        ("llama", rewrite(WEIGHTS, lambda _: b"version https://git-lfs.x\n"), "Git LFS pointer"),
        ("llama", remove_tokenizer, "no tokenizer"),
        ("gpt2", remove_tokenizer, "no tokenizer"),
    ],
)
def test_a_damaged_folder(kind, damage, cause, tmp_path):
    damage(saved(tiny_model(kind), tmp_path))
    with pytest.raises(ib.InputError, match=cause):
        LanguageModel.load(tmp_path)


def bert():
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 4}
    return transformers.BertForMaskedLM(transformers.BertConfig(vocab_size=300, **sizes))


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (bert, "not a causal architecture"),
        (lambda: tiny_model("llama").model, "missing from its files, such as lm_head"),
        (lambda: transformers.GPT2ForSequenceClassification(tiny_model("gpt2").config), "saved as"),
        (lambda: tiny_model("llama", is_causal=False), "not causal"),
    ],
)
def test_what_is_no_causal_language_model(build, cause, tmp_path):
    with pytest.raises(ib.InputError, match=cause):
        LanguageModel.load(saved(build(), tmp_path))
    with pytest.raises(ib.InputError, match="causal"):
        LanguageModel(build(), tokenizer()).log_prob(ANCHOR)


def test_an_adapter_loads_only_on_a_whole_base(tmp_path):
    base = transformers.AutoModelForCausalLM.from_pretrained(
        saved(tiny_model("llama"), tmp_path / "b")
    )
    tuned = peft.get_peft_model(base, peft.LoraConfig(init_lora_weights=False)).eval()
    folder = saved(tuned, tmp_path / "adapter")
    expected = plain_log_prob(tuned, tokenizer(), *as_text(ANCHOR))
    assert LanguageModel.load(folder).log_prob(ANCHOR) == pytest.approx(expected, abs=1e-3)
    drop("lm_head.weight")(tmp_path / "b")
    with pytest.raises(ib.InputError, match="missing from its files"):
        LanguageModel.load(folder)


def test_another_major_version_of_transformers(monkeypatch, tmp_path):
    model = tiny_model("llama")
    monkeypatch.setattr(
        "iclbounds.backends.huggingface._architecture.transformers.__version__", "4.57.1"
    )
    for make in (lambda: LanguageModel(model, tokenizer()), lambda: LanguageModel.load(tmp_path)):
        with pytest.raises(ImportError, match=r"transformers 5, and 4\.57\.1 is installed"):
            make()
