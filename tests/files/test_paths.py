import json
import math
import os

import numpy as np
import pytest

import iclbounds as ib

T, LOSS = [0, 0.5, 1], [0.1, 0.25, 0.7]
SAMPLES = ib.PathSamples(T, LOSS)


def test_a_round_trip_keeps_every_bit(tmp_path):
    metadata = {"model": "é/\u4e2d", "ceiling": math.inf, "anchor": {"demos": [("a", "007")]}}
    samples = ib.PathSamples([0, 1 / 3, 1], [5e-324, math.pi, 0.1 + 0.2], metadata)
    ib.write_path(samples, tmp_path / "p.json")
    assert ib.read_path(tmp_path / "p.json") == samples
    stored = json.loads((tmp_path / "p.json").read_text(), parse_constant=pytest.fail)
    assert (stored["format"], stored["format_version"]) == ("iclbounds.path", 3)
    assert stored.keys() == {"format", "format_version", "metadata", "t", "loss"}


def test_probabilities_are_stored(tmp_path):
    samples = ib.PathSamples(T, LOSS, q0=[0.9, 1 / 3, 5e-324], q1=[0, 0.1 + 0.2, 0.3])
    ib.write_path(samples, tmp_path / "p.json")
    assert ib.read_path(tmp_path / "p.json") == samples != SAMPLES
    stored = json.loads((tmp_path / "p.json").read_text())
    assert (stored["format_version"], stored["q0"]) == (3, [0.9, 1 / 3, 5e-324])


def test_printed_json_keeps_its_probabilities(tmp_path):
    printed = {"metadata": {}, "t": [1, 0], "loss": [0.5, 0], "q0": [0, 1], "q1": [0.5, 0]}
    (tmp_path / "p.json").write_text(json.dumps(printed))
    samples = ib.read_path(tmp_path / "p.json")
    assert (samples.q0.tolist(), samples.q1.tolist()) == ([1, 0], [0, 0.5])


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    ib.write_path(SAMPLES, tmp_path / "p.json")

    def disk_full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(ib.InputError, match="No space"):
        ib.write_path(ib.PathSamples([0, 1], [0, 0]), tmp_path / "p.json")
    assert ib.read_path(tmp_path / "p.json") == SAMPLES
    assert [file.name for file in tmp_path.iterdir()] == ["p.json"]


@pytest.mark.parametrize(
    ("name", "message"), [("no/p.json", "does not exist"), (".", "regular file"), ("p.csv", "JSON")]
)
def test_places_that_cannot_be_written(tmp_path, name, message):
    with pytest.raises(ib.InputError, match=message):
        ib.write_path(SAMPLES, tmp_path / name)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        "t,loss\n0,0.1\n0.5,0.25\n1,0.7\n",
        "T ; Loss\r\n1;0,7\r\n\r\n;\r\n0;0,1\r\n0,5;0,25",
        "My run, take 2\n\nloss\tt\n0.1\t0\n0.25\t.5\n7e-1\t1\n",
        "[draft] run\nt,loss\r0,0.1\r0.5,0.25\r1,0.7",
        ",x,y\n0,0,0.1\n1,0.5,0.25\n2,1,0.7\n",
        "#,t,loss\n1,0,0.1\n2,0.5,0.25\n3,1,0.7\n",
        't,loss,note\n0,"0,1",\n"0,5","0,25","a, b"\n1,"0,7",\n',
        "# loss t\n0.1,0\n0.25,0.5\n0.7,1\n",
        "# the loss at each t\n0 0.1\n0.5   0.25\n# end\n1 0.7\n",
        '{"t": [0, 0.5, 1], "loss": [0.1, 0.25, 0.7]}',
        '{"t": {"0": 0, "1": 0.5, "2": 1}, "loss": {"2": 0.7, "1": 0.25, "0": 0.1}}',
        '{"columns": ["t", "loss"], "data": [[0, 0.1], [0.5, 0.25], [1, 0.7]]}',
        "[[0, 0.1], [0.5, 0.25], [1, 0.7]]",
        '{"t": 0, "loss": 0.1}\n\n{"Loss": "0.25", "T": 0.5}\n{"t": 1, "loss": 0.7}\n',
    ],
)
def test_tables_as_people_save_them(tmp_path, text, encoding):
    (tmp_path / "p").write_bytes(text.encode(encoding))
    assert ib.read_path(tmp_path / "p") == SAMPLES


def test_numpy_files(tmp_path):
    np.savetxt(tmp_path / "p.txt", np.c_[T, LOSS])
    np.save(tmp_path / "p.npy", np.c_[T, LOSS])
    np.savez_compressed(tmp_path / "p.npz", loss=LOSS, t=T)
    assert [ib.read_path(file) for file in tmp_path.iterdir()] == [SAMPLES] * 3


def test_other_column_names(tmp_path):
    (tmp_path / "p.csv").write_text("alpha,tv,loss\n0,0.1,9\n0.5,0.25,9\n1,0.7,9\n")
    assert ib.read_path(tmp_path / "p.csv", t_column="Alpha", loss_column="tv") == SAMPLES


STORED = (
    '{"format": "iclbounds.path", "format_version": 1, "metadata": {}, "t": [0, 1], "loss": [0, 1]}'
)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("t,loss\n", "no rows"),
        ("t,error\n0,1\n1,1\n", "line 1: no column is named loss or y.*--loss-column"),
        ("t,loss,y\n0,1,1\n1,1,1\n", "'loss' and 'y' could each be the loss"),
        ("t,loss\n0,0.1\n0.5,NaN\n1,0.7\n", "line 3: loss must be a number, got 'NaN'"),
        ("t,loss\n0,0.1\n0.5,\n1,0.7\n", "line 3: loss must be a number"),
        ("t,loss\n0,0.1\n#N/A,0.3\n1,0.7\n", "line 3: t must be a number"),
        ("t,loss\n0,0.1\n0,5,0,25\n1,0.7\n", "line 3 has 4 cells"),
        ("t,loss\n0,0.1\n0.5\n1,0.7\n", "line 3 has 1 cells"),
        ("t,loss\n0,0.1\n1.5,0\n", r"line 3: t must be in \[0, 1\]"),
        ("t,loss\n0,0.1\n1,0.2\n1,0.7\n", "line 4: t = 1.0 is repeated from line 3"),
        ("t,loss\n0,0.1\n0.5,0.2\n", "missing"),
        ("0.5,0.3\nt,loss\n0,0.1\n1,0.2\n", "could be data or the header: line 1.*header=2"),
        ("t;loss\n0;1,234\n1;2,345\n", "line 2.*thousands"),
        ('t,loss\n0,"0.1\n1,0.7\n', "line 2.*quotes"),
        ("t,loss\n0,0.1\n1,\xe9\n", "line 3 is not UTF-8"),
        ('{"t": [0, 0.5, 1], "loss": [0.1]}', "3 entries.*has 1"),
        ('{"t": [0, 1], "loss": [0, true]}', "record 2: loss must be a number"),
        ('{"t": [0, 1], "t": [0, 1]}', "twice"),
        (STORED[:-9], "line 1 is not valid JSON"),
        (STORED.replace('n": 1', 'n": 4'), "version 4.*upgrade"),
        (STORED.replace('n": 1', 'n": 2, "q0": [0, 1]'), "q1"),
        (STORED.replace('n": 1', 'n": 2, "q0": [0, 1], "q1": [0]'), "2 of t.*1 of q1"),
        (STORED.replace('n": 1', 'n": 2, "q0": [0, 2], "q1": [0, 1]'), r"q0 must be in \[0, 1\]"),
        (STORED.replace(".path", ".study"), "'iclbounds.study'"),
        (STORED.replace('"t"', '"u"'), "lacks 't'"),
        (STORED.replace("1]}", "NaN]}"), "nan"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, text, message):
    (tmp_path / "bad").write_bytes(text.encode("latin-1"))
    with pytest.raises(ib.InputError, match=f"bad: .*{message}"):
        ib.read_path(tmp_path / "bad")


def test_nothing_is_unpickled(tmp_path):
    np.savez(tmp_path / "p.npz", t=np.array(T, dtype=object), loss=LOSS)
    with pytest.raises(ib.InputError, match="plain numbers"):
        ib.read_path(tmp_path / "p.npz")


def test_size_limits(tmp_path):
    with (tmp_path / "big.csv").open("wb") as stream:
        stream.truncate(2**32)
    np.savez_compressed(tmp_path / "big.npz", t=np.zeros(2**23 + 1), loss=[0])
    for file in tmp_path.iterdir():
        with pytest.raises(ib.InputError, match="64 MiB"):
            ib.read_path(file)
    with pytest.raises(ib.InputError, match="No such file"):
        ib.read_path(tmp_path / "absent.csv")
