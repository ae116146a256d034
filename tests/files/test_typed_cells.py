"""Excel and Parquet, whose cells are more than text."""

import datetime
import io
import zipfile

import pytest

import iclbounds as ib
from tests.files.writers import VERBS, workbook, written

HEADER = ["x", "y"]
DAY = datetime.datetime(2020, 3, 1, 9, 5)


def edited(content, old, new):
    """Return a workbook with some XML that openpyxl would not write."""
    source, stream = zipfile.ZipFile(io.BytesIO(content)), io.BytesIO()
    assert any(old in source.read(name) for name in source.namelist())
    with zipfile.ZipFile(stream, "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(old, new))
    return stream.getvalue()


def one_cell(value, number_format="General"):
    return workbook([HEADER, ["a", value]], formats=[("B2", number_format)])


@pytest.mark.parametrize(
    ("value", "number_format", "shown"),
    [
        (0.5, "0%", "50%"),
        (0.07, "0.00%", "7.00%"),
        (7, "000", "007"),
        (0.1 + 0.2, "General", "0.3"),
        (1e-5, "General", "0.00001"),
        (123456789012345, "General", "123456789012345"),
        (2.5, "0", "3"),
        (1.005, "0.00", "1.01"),
        (-0.001, "0.00", "0.00"),
        (-1234.5, '"$"#,##0.00', "-$1,234.50"),
        (DAY, r"yyyy\-mm\-dd;@", "2020-03-01"),
        (DAY, "yyyy-mm-dd h:mm:ss", "2020-03-01 9:05:00"),
        (DAY.time(), "hh:mm", "09:05"),
        ("b_x000D_\nc", "General", "b\nc"),
        ("_x005F_x000D_", "General", "_x000D_"),
    ],
)
def test_a_cell_is_what_excel_shows(saved, value, number_format, shown):
    assert ib.read_task(saved(one_cell(value, number_format))) == [("a", shown)]


def test_an_escape_among_shared_strings(saved):
    main = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
    kind = "application/vnd.openxmlformats-officedocument.spreadsheetml.sharedStrings+xml"
    part = f'<Override PartName="/xl/strings.xml" ContentType="{kind}"/></Types>'
    content = edited(one_cell(777), b't="n"><v>777<', b't="s"><v>0<')
    stream = io.BytesIO(edited(content, b"</Types>", part.encode()))
    with zipfile.ZipFile(stream, "a") as archive:
        text = "_x005F_x000D_ is_x000D_a break"
        archive.writestr("xl/strings.xml", f'<sst xmlns="{main}"><si><t>{text}</t></si></sst>')
    assert ib.read_task(saved(stream.getvalue())) == [("a", "_x000D_ is\na break")]


@pytest.mark.parametrize(
    ("value", "number_format", "message"),
    [
        ("#N/A", "General", "the error #N/A"),
        ("#DIV/0!", "General", "the error #DIV/0!"),
        ("=1+1", "General", "never computed"),
        (1 / 3, "General", "cannot be determined"),
        (10**16, "General", "cannot be determined"),
        (0.5, "# ?/?", "cannot be determined"),
        (DAY, "mm-dd-yy", "cannot be determined"),
    ],
)
def test_a_cell_that_cannot_be_read_is_named_if_wanted(saved, value, number_format, message):
    file = saved(workbook([["x", "y", "note"], ["a", "b", value]], formats=[("C2", number_format)]))
    assert ib.read_task(file) == [("a", "b")]
    with pytest.raises(ib.InputError, match=f"'Sheet1', row 2: cell C2 .*{message}"):
        ib.read_task(file, output_column="note")


def test_a_formula_gives_its_value_but_not_a_placeholder(saved):
    content = edited(one_cell("=1-1"), b"<v />", b"<v>0</v>")
    with pytest.raises(ib.InputError, match=r"cell B2 .* never computed"):
        ib.read_task(saved(content))
    assert ib.read_task(saved(edited(content, b'fullCalcOnLoad="1"', b""))) == [("a", "0")]
    with pytest.raises(ib.InputError, match=r"cell A3 .* never computed"):
        ib.read_task(saved(workbook([HEADER, ["a", "b"], ["=A2", "=B2"]])))


def test_a_path_is_read_by_value(saved):
    content = workbook([["t", "loss"], [0, 1 / 3], [1, 0.5]], formats=[("B2", "0%"), ("B3", "0")])
    assert ib.read_path(saved(content)).loss.tolist() == [1 / 3, 0.5]


def test_a_sheet_is_chosen_by_name_or_number(saved):
    file = saved(workbook([HEADER, ["a", "b"]], [HEADER, *VERBS]))
    with pytest.raises(ib.InputError, match="sheet= or --sheet"):
        ib.read_task(file)
    assert [ib.read_task(file, sheet=sheet) for sheet in ("sheet2", 2, "2")] == [VERBS] * 3
    with pytest.raises(ib.InputError, match=r"no sheet 'Verbs' among .*'Sheet1', 'Sheet2'"):
        ib.read_task(file, sheet="Verbs")


def test_merged_cells(saved):
    rows = [["Title"], HEADER, ["a", "yes"], ["b"], ["c", "no"], [], ["d", "no"]]
    file = saved(workbook(rows, merges=["A1:B1", "B3:B4", "A5:A6", "B5:B6"]))
    assert ib.read_task(file) == [("a", "yes"), ("b", "yes"), ("c", "no"), ("d", "no")]
    with pytest.raises(ib.InputError, match="row 2: the output"):
        ib.read_task(saved(workbook([HEADER, ["Heading"], *VERBS], merges=["A2:B2"])))


def test_a_note_beside_the_table_but_no_nameless_column(saved):
    rows = [HEADER, [*VERBS[0], "check"], [*VERBS[1], None, "by Ann"], [None, None, None, "end"]]
    assert ib.read_task(saved(workbook(rows))) == VERBS
    with pytest.raises(ib.InputError, match="Give each column a name"):
        ib.read_task(saved(workbook([HEADER, *([*pair, "a passage"] for pair in VERBS)])))


def test_parquet_types(saved):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    table = arrow.table(
        {
            "x": ["a", "b"],
            "day": arrow.array([0, 3_000_000], arrow.date32()),
            "raw": [b"go", b"eat"],
            "inner": arrow.array([{"p": 0.1}] * 2, arrow.struct([("p", arrow.float32())])),
            "map": arrow.array([[("k", 1)]] * 2, arrow.map_(arrow.string(), arrow.int8())),
        }
    )
    file = saved(written(lambda stream: parquet.write_table(table, stream)))
    assert ib.read_task(file, input_column="inner.p", output_column="map.k") == [("0.1", "1")] * 2
    for column, message in [("day", "row 2: .*date32.* in 'day'"), ("raw", "row 1: .*be text")]:
        with pytest.raises(ib.InputError, match=message):
            ib.read_task(file, input_column="x", output_column=column)
