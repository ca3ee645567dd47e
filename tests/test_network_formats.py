"""Weighted constraint networks, UAI's models and DIMACS graphs, against sums worked by hand."""

import json
import lzma

import numpy as np
import pytest

from jaxeda import problems
from jaxeda.cli import main

TOP = 2**60 + 1
WCSP = f"""celar 4 3 4 {TOP}
2 3 1 2
0 7 0
2 1 0 1 3
2 0 {TOP}
0 1 {TOP - 1}
1 1 0
1 0 {TOP + 5} 1
1 2
1 2 3 0
"""
UAI = "MARKOV\n3\n2 3 2\n2\n2 1 0\n1 1\n\n6\n1 2\n0.5 0\n4 8\n3\n1 1e-1 3\n"
GRAPH = "c a path, listed both ways\np edge 4 5\ne 1 2\ne 2 1\ne 3 2\ne 2 3\ne 4 4\n"


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        pack = lzma.compress if name.endswith(".xz") else bytes
        (path := tmp_path / name).write_bytes(pack(text.encode()))
        return path

    return write


@pytest.mark.parametrize("name, text", [("a.wcsp.xz", WCSP), ("a.txt", "# Note\nx" + WCSP)])
def test_wcsp(write, name, text):
    problem = problems.read(write(name, text))
    points = [[1, 0, 0, 0], [1, 1, 0, 1], [1, 2, 0, 0], [0, 2, 0, 0], [0, 0, 0, 0]]
    assert (problem.space.counts, problem.sense) == ((2, 3, 1, 2), "min")
    assert problem.evaluate(points).tolist() == [TOP + 11, 12, 13, 10, 11]
    assert problem.violation(points).tolist() == [0, 0, 0, 2, 1]


@pytest.mark.parametrize("name, text", [("a.uai", UAI.replace("\n", " ")), ("a", UAI)])
def test_uai(write, name, text):
    problem, points = problems.read(write(name, text)), [[1, 0, 0], [0, 1, 1], [1, 2, 0], [1, 1, 0]]
    np.testing.assert_allclose(problem.evaluate(points), -np.log([2, 0.05, 24, 0.1]), 1e-6)
    assert problem.violation(points).tolist() == [0, 0, 0, 1]


def test_dimacs_graphs(write):
    path, points = write("a.col", GRAPH), [[0, 0, 0, 0], [0, 1, 0, 1], [1, 1, 0, 0]]
    assert problems.read(path, "colouring", num_colours=3).evaluate(points).tolist() == [2, 0, 1]
    assert problems.read(path, "maxcut").evaluate(points).tolist() == [0, 2, 1]
    with pytest.raises(ValueError, match="one of: colouring, maxcut"):
        problems.read(path)
    for format, count in ("colouring", None), ("maxcut", 3):
        with pytest.raises(ValueError, match="num_colours"):
            problems.read(path, format, num_colours=count)


@pytest.mark.parametrize(
    "name, text, message",
    [
        ("a.wcsp", "x 2 2 1 9\n2 2\n-2 0 1 0 0\n", "line 3: .*shared tables"),
        ("a.wcsp", "x 2 2 1 9\n2 2\n2 0 1 0 -1\n", "line 3: .*shared tables"),
        ("a.wcsp", "x 2 2 1 9\n2 2\n2 0 1 -1 salldiff var 9\n", "line 3: global.*'salldiff'"),
        ("a.wcsp", "x 2 2 1 9\n2 2\n2 0 1 -1 >= 0 1\n", "line 3: .*intensional.*'>='"),
        ("a.wcsp", "x 2 9 0 9\n2 -9\n", "line 2: .*interval domains"),
        ("a.wcsp", "x 2 2 1 9\n2 2\n1 0 0 1\n2 5\n", "line 4: a value .* 0 to 1, found 2"),
        ("a.wcsp", "x 2 2 1 9\n2 2\n1 2 0 0\n", "line 3: a variable .* found 2"),
        ("a.wcsp", "x 2 2 1 9\n2 2\n1 0 0 2\n1 5\n", "line 4: .*after 1 of 2 tuples"),
        ("a.wcsp", "x 2 2 2 9\n2 2\n1 0 0 0\n", "line 3: the file ends"),
        ("a.wcsp", "x 2 2 1 9\n2 2\n1 0 0 0\n1 1 0 0\n", "line 4: more tables"),
        ("a.wcsp", "x 3 999 1 9\n999 999 999\n3 0 1 2 0 0\n", "line 3: .*limit of 100,000,000"),
        ("a.uai", UAI.replace("\n6\n", "\n5\n"), "line 8: .*6 entries, but 5"),
        ("a.uai", UAI.replace("0.5", "-0.5"), "line 10: .*LG"),
        ("a.uai", UAI.replace("0.5", "nan"), "line 10: .*finite"),
        ("a.uai", UAI + "1 0 1\n", "line 14: .*evidence"),
        ("a.uai", UAI.replace("MARKOV", "ID"), "line 1: expected MARKOV or BAYES"),
        ("a.uai", "BAYES 2 9999 9999 1 2 0 1\n99980001 1\n", "line 2: .*after 1 of 99,980,001"),
        ("a.LG", UAI, "LG files"),
        ("a.uai.evid", "1 0 1\n", "evidence"),
        ("a.col", GRAPH.replace("4 5", "4 7"), "promises 7 edges, but the file lists 5"),
        ("a.col", GRAPH.replace("e 3 2", "e 5 2"), "line 5: a node .* 1 to 4, found 5"),
        ("a.col", GRAPH.replace("e 3 2", "e 3 2 8"), "line 5: expected 2 fields"),
        ("a.col", GRAPH + "n 1 7\n", "line 8: nodes' weights"),
    ],
)
def test_refusals(write, name, text, message):
    with pytest.raises(ValueError, match=f"{name}.*{message}"):
        problems.read(write(name, text), "maxcut" if name == "a.col" else None)


def test_the_command_gives_each_nodes_colour(write, capsys):
    path = write("triangle.col", "p col 3 3\ne 1 2\ne 2 3\ne 1 3\n")
    flags = "--num-colours", "3", "--algorithm", "fda", "--json", "--output", f"{path}.json"
    assert main(["solve", str(path), *flags]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert (facts["best_fitness"], sorted(facts["best_point"])) == (0, [0, 1, 2])
    (run,) = json.loads(path.with_suffix(".col.json").read_text())
    assert run["best_point"] == facts["best_point"]
