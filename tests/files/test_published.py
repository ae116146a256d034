"""Tables as their authors publish them: read whole, or refused with advice that works."""

import csv
import gzip
import io
import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import iclbounds as ib
from iclbounds.cli import main
from iclbounds.files.decoding import MAX_BYTES
from tests.files.writers import VERBS, parquet, workbook, written

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

FRAME = pd.DataFrame(VERBS, columns=["input", "output"])
PATH = ib.PathSamples([0, 0.5, 1], [0.1, 0.9, 0.2])


def packed(data):
    return gzip.compress(data, 1, mtime=0)


def test_a_tsv_that_fits_both_readings_is_refused_until_one_is_chosen(saved):
    file = saved('text\tlabel\ngood\t1\n"Slow, I hear\t0\nkind\t1\n\nGo again"\t1\nbad\t0\n')
    with pytest.raises(ib.InputError, match=r"line 3 opens a quote.*quoted=False.*quoted=True"):
        ib.read_task(file)
    plain = ["good", '"Slow, I hear', "kind", 'Go again"', "bad"]
    assert ib.read_task(file, quoted=False) == list(zip(plain, "10110", strict=True))
    assert ib.read_task(file, quoted=True)[1] == ("Slow, I hear\t0\nkind\t1\n\nGo again", "1")


@pytest.mark.parametrize(
    ("text", "pairs"),
    [
        ('x\ty\n"No," she said.\ta\n"b"\tc\n', [('"No," she said.', "a"), ('"b"', "c")]),
        ('id\tsentence\tlabel\n0\t"a" b\tc\n', [('"a" b', "c")]),
        ("sentence,text,label\n1,b,c\n", [("b", "c")]),
        ('x\ty\n"never closed\ta\nb\tc\n', [('"never closed', "a"), ("b", "c")]),
        ('"Verbs" by me\nx\ty\na\tb\n', [("a", "b")]),
        ('x\ty\n"two\nlines"\t"a ""b"""\n', [("two\nlines", 'a "b"')]),
        ('x,y\r\n"a, b\r\nc",d\r\n', [("a, b\nc", "d")]),
    ],
)
def test_quotes_enclose_a_cell_unless_a_tsv_cannot_be_read_so(saved, text, pairs):
    assert ib.read_task(saved(text)) == pairs


CELLS = st.text(st.sampled_from("ab1 \t\n\r\"',;|#-\\é猫\x00\u2028"), max_size=5).filter(str.strip)


@settings(max_examples=400, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    rows=st.lists(st.tuples(CELLS, CELLS, CELLS | st.just("")), min_size=1, max_size=4),
    writer=st.sampled_from(["csv", "pandas", "tabs"]),
    delimiter=st.sampled_from("\t,;|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    order=st.permutations(range(3)),
)
def test_with_quoted_given_any_table_reads_back(saved, rows, writer, delimiter, quoting, order):
    if writer == "tabs":
        spaces = str.maketrans("\t\r\n", "   ")
        rows = [[cell.translate(spaces) for cell in row] for row in rows]
    header, *table = [[row[i] for i in order] for row in [("input", "output", "note"), *rows]]
    stream = io.StringIO()
    if writer == "csv":
        csv.writer(stream, delimiter=delimiter, quoting=quoting).writerows([header, *table])
    elif writer == "pandas":
        frame = pd.DataFrame(table, columns=header)
        frame.to_csv(stream, sep=delimiter, quoting=quoting, lineterminator="\r\n")
    else:
        stream.write("\n".join(map("\t".join, [header, *table])))
    found = ib.read_task(saved(stream.getvalue()), quoted=writer != "tabs")
    assert found == [(x.strip(), y.strip()) for x, y, _ in rows]


@pytest.mark.parametrize("delimiter", ",;\t ")
def test_a_label_that_starts_with_a_hash_is_no_comment(saved, delimiter):
    text = "run,t,loss\n#1,0,0.1\n#2,0.5,0.9\n# a, long, remark\nB,1,0.2\n"
    assert ib.read_path(saved(text.replace(",", delimiter))) == PATH


def test_a_row_that_may_be_commented_out_is_not_dropped_silently(saved):
    file = saved("run,t,loss\nA,0,0.1\n# B,0.5,0.9\nC,1,0.2\n")
    with pytest.raises(ib.InputError, match=r"line 3.*could be a comment or a row"):
        ib.read_path(file)
    assert ib.read_path(file, quoted=True) == PATH
    with pytest.raises(ib.InputError, match=r"line 3.*quote opens in this comment"):
        ib.read_path(saved('t,loss\n0,0.1\n# a,"b\n0.5,0.9\n# c"\n1,0.2\n'))


@pytest.mark.parametrize(
    "content",
    [
        '[["answer", "question"], ["went", "go"], ["ate", "eat"]]',
        '["id", "y", "x"]\n[1, "went", "go"]\n[2, "ate", "eat"]\n',
        '{"examples": [{"input": "go", "target": ["went"]}, {"input": "eat", "target": ["ate"]}]}',
        "| input | output |\n|---|---|\n| go | went |\n| eat | ate |\n",
        "# Verbs\n\ninput | output\n:-- | --:\ngo | went\neat | ate\n",
        "+---+---+\n| x | y |\n+===+===+\n| go | went |\n+---+---+\n| eat | ate |\n+---+---+\n",
        packed(FRAME.to_csv().encode("utf-16")),
        packed(FRAME.to_json(orient="records", lines=True).encode()),
    ],
)
def test_other_layouts(saved, content):
    assert ib.read_task(saved(content)) == VERBS


def test_markdown_keeps_quotes_dashes_and_escaped_bars(saved):
    text = '| x | y |\n|-|-|\n| "a" b | c \\| d |\n| - | - |\n'
    assert ib.read_task(saved(text)) == [('"a" b', "c | d"), ("-", "-")]


def test_another_encoding_is_named_and_never_guessed(saved, capsys):
    file = saved("x;y\r\ncrème;€\r\n".encode("cp1252"))
    with pytest.raises(ib.InputError, match=r'line 2.*encoding="cp1252"'):
        ib.read_task(file)
    assert ib.read_task(file, encoding="cp1252") == [("crème", "€")]
    assert ib.read_task(saved("x,y\n猫,b".encode("utf-8-sig")), encoding="utf-8") == [("猫", "b")]
    file = saved('t\tloss\tnote\n0\t0\t"é\n1\t1\té"\n'.encode("cp1252"))
    assert main(["audit", str(file), "--encoding", "cp1252"]) == 2
    assert "--no-quoted" in capsys.readouterr().err
    assert main(["audit", str(file), "--encoding", "cp1252", "--no-quoted"]) == 0


@pytest.mark.parametrize("numbers", [(0, 2), ("0", "2"), (np.int64(0), 2)])
@pytest.mark.parametrize(
    "text",
    [
        "go,a;b,went\neat,c,ate\n",
        "go\t1,5\twent\neat\t2,5\tate\n",
        "input,id,output\ngo,1,went\neat,2,ate\n",
        '[["go", 1, "went"], ["eat", 2, "ate"]]',
        "| verb | id | past |\n|-|-|-|\n| go | 1 | went |\n| eat | 2 | ate |",
    ],
)
def test_columns_by_number(saved, text, numbers):
    assert ib.read_task(saved(text), input_column=numbers[0], output_column=numbers[1]) == VERBS


def test_a_number_beside_a_name_and_digits_as_names(saved):
    assert ib.read_task(saved("verb,label\ngo,went\neat,ate"), input_column=0) == VERBS
    file = saved(pd.DataFrame(VERBS).to_csv())
    assert ib.read_task(file, input_column="0", output_column="1") == VERBS
    assert ib.read_task(file, input_column=1, output_column=2) == VERBS
    file = saved("5,6\n0,1\n")
    assert ib.read_task(file, input_column="0", output_column="1") == [("5", "6"), ("0", "1")]
    file = saved("a b c\n0.1 9 0\n0.9 9 0.5\n0.2 9 1\n")
    assert ib.read_path(file, t_column=2, loss_column=0) == PATH


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("go,went\neat,ate\n", {}, "no header, give the columns' numbers"),
        ("go,went\n", {"input_column": 0, "output_column": 2}, "no column 2"),
        ("go,went\n", {"input_column": 0, "output_column": 0}, "is chosen twice"),
        ("go,went\n", {"input_column": -1}, "counting from 0"),
        ("go,went\n", {"input_column": 1.5}, "counting from 0"),
        ('[{"a": 1, "b": 2}]', {"input_column": 0, "output_column": 1}, "not as a number"),
        ('[["x", "y"], ["a", "b", "c"]]', {}, "record 2 has 3 cells"),
        ('[{"x": "a", "y": ["b", "c"]}]', {}, "record 1.*a list of 2.*Choose one"),
        ('[{"x": "a", "y": []}]', {}, "record 1: the output must be text"),
        ("x,y\na,b\n", {"encoding": "excel"}, "must name a text encoding"),
        ("x,y\na,b\n", {"quoted": "no"}, "quoted must be"),
        ('x,y\n"a" b,c\n', {}, "line 2.*quoted=False"),
        ('"x"\t"y"\n"a" b\tc\n', {}, "line 2.*check its quotes"),
        (packed(b"x,y\na,b\n")[:-9], {}, "cut short"),
        (b"\xd0\xcf\x11\xe0\xa1", {}, "save it as .xlsx"),
        (
            written(lambda f: zipfile.ZipFile(f, "w").writestr(zipfile.ZipInfo("a.csv"), "")),
            {},
            "unpack it",
        ),
        ("version https://git-lfs.x\noid 1\n", {}, "git lfs pull"),
    ],
)
def test_a_refusal_names_the_cause(saved, content, options, message):
    with pytest.raises(ib.InputError, match=message):
        ib.read_task(saved(content), **options)


def test_chains_on_lines_and_in_lists(saved):
    rows = [("2+2", "2+2=4\r\n\r\n#### 4"), ("2+2+1", ["2+2=4", "4+1\n=5", 5]), ("7", 7)]
    file = saved("\n".join(json.dumps({"question": x, "answer": y}) for x, y in rows))
    assert ib.read_chains(file) == [
        ("2+2", ("2+2=4", "#### 4")),
        ("2+2+1", ("2+2=4", "4+1\n=5", "5")),
        ("7", ("7",)),
    ]
    with pytest.raises(ib.InputError, match="record 1: the step must be text"):
        ib.read_chains(saved('[{"x": "a", "steps": ["b", ""]}]'))
    with pytest.raises(ib.InputError, match="step_separator"):
        ib.read_chains(file, step_separator="")


def test_excel(saved):
    rows = [["My task"], [], [None, "x", "y", "note"], [1, "007", 7], [2, 1.5, True, "z"]]
    assert ib.read_task(saved(workbook([["remarks"]], rows))) == [("007", "7"), ("1.5", "TRUE")]
    content = workbook([["t", "loss"], *zip(PATH.t, PATH.loss, strict=True)])
    assert ib.read_path(saved(content)) == PATH
    with pytest.raises(ib.InputError, match="damaged or cut short"):
        ib.read_path(saved(content[:-30]))
    with pytest.raises(ib.InputError, match="sheets 'Sheet1' and 'Sheet2'"):
        ib.read_task(saved(workbook(rows, rows)))
    with pytest.raises(ib.InputError, match="sheet 'Sheet1', row 2: the output"):
        ib.read_task(saved(workbook([["x", "y"], ["a", None]])))


def test_parquet(saved):
    frame = pd.DataFrame({"x": pd.Categorical(["a", "b"]), "y": np.float32([0.1, 2]), "n": [1, 0]})
    file = saved(parquet(frame.assign(steps=[["p", "q"], ["r"]])))
    assert ib.read_task(file, input_column="x") == [("a", "0.1"), ("b", "2.0")]
    assert ib.read_task(file, input_column="x", output_column="n") == [("a", "1"), ("b", "0")]
    assert ib.read_chains(file, steps_column="steps") == [("a", ("p", "q")), ("b", ("r",))]
    assert ib.read_path(saved(parquet(pd.DataFrame({"t": PATH.t, "loss": PATH.loss})))) == PATH
    with pytest.raises(ib.InputError, match="row 2: the output"):
        ib.read_task(saved(parquet(frame.assign(y=[1, np.nan]))))
    with pytest.raises(ib.InputError, match="cut short"):
        ib.read_task(saved(parquet(frame)[:-9]))


@pytest.mark.parametrize(
    "content",
    [
        lambda: packed(bytes(MAX_BYTES + 1)),
        lambda: parquet(pd.DataFrame({"x": pd.Categorical(["a" * 2**16] * 1100), "y": 1})),
        lambda: workbook([["x", "y"], *[["a" * 2**14, 1]] * 4200]),
    ],
    ids=["gzip", "parquet", "xlsx"],
)
def test_the_size_limit_holds_after_unpacking(saved, content):
    with pytest.raises(ib.InputError, match="unpacked, it holds more than 64 MiB"):
        ib.read_task(saved(content()))


def test_a_name_that_starts_with_a_tilde(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "~v.csv").write_text(FRAME.to_csv())
    assert ib.read_task("~v.csv") == VERBS
    ib.write_path(PATH, "~p.json")
    assert ib.read_path(tmp_path / "~p.json") == PATH


@pytest.mark.parametrize("depth", [700, 100_000])
def test_metadata_nested_too_deeply(saved, depth):
    text = '{"t": [0, 1], "loss": [0, 1], "metadata": ' + '{"a":' * depth + "1" + "}" * (depth + 1)
    with pytest.raises(ib.InputError, match="nested too deeply"):
        ib.read_path(saved(text))


def test_long_cells(saved):
    limit, long = csv.field_size_limit(), "1" * 200_000
    assert ib.read_task(saved(f"x,y\n{long},b\n")) == [(long, "b")]
    with pytest.raises(ib.InputError, match="line 3: loss must be a number") as refusal:
        ib.read_path(saved(f"t,loss\n0,0\n1,{long}x\n"))
    assert len(str(refusal.value)) < 400
    assert csv.field_size_limit() == limit
