import csv
import gzip
from pathlib import Path

import numpy as np
import pytest

from jaxeda import problems
from tests import reference

CLEAN = "4 3\n1 2 5\n4 2 -1\n3 4 2\n"
PUBLIC = Path(__file__).parents[2] / "shared" / "instances"


@pytest.fixture
def read(tmp_path):
    def read(content, format="maxcut", **options):
        path = tmp_path / "graph.txt"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return problems.read(path, format, **options)

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(" ", "\t").rstrip(),
        CLEAN.replace("\n", " \n\n  "),
        "\ufeff" + CLEAN,
        "# café\nc title\n% note\n" + CLEAN.replace("5", "5 # heavy"),
        b"# caf\xe9\n" + CLEAN.encode(),
        CLEAN.replace("5", "+5.0").replace("1 2", "1.0 2"),
        "4 5\n1 2 2\n2 1 3\n4 2 -1\n3 4 2\n3 3 9\n",
    ],
)
def test_files_as_people_save_them(read, text):
    problem, x = read(text), reference.all_points(4)
    expected = 5 * (x[:, 0] ^ x[:, 1]) - (x[:, 3] ^ x[:, 1]) + 2 * (x[:, 2] ^ x[:, 3])
    assert (problem.sense, problem.dtype) == ("max", np.int32)
    np.testing.assert_array_equal(problem.evaluate(x), expected)


def test_the_sense_can_be_given(read):
    assert read(CLEAN, sense="min").sense == "min"


@pytest.mark.parametrize(
    "text, message",
    [
        ("", "graph.txt: the file has no data"),
        ("4\n", "line 1: expected 'nodes edges'"),
        (CLEAN[:-6], "line 3: the file ends after 2 of 3 edges"),
        (CLEAN[:-3], "line 4: expected 'node node weight', found '3 4'"),
        (CLEAN + "1 3 1\n", "line 5: more edges than the 3"),
        (CLEAN.replace("1 2", "0 2"), "line 2: a node must be a whole number from 1 to 4, found 0"),
        (CLEAN.replace("3 4", "3 5"), "line 4: a node must be .* found 5"),
        (CLEAN.replace("5", "nan"), "line 2: the weight must be a finite number, found 'nan'"),
        (CLEAN.replace("5", "1e999"), "line 2: the weight must be a finite"),
        (CLEAN.replace("5", "1,5"), "line 2: the weight must be a finite number, found '1,5'"),
        (CLEAN.replace("5", "5" * 12), "graph.txt: Edge weights add up to .* x64"),
        ("4 99999999999\n", "line 1: the number of edges must be .* to 100,000,000"),
        ("4 " + "1" * 2_000_000, "line 1: longer than"),
        (CLEAN.encode("utf-16"), "line 1: not UTF-8"),
        (gzip.compress(CLEAN.encode()), "line 1: not UTF-8"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_damage_is_named(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"format": None}, "Give the format, one of: maxcut"),
        ({"format": "gset"}, "unknown format 'gset'"),
        ({"instance": 2}, "no instance 2"),
        ({"sense": "maximum"}, "sense must be"),
    ],
)
def test_wrong_options(read, options, message):
    with pytest.raises(ValueError, match=message):
        read(CLEAN, **options)


@pytest.mark.skipif(not PUBLIC.exists(), reason="the public instances are not part of the project")
def test_public_instances():
    with open(PUBLIC / "index.csv") as index:
        rows = [row for row in csv.DictReader(index) if row["format"] == "maxcut"]
    assert rows
    for row in rows:
        problem = problems.read(PUBLIC / row["file"], "maxcut")
        assert (problem.num_bits, problem.sense) == (int(row["n"]), row["sense"])
        i, j, weights = np.loadtxt(PUBLIC / row["file"], np.int64, skiprows=1).T
        x = np.random.default_rng(0).integers(0, 2, (5, problem.num_bits))
        np.testing.assert_array_equal(problem.evaluate(x), (x[:, i - 1] ^ x[:, j - 1]) @ weights)
