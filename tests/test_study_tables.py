"""Tables that a study is told: each measurement counts once, however the table was saved."""

import errno
import io
import os
import zipfile

import numpy as np
import pandas as pd
import pytest

from jaxeda import Encoding, Study
from jaxeda.study import table

SPACE = Encoding(salt=range(2000), flour=["rye", "spelt"], water=[0.5, 1.125])
HEADER = "salt,flour,water,fitness,status\n"
RYE, SPELT = {"salt": 1, "flour": "rye", "water": 0.5}, {"salt": 2, "flour": "spelt", "water": 0.5}


@pytest.fixture
def file(tmp_path):
    return tmp_path / "plate.csv"


@pytest.fixture
def study():
    """It holds a replicate, a failure and two pending points, whose `ask` would take compiling."""
    study = Study(SPACE)
    study.tell([RYE, RYE, SPELT, SPELT], [5, 5, 1 / 7, None])
    with study._table.transaction():
        for salt in 3, 4:
            study._table.add(np.array([salt, 0, 0]), None, np.array([np.nan]), table.PENDING)
    return study


def held(study):
    """Return the salt of each row, with its fitness or else its status."""
    rows = study.to_dataframe().itertuples()
    return [(r.salt, r.fitness if r.status == "measured" else r.status) for r in rows]


OLD = [(1, 5), (1, 5), (2, 1 / 7), (2, "failed")]


@pytest.mark.parametrize("digits", ["0.14285714285714285", "0.142857142857143", "0.142857"])
def test_a_file_that_is_filled_in_and_told_again_counts_once(study, file, digits):
    study.to_csv(file)
    text = file.read_text("utf-8").replace(repr(1 / 7), digits)
    file.write_text(text := text.replace(",,pending", ",7,pending", 1), "utf-8")
    for _ in range(2):
        study.tell(file)
        assert held(study) == [*OLD, (4, "pending"), (3, 7)]
    file.write_text(
        text.replace(",,pending", ",,failed") + "1,rye,0.5,5,\n2,spelt,0.5,3,done\n", "utf-8"
    )
    for told in file, file, pd.read_csv(file).iloc[::-1]:
        study.tell(told)
        assert held(study) == [*OLD, (3, 7), (4, "failed"), (1, 5), (2, 3)]


def test_replicates_are_kept(study, file):
    file.write_text("salt,flour,water,fitness\n1,rye,0.5,5\n")
    study.tell(file)
    file.write_text(HEADER + "1,rye,0.5,6,measured\n")
    study.tell(file), study.tell(file, [6]), study.tell(file, all_new=True)
    study.tell(pd.DataFrame([RYE, RYE]).assign(fitness=5))
    assert held(study)[6:] == [(1, 5), (1, 6), (1, 6), (1, 6), (1, 5), (1, 5)]


def test_rows_that_may_be_old_or_new_are_refused(study, file):
    study.to_csv(file)
    file.write_text(file.read_text("utf-8").replace(repr(1 / 7), "0.14"), "utf-8")
    with pytest.raises(ValueError, match=r"plate\.csv, line 4: .*not 0\.14\. Give all_new=False"):
        study.tell(file)
    study.tell(file, all_new=False)
    file.write_text("salt,flour,water,fitness\n9,rye,0.5,1\n1,rye,0.5,5\n1,rye,0.5,5\n")
    with pytest.raises(ValueError, match=r"line 3: .*all_new=True.*all_new=False"):
        study.tell(file)
    study.tell(file, all_new=False)
    assert held(study)[6:] == [(2, 0.14), (9, 1)]


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "1,rye,1.125,2.5,measured\n2,spelt,0.5,0,failed\n3,rye,0.5,,pending\n",
        "Salt;FLOUR; water ;Fitness;Status\n1;Rye;1,125;2,5;\n"
        "2;spelt;0,5;0;Failed\n3;rye;,5;;Pending",
        "salt\tflour\twater\tfitness\r\n1.0\t rye \t1.125\t2.5\r\n\t\t\t\r\n"
        "2e0\tspelt\t0.50\tNA\r\n",
        "\ufeffsep=;\nBread, 2024\n;;\nfitness;salt;water;flour\n2.5;1;1.125;rye\n;2;0.5;spelt\n",
        '# Plate 7\nBread,2024,,,\nsalt,notes,flour,water,fitness,\n1,"a,\nb",rye,1.125,"2,5",\n'
        "2,,spelt,0.5,#N/A,\n",
    ],
    ids=range(5),
)
def test_the_way_that_a_file_is_saved_makes_no_difference(file, text):
    file.write_text(text, "utf-8")
    (study := Study(SPACE)).tell(file)
    assert held(study) == [(1, 2.5), (2, "failed")] and study.best_point == RYE | {"water": 1.125}


def workbook():
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("xl/workbook.xml", "<workbook/>")
    return content.getvalue()


@pytest.mark.parametrize(
    "content, message",
    [
        ('salt,flour,water,fitness,notes\n1,rye,0.5,2,"burnt\n2,rye,0.5,3,\n', "line 2: a quot"),
        (
            'salt,flour,water,fitness,notes\n1,rye,0.5,2,"burnt\n2,rye,0.5,3,"ok"\n',
            "line 2: a quot",
        ),
        (HEADER + "1,rye,0.5,0,burnt\n", "line 2: the status must be"),
        (HEADER + "1,rye,0.5,2,\n1,oat,0.5,2,\n", "line 3: 'oat' must stand for"),
        (HEADER + "1.5,rye,0.5,2,\n", "line 2: salt must be"),
        ("1,rye,0.5,2,\n" + HEADER + "2,rye,0.5,2,\n", "line 1: this row belongs below"),
        ("salt;flour;water;fitness\n1.000;rye;0,5;2\n", "line 2: .*thousands.*decimal="),
        ("salt,flour,water,yield\n1,rye,0.5,2\n", "no column 'fitness'"),
        ("salt,flour,water,Fitness,FITNESS\n1,rye,0.5,2,3\n", "more than one column 'fitness'"),
        (f"{HEADER}1,épeautre,0.5,2,\n".encode("cp1252"), "save it as UTF-8 CSV"),
        (workbook(), "save it as UTF-8 CSV"),
    ],
    ids=lambda value: value[-16:] if isinstance(value, str) else "",
)
def test_a_damaged_file_adds_nothing(study, file, content, message):
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(ValueError, match=rf"plate\.csv.*{message}"):
        study.tell(file)
    assert len(held(study)) == 6


def test_the_decimal_mark_can_be_given(file):
    file.write_text("salt;flour;water;fitness\n1.000;rye;1,125;2,125\n")
    (study := Study(SPACE)).tell(file, decimal=",")
    assert held(study) == [(1000, 2.125)]


TEXTS = ["#fff", "a", " a", "A", "a;b;c", 'say "a"', "a\nb", "", "=1", "\u00e9", "e\u0301", "{}"]


@pytest.mark.parametrize(
    "texts", [TEXTS, ["#fff", "x;y", "a\r\nb", "1,5", "@a", "NA"]], ids=range(2)
)
def test_text_comes_back_as_it_was(file, texts):
    space = Encoding({"# kind; Status": texts, "Status": bool})
    points = [{"# kind; Status": text, "Status": True} for text in texts]
    (study := Study(space)).tell(points, np.arange(len(texts)) + 1.125)
    study.to_csv(file), (copy := Study(space)).tell(file)
    pd.testing.assert_frame_equal(copy.to_dataframe(), study.to_dataframe())


def test_a_frame_may_have_notes_and_other_spellings():
    frame = pd.DataFrame({"Salt": [1.0, 2.0], "flour": [" rye ", "Spelt"], "water": 0.5})
    frame = frame.assign(notes=["ok", None], Fitness=pd.array([4, None]), Status=[None, "Pending"])
    (study := Study(SPACE)).tell(frame)
    assert held(study) == [(1, 4)]
    (study := Study(2)).tell(pd.DataFrame({"x0": [0], "x1": [1], "notes": "ok", "fitness": 3}))
    assert study.best_point.tolist() == [0, 1]


def test_a_series_goes_with_a_frame_by_index():
    study, frame = Study(SPACE), pd.DataFrame([RYE, SPELT], ["p", "q"])
    study.tell(frame, pd.Series({"q": 20, "p": 10}))
    for index in None, ["p", "p"], ["p", "r"]:
        with pytest.raises(ValueError, match="same index"):
            study.tell(frame, pd.Series([1, 2], index))
    assert held(study) == [(1, 10), (2, 20)]


def test_a_full_disk_leaves_the_old_file(study, file, monkeypatch):
    def fail(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    file.write_text("last week's plate")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match=r"No space.*plate\.csv"):
        study.to_csv(file)
    assert file.read_text() == "last week's plate" and list(file.parent.iterdir()) == [file]


def test_to_csv_never_replaces_the_study(tmp_path):
    (study := Study(SPACE, path=tmp_path / "study.db")).tell(RYE, 1)
    with pytest.raises(ValueError, match="the study's own file"):
        study.to_csv(tmp_path / "study.db")
    assert Study(SPACE, path=tmp_path / "study.db").best_fitness == 1
