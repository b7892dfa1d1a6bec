import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from repscope.analysis import InputError, Representations
from repscope.analysis import import_recordings as load
from repscope.analysis.alignment import align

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
        CLEAN.replace(",", " "),
        "# made by rig 3\n# in Hz\n" + CLEAN.replace(",", " "),
        "# " + CLEAN.replace(",", "   ").replace("\n", " \n  "),
        '"condition" "n1" "n2"\n"1" "left" 1.5 20\n"2" "left" 2.25 1200\n"3" "right" -3 0\n',
        "n1\tn2\tcondition\n7\t1.5\t20\tleft\n8\t2.25\t1200\tleft\n9\t-3\t0\tright\n",
        CLEAN.replace("\n", ",\n").replace("n2,", "n2"),
        CLEAN.replace(",", " ").replace(".", ","),
        'n1, n2, "condition"\n1.5, 20, "left"\n2.25, 1200, "left"\n-3, 0, "right"\n',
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
        (CLEAN.replace("right", "NA"), "row 3 has no condition"),
        (CLEAN.replace("right", "NaN"), "row 3 has no condition"),
        ("condition,stratum,n1\na,x,1\nb,NA,2\n", "row 2 has no stratum.*--stratum none"),
        (CLEAN.replace(",n2", ""), "the header has 2 cells, and the rows have 3"),
        ("0,1,2\n4,0,3\n1,1,0\n5,2,2\n", "could be names or values"),
        ("condition,unit,rate\na,1,1\na,2,2\nb,1,3\nb,2,NA\n", "unit 2 is nan in data row 4"),
        ("", "no table found"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
    ],
)
def test_faults_are_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize("separator", ", \t")
def test_a_file_without_a_header_keeps_its_first_row(tmp_path, separator):
    data = read(tmp_path, CLEAN.partition("\n")[2].replace(",", separator)).data
    assert data.x.tolist() == VALUES and data.condition.tolist() == ["left", "left", "right"]
    numbers = read(tmp_path, "1,1.5,20\n1,2.25,1200\n2,-3,0\n2,1,1\n".replace(",", separator), condition="column_1")
    assert numbers.data.x.tolist() == [*VALUES, [1, 1]]


@pytest.mark.parametrize("size", [3, 4, 9, 70])
@pytest.mark.parametrize(("index", "header"), [(False, False), (False, True), (True, True)])
def test_an_rdm_of_whole_numbers_is_not_taken_for_its_labels(tmp_path, size, index, header):
    line = np.abs(np.subtract.outer(np.arange(size), np.arange(size)))
    frame = pd.DataFrame(line) if index else pd.DataFrame(line).add_prefix("c")
    data = read(tmp_path, frame.to_csv(index=index, header=header), rdm=header and not index).data
    assert (data.matrix == line).all() and data.labelled == header


def test_an_rdm_with_numbered_rows_has_the_labels_of_its_columns(tmp_path):
    data = read(tmp_path, '"a" "b" "c"\n"1" 0 1 2\n"2" 1 0 3\n"3" 2 3 0\n', rdm=True).data
    assert data.condition.tolist() == list("abc") and data.matrix[2].tolist() == [2, 3, 0]


def test_an_rdm_table_may_lack_pairs(tmp_path):
    loaded = read(tmp_path, ",a,b,c,d\na,0,1,,3\nb,1,0,4,5\nc,NA,4,0,6\nd,3,5,6,0\n")
    assert np.isnan(loaded.data.matrix).sum() == 2 and loaded.data.matrix[2, 3] == 6
    assert loaded.notes[1:] == loaded.data.notes != []


def test_a_target_with_gaps_is_passed_over_unless_it_is_named(tmp_path):
    text = "condition,target,n1\na,go,1\nb,NA,2\n"
    assert read(tmp_path, text).data.target is None and "target" in read(tmp_path, text).notes[1]
    with pytest.raises(InputError, match="row 2 has no target"):
        read(tmp_path, text, target="target")


def test_seven_thousand_units(tmp_path):
    x = np.random.default_rng(0).normal(size=(3, 7000))
    text = pd.DataFrame(x).add_prefix("n").assign(condition=list("abc")).to_csv(index=False)
    assert len(text.splitlines()[1]) > 131_072 and (read(tmp_path, text).data.x == x).all()


def table_of(names):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(12, len(names))), columns=names)
    return frame.assign(condition=np.arange(12) % 3).to_csv(index=False)


@pytest.mark.parametrize(
    ("units", "others"),
    [
        ("n1 n2", "cue1_onset cue2_onset"),
        ("n1 n2", "t0 stim1 stim2 whisking n_licks"),
        ("F3 F4 Cz", "rt"),
        ("Fp1 Fp2 F3 F4 C3 C4 T7", ""),
        ("V1_1 V1_2 MT_1 CA1_n1", "depth"),
        ("sig001a sig001b sig002a", ""),
        ("0 1 2", "foo"),
        ("response1 response2", "rt"),
        ("h1 h2 h3 h4 h5 h6 h7 h8", "foo"),
        ("AVAL AVAR RIM", "speed"),
    ],
)
def test_units_are_found_where_one_reading_is_possible(tmp_path, units, others):
    loaded = read(tmp_path, table_of(others.split() + units.split()))
    assert loaded.data.units == units.split() and all(name in loaded.notes[1] for name in others.split())


@pytest.mark.parametrize(
    "names", ["n1 n2 pos1 pos2", "n1 n2 co2", "F3 F4 Cz EOG", "AVAL VB1 VB2", "n1 n2 cell1_response cell2_response"]
)
def test_an_open_choice_of_units_lists_options_that_work(tmp_path, names):
    with pytest.raises(InputError, match="the units could be any of these") as refusal:
        read(tmp_path, table_of(names.split()))
    first, everything = re.findall(r"--units '(.*?)'", str(refusal.value))
    assert read(tmp_path, table_of(names.split()), units=everything).data.units == names.split()
    assert 0 < len(read(tmp_path, table_of(names.split()), units=first).data.units) < len(names.split())


@pytest.mark.parametrize("blank", ["", "NA", "NaN"])
def test_units_and_trials_without_values_are_left_out_and_named(tmp_path, blank):
    wide = "condition,n1,n2,n3\na,1,_,2\n_,_,_,_\nb,_,_,_\nb,3,_,4\n".replace("_", blank)
    rows = [("a", 1, 1, "_", 2), ("b", 2, "_", "_", "_"), ("b", 3, 3, "_", 4)]
    long = "".join(f"{row[0]},{row[1]},n{unit},{row[unit + 1]}\n" for row in rows for unit in (1, 2, 3))
    for text, place in ((wide, "2"), ("condition,trial,unit,rate\n" + long.replace("_", blank), "4")):
        loaded = read(tmp_path, text)
        assert loaded.data.x.tolist() == [[1, 2], [3, 4]] and loaded.data.condition.tolist() == ["a", "b"]
        assert "no values: n2" in " ".join(loaded.notes) and f"data rows {place}" in " ".join(loaded.notes)


def test_labels_stay_as_they_were_meant(tmp_path):
    labels = ["-0", "+0", "01", "001", 'say "hi"', '"quoted"', "Na", "none", "mean", "mean"]
    text = pd.DataFrame({"condition": labels, "n1": np.arange(10) % 3}).to_csv(index=False)
    assert "look alike: +0 and -0, 001 and 01." in read(tmp_path, text, out=tmp_path / "a.parquet").notes[1]
    assert load(tmp_path / "a.parquet").data.condition.tolist() == labels


def test_numbers_as_labels_match_however_they_are_written(tmp_path):
    levels = np.arange(1, 25) * 0.05
    pd.DataFrame({"condition": levels.astype(np.float32), "n1": levels}).to_parquet(tmp_path / "a.parquet")
    forms = [levels, levels.astype(np.float32).astype(float), *([f"{v:{to}}" for v in levels] for to in (".2f", "e"))]
    sets = [load(tmp_path / "a.parquet").data, *(Representations(levels[:, None], form) for form in forms)]
    assert align(sets).conditions == [f"{step / 20:g}" for step in range(1, 25)]


def test_two_spellings_of_a_number_need_both_on_the_other_side():
    signed, plain = (Representations(np.eye(3), labels) for labels in (["-0", "+0", "01"], [0, 1.0, 2]))
    assert align([signed, signed]).conditions == ["+0", "-0", "1"]
    with pytest.raises(InputError, match=r"\+0, -0 differ only in spelling"):
        align([signed, plain])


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


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (2, 3, 0, 1)], ids=["RDMs last", "RDMs first"])
@pytest.mark.parametrize("sessions", [2, 3])
def test_a_plain_array_of_rdms_by_subject_and_session(tmp_path, order, sessions):
    points = np.random.default_rng(0).random((3, sessions, 5, 1))
    rdms = np.abs(points - points.swapaxes(2, 3))
    np.save(tmp_path / "rdms.npy", rdms.transpose(order))
    found = load(tmp_path / "rdms.npy", axes="subject,session")
    np.testing.assert_allclose([rdm.matrix for rdm in found.data], rdms.mean(axis=1), atol=1e-6)
