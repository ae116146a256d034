import copy
import json

import pytest

import iclbounds as ib
from iclbounds.cli import main
from tests.support import run_python, without

PAIRS = ["--anchor", "Japan -> Tokyo", "Italy -> Rome", "--test", "Peru->Lima", "USA -> New York"]


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "p.csv").write_text("t,loss\n0,0.125\n0.5,0.125\n1,0.875\n")


def test_audit_as_json(capsys):
    assert main(["audit", "p.csv", "--coverage", "0.5", "--json", "--plot", "p.svg"]) == 0
    result = json.loads(capsys.readouterr().out, parse_constant=pytest.fail)
    assert (result["measured"], result["lipschitz"], result["pretrain_loss"]) == (0.875, 1.5, 0.125)
    assert result["bounds"]["paper_best"]["value"] == pytest.approx(7.75)


def test_audit_picks_no_coverage_for_the_user(capsys):
    assert main(["audit", "p.csv", "--ceiling", "1"]) == 0
    text = capsys.readouterr().out
    assert all(
        part in text for part in ("7.75 (vacuous)", "0.875 (not vacuous)", "by construction")
    )
    main(["audit", "p.csv", "--json"])
    audits = json.loads(capsys.readouterr().out)["audits"]
    assert [each["coverage"] for each in audits] == [0.1, 0.25, 0.5, 0.9]


@pytest.mark.filterwarnings("default:the anchor")
@pytest.mark.slow
def test_sample_saves_what_the_library_measures(tmp_path, capsys):
    tiny = pytest.importorskip("tests.tiny_models")
    model = tiny.tiny_model("llama")
    model.save_pretrained("model")
    tiny.tokenizer().save_pretrained("model")
    (tmp_path / "test.json").write_text('{"demos": [], "query": "a", "answer": 1.50}')
    options = ["--model", "model", "--loss", "nll", "--points", "3", "--json", "--plot", "p.png"]
    assert main(["sample", *PAIRS[:4], "test.json", *options, "-o", "out.json"]) == 0
    printed = capsys.readouterr()
    samples = ib.read_path("out.json")
    assert json.loads(printed.out) == samples.to_dict()
    assert "iclbounds: warning: the anchor" in printed.err
    plain = tiny.plain_log_prob(model, tiny.tokenizer(), "a ->", " 1.50\n")
    assert samples.loss[-1] == pytest.approx(-plain, abs=1e-4)
    assert {"model", "revision", "dtype", "device", "loss", "scheme"} <= set(samples.metadata)


@pytest.mark.filterwarnings("ignore:the anchor")
@pytest.mark.parametrize(
    ("flags", "context", "answer"),
    [
        (["--stop", ""], "Peru -> Lima\nUSA ->", " New York"),
        (["--stop", r".\n"], "Peru -> Lima\nUSA ->", " New York.\n"),
        (["--chat-turns"], "user:Peru ->\nassistant:Lima\nuser:USA ->\nassistant:", "New York\n"),
    ],
)
def test_the_flags_of_the_layout_decide_what_is_scored(flags, context, answer):
    tiny = pytest.importorskip("tests.tiny_models")
    model, tokenizer = tiny.tiny_model("llama"), copy.deepcopy(tiny.tokenizer())
    tokenizer.chat_template = (
        "{% for m in messages %}{{ m.role }}:{{ m.content }}\n{% endfor %}"
        "{% if add_generation_prompt %}assistant:{% endif %}"
    )
    model.save_pretrained("model")
    tokenizer.save_pretrained("model")
    options = ["--model", "model", "--loss", "nll", "--points", "2", "-o", "out.json"]
    assert main(["sample", *PAIRS, *options, *flags]) == 0
    plain = tiny.plain_log_prob(model, tokenizer, context, answer)
    assert ib.read_path("out.json").loss[-1] == pytest.approx(-plain, abs=1e-4)


def test_a_terminal_escape_in_metadata_or_a_name_is_shown_as_text(capsys):
    ib.write_path(ib.PathSamples([0, 1], [0, 1], {"model": "a\x1b[2J"}), "p.json")
    assert main(["audit", "p.json"]) == 0
    assert main(["audit", "b\x1b[2J.json"]) == 2
    for text in capsys.readouterr():
        assert r"\x1b[2J" in text
        assert "\x1b" not in text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["audit", "absent.csv"], "absent.csv: cannot be read"),
        (["audit", "p.csv", "--coverage", "2"], "coverage must be in [0, 1]"),
        (["audit", "p.csv", "--coverage", "nan"], "got nan"),
        (["audit", "p.csv", "--plot", "p.docx"], "must end in .png"),
        (["audit", "p.csv", "--plot", "p.csv"], "given twice"),
        (["demo", "--plot", "no/p.png"], "does not exist"),
        (["sample", *PAIRS, "--model", "m", "-o", "no/p.json"], "does not exist"),
        (["sample", *PAIRS, "Rome", "--model", "m", "-o", "p.json"], "'INPUT -> OUTPUT'"),
        (["sample", *PAIRS[:4], "p.csv", "--model", "m", "-o", "p.json"], "not valid JSON"),
    ],
)
def test_bad_input_exits_with_2_and_one_message(arguments, message, capsys):
    assert main(arguments) == 2
    printed = capsys.readouterr()
    assert (printed.out, printed.err.count("\n")) == ("", 1)
    assert message in printed.err


def test_sample_without_the_extra_names_the_command():
    arguments = ["sample", *PAIRS, "--model", "m", "-o", "p.json"]
    code = f"from iclbounds.cli import main; sys.stderr = sys.stdout; print(main({arguments}))"
    assert run_python(without("torch") + code).endswith('pip install ".[models]"\n2')
