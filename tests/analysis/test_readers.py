import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from analysis import InputError
from analysis import import_recordings as load

CLEAN = "condition,n1,n2\nleft,1.5,20\nleft,2.25,1200\nright,-3,0\n"
VALUES = [[1.5, 20], [2.25, 1200], [-3, 0]]


def read(tmp_path, text, **columns):
    (path := tmp_path / "data.CSV").write_bytes(text if isinstance(text, bytes) else text.encode())
    return load(path, **columns)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Spike counts, by condition\n\n" + CLEAN,
        "Rat 4,,\n,,\n" + CLEAN + ",,\n\n",
        CLEAN.replace("condition", " Condition ").replace(",", ", "),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("1200", '"1,200"'),
        CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1\u00a0200,0"),
        CLEAN.replace("right", "condition,n1,n2\nright"),
        CLEAN + "Total,0.75,1220\n# exported by the rig\n",
        ",trial,time_s,condition,n1,n2\n0,1,0.5,left,1.5,20\n1,2,4.1,left,2.25,1200\n2,3,9,right,-3,0\n",
    ],
)
def test_files_as_people_save_them(tmp_path, text):
    data = read(tmp_path, text).data
    assert data.x.tolist() == VALUES and data.units == ["n1", "n2"]
    assert data.condition.tolist() == ["left", "left", "right"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("2.25", ""), "unit n1 is nan in data row 2, a visit to condition left"),
        (CLEAN.replace("2.25", "oops"), "column n1 holds 'oops' in data row 2"),
        ("condition,n1,n2\na,1,x\nb,2,y\n", "column n2 holds 'x'"),
        (CLEAN.replace("right", ""), "row 3 has no condition"),
        (CLEAN.replace("condition", "odor"), "no column is named condition. It has odor, n1, n2"),
        (CLEAN.replace("n2", "n1"), "2 columns are named n1"),
        (CLEAN + "right,4\n", "has 2 cells"),
        ("condition;n1;n2\na;1,200;3\nb;4;5\n", "decimal comma or a thousands separator"),
        ("condition,n1,n2\n", "no rows"),
        ("", "no table found"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
    ],
)
def test_faults_are_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_bookkeeping_columns_do_not_become_units(tmp_path):
    generator = np.random.default_rng(0)
    frame = pd.DataFrame(generator.normal(size=(20, 3)), columns=["pyr", "basket", "chandelier"])
    frame = frame.assign(condition=np.arange(20) % 4, clock=np.arange(20) * 1.7, contrast=np.arange(20) % 2, rt=1.0)
    loaded = read(tmp_path, frame.to_csv())
    assert loaded.data.units == ["pyr", "basket", "chandelier"]
    assert all(name in loaded.notes[1] for name in ("clock", "contrast", "rt", "without a name"))
    assert read(tmp_path, frame.to_csv(), units="PYR,c*r").data.units == ["pyr", "chandelier"]


def test_parquet_with_columns_or_lists(tmp_path):
    path = tmp_path / "data.parquet"
    pd.DataFrame(VALUES, [7, 3, 5], ["n1", "n2"]).assign(condition=pd.Categorical([1, 1, 10])).to_parquet(path)
    assert load(path).data.x.tolist() == VALUES and load(path).data.condition.tolist() == ["1", "1", "10"]
    table = pa.table({"condition": ["a", "a", "b"], "snapshot": [1, 1, 1], "features": VALUES})
    pq.write_table(table, path)
    assert load(path).data.x.tolist() == VALUES
    pq.write_table(table.replace_schema_metadata({"repscope": '{"format_version": 99}'}), path)
    with pytest.raises(InputError, match="newer repscope"):
        load(path)


def test_no_reader_unpickles(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([[{}, {}], [{}, {}]]))
    with pytest.raises(InputError, match="not a plain NumPy array"):
        load(tmp_path / "objects.npy")
