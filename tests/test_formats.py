"""Every file format: written, read back, saved as people save it, and damaged."""

import bz2
import gzip
import itertools
import lzma
import re

import chex
import numpy as np
import pandas as pd
import pytest

from jaxeda import problems
from jaxeda.problems.formats import dimacs, lines, objectives, triples
from tests import reference
from tests.writers import WRITERS, X

CLEAN = "4 3\n1 2 5\n4 2 -1\n3 4 2\n"
MKNAP2 = "2 4\n9 8 7 6\n5 5\n1 2 3 4\n4 3 2 1\n\n15\n"
UNSETTLED = {
    "maxcut": "maxcut, biqmac_sparse",
    "biqmac_sparse": "maxcut, biqmac_sparse",
    "maxcut_edges": "qubo_edges, maxcut_edges, ising_edges",
}


@pytest.fixture
def read(tmp_path):
    def read(content, format="maxcut", name="data.txt", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return problems.read(path, format, **options)

    return read


@pytest.mark.parametrize("format", WRITERS)
def test_what_was_written_is_read_back(read, format):
    for seed in range(4):
        text, sense, values, violations = WRITERS[format](np.random.default_rng(seed))
        problem = read(text, format)
        assert problem.sense == sense
        np.testing.assert_allclose(problem.evaluate(X), values, rtol=0, atol=problem.tolerance)
        np.testing.assert_array_equal(problem.violation(X), violations)
        if problem.has_optimum:
            best = getattr(np, sense)(values[np.broadcast_to(violations == 0, values.shape)])
            assert abs(problem.optimum - best) <= problem.tolerance

        if format in UNSETTLED:
            with pytest.raises(ValueError, match=f"one of: {UNSETTLED[format]}\\.$"):
                read(text, None)
        else:
            chex.assert_trees_all_equal(read(text, None), problem)


@pytest.mark.parametrize("format", WRITERS)
def test_files_as_people_save_them(read, format, monkeypatch):
    text = WRITERS[format](np.random.default_rng(0)).text
    clean, inferred = read(text, format), format if format in UNSETTLED else None
    saved = [
        text.replace("\n", "\r\n"),
        text.replace("\n", "\r"),
        text.replace(" ", "\t").rstrip(),
        text.replace("\n", " \n\n  "),
        "\ufeff" + text,
        "# café\n" + text.replace("\n", "\n# note\n"),
    ]
    if "," not in text:
        saved.append("c title, 2\nc{\n% note\n" + text.replace("\n", " # end\nc\n"))
    for block_length in (2**20, 7):
        monkeypatch.setattr(lines, "_BLOCK_LENGTH", block_length)
        for content in saved:
            chex.assert_trees_all_equal(read(content, inferred), clean)
    for suffix, module in (".gz", gzip), (".XZ", lzma), (".bz2", bz2):
        packed = module.compress(text.encode())
        chex.assert_trees_all_equal(read(packed, inferred, "data" + suffix), clean)
        for damaged in packed[:-9], packed[:30] + bytes(9) + packed[39:], text:
            with pytest.raises(ValueError, match=f"data{suffix}: the archive is damaged"):
                read(damaged, format, "data" + suffix)


@pytest.mark.parametrize("format", WRITERS)
def test_random_damage_is_traced_to_its_line(read, format, monkeypatch):
    monkeypatch.setattr(lines, "_BLOCK_LENGTH", 40)
    rng = np.random.default_rng(1)
    text = "# title\n\n" + WRITERS[format](rng).text
    numbers = list(re.finditer(r"(?<![\w.])(?<!qubo )-?\d[\d.]*", text))
    for index in rng.integers(0, len(numbers), 30):
        start, end = numbers[index].span()
        line, word = text.count("\n", 0, start) + 1, rng.choice(["nan", "1x", "-inf"])
        if format == "maxcut_edges" and text[end] == ",":
            continue  # Any word can name a node.
        with pytest.raises(ValueError, match=rf"data\.txt, line {line}: "):
            read(text[:start] + word + text[end:], format)
        is_last_clause = "cnf" in format and line == text.count("\n")  # It may lack its 0.
        if format not in ("wcnf2022", "maxcut_edges") and line > 3 and not is_last_clause:
            with pytest.raises(ValueError, match=r"data\.txt"):
                read(text[:start], format)


@pytest.mark.parametrize(
    "format, text, message",
    [
        ("maxcut", "", "data.txt: the file has no data"),
        ("maxcut", "4\n", "line 1: expected 2 fields .the number of nodes, the number of edges"),
        ("maxcut", "4 3", "line 1: the file ends after 0 of 3 edges"),
        ("maxcut", CLEAN[:-6], "line 3: the file ends after 2 of 3 edges"),
        ("maxcut", CLEAN[:-3], "line 4: expected 3 fields .*, found 2"),
        ("maxcut", CLEAN.replace("5\n4", "\n5 4"), "line 2: expected 3 fields"),
        ("maxcut", CLEAN + "1 3 1\n", "line 5: more edges than the header promises"),
        ("maxcut", CLEAN.replace("1 2", "0 2"), "line 2: a node must be .* 1 to 4, found 0"),
        ("maxcut", CLEAN.replace("3 4", "3 5"), "line 4: a node must be .* found 5"),
        ("maxcut", CLEAN.replace("5", "1e999"), "line 2: the weight must be a finite"),
        ("maxcut", CLEAN.replace("5", "1,5"), "line 2: expected a number, found '1,5'"),
        ("maxcut", CLEAN.replace("5", str(2**63 - 1)), "data.txt: Weights add up to .* 64 bits"),
        ("maxcut", "4 99999999999\n", "line 1: the number of edges must be .* to 100,000,000"),
        ("maxcut", CLEAN.encode("utf-16"), "data.txt: not UTF-8"),
        ("maxcut", b"# caf\xe9\n" + CLEAN.encode(), "data.txt: not UTF-8"),
        ("maxcut", gzip.compress(CLEAN.encode()), "data.txt: not UTF-8.*.gz or .xz"),
        ("biqmac_sparse", CLEAN, "line 3: entries must all lie on one side"),
        ("qbsolv", "p qubo 0 2 0 1\n1 1 3\n", "line 1: the header promises 0 nodes, but 1"),
        ("cnf", "p cnf 2 1\n1 3 0\n", "line 2: a literal must be .* -2 to 2, found 3"),
        ("cnf", "p cnf 2 1\n1 0\n2 0\n", "line 3: more clauses"),
        ("cnf", "p cnf 2 2\n1 0\n", "line 2: the file ends after 1 of 2 clauses"),
        ("cnf", "p cnf 99999999999 1\n1 0\n", "line 1: .* to 10,000,000"),
        ("cnf", CLEAN, "line 1: expected 'p cnf"),
        ("wcnf2022", "h 1 0\n3 1 2", "line 2: the file ends within a clause"),
        ("cnf", "p cnf 2 3\n1 0\n2", "line 3: the file ends within a clause"),
        ("wcnf", "p wcnf 2 2\n3 1 0\n4", "line 3: the file ends within a clause"),
        ("maxcut", "# ObjectiveOffset 2\n" + CLEAN, "the format is biqmac_sparse"),
        ("biqmac_sparse", "# ObjectiveOffset x\n1 1\n1 1 1\n", "must be a number, found 'x'"),
        ("mknap", MKNAP2, "mknap2 layout"),
        (None, MKNAP2, "mknap2 layout"),
        (None, "Tests, from papers\n\n problem WEING1.DAT\n +++\n" + MKNAP2, "mknap2 layout"),
        ("nk", "2 0 1\n1 2 3 4\n6\n1 1\n", "line 4: the permutation repeats"),
        ("nk", "50 40 1\n", "line 1: k must be .* to 15"),
        ("qubo_matrix", "1,2\n3\n", "line 2: expected 2 cells, found 1"),
        ("qubo_matrix", "1,2\n3,4\n5,6\n", "not square: there are 3 rows of 2"),
        ("maxcut_edges", "a,b,1\nb,a,2\n", "between 'a' and 'b' has both 1.0 and 2.0"),
        ("qubo_matrix", ",b,c\na,1,2\nb,3,4\n", "rows and columns must have the same names"),
        ("maxcut_edges", "a;b;1,5\nb;c;1.200\n", "line 2: .* may mark thousands or decimals"),
        ("maxcut_edges", "from,to,cost\na,b,n/a\n", "line 2: a weight must be"),
        ("maxcut_edges", "a,b,1\nb,,2\n", "line 2: a node's name is missing"),
        ("maxcut", "0,1,2\n1,0,3\n2,3,0\n", "one of: maxcut_matrix, maxcut_edges"),
        (None, "Dear reader of this file\n", "not recognised. Give the format, one of: biqmac"),
        ("gset", CLEAN, "Unknown format 'gset'"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_damage_is_named(read, format, text, message):
    with pytest.raises(ValueError, match=message):
        read(text, format)


def test_sizes_past_the_limits_are_refused(read, monkeypatch):
    monkeypatch.setattr(lines, "MAX_BYTES", 2**22)
    monkeypatch.setattr(lines, "MAX_LINE_LENGTH", 100)
    for name, pack in ("data", bytes), ("data.gz", gzip.compress):
        with pytest.raises(ValueError, match="more than the limit"):
            read(pack(b"\n" * (2**22 + 1)), name=name)
    with pytest.raises(ValueError, match="line 2: longer than 100"):
        read("4 3\n" + "1" * 2**21)


def test_clauses_end_at_their_zero_and_the_file_at_a_percent_sign(read):
    problem = read("p cnf 2  3 \n1\n-2\n0 2 0 0\n%\n0\n\n", None)
    assert problem.evaluate(reference.all_points(2)).tolist() == [2, 2, 2, 1]
    problem = read("p wcnf 1 4\n0 1 0\n7 0\n0 0\n3 -1 0\n", None)
    assert problem.evaluate([[0], [1]]).tolist() == [7, 10] and not problem.constrained


def test_a_negative_weight_rewards_a_false_clause(read):
    for text, format in (
        ("p wcnf 2 2 9\n-3 1 0\n4 -1 2 0\n", None),
        ("-3 1 0\n4 -1 2 0\n", "wcnf2022"),
    ):
        assert read(text, format).evaluate([[0, 0], [1, 0], [1, 1]]).tolist() == [-3, 4, 0]


@pytest.mark.parametrize("text", ["-3 1 0\n4 -1 2 0\n", "3 1 0\n4 2 0\n5 -1 0\n"])
def test_clauses_that_may_be_something_else(read, text):
    with pytest.raises(ValueError, match=r"format=.*one of: wcnf2022, (cnf|qubo_matrix)"):
        read(text, None)
    chex.assert_trees_all_equal(read(text, None, "data.wcnf"), read(text, "wcnf2022"))


def test_the_last_clause_needs_no_zero_if_the_count_is_right(read):
    for text in "p cnf 2 2\n1 0\n-1 2", "p wcnf 2 2 9\n3 1 0\n4 -1 2":
        chex.assert_trees_all_equal(read(text, None), read(text + " 0\n", None))


def test_a_wcnf_file_may_open_with_an_empty_clause(read):
    assert read("5 0\n3 1 0\n4 -1 0\n", None).evaluate([[0], [1]]).tolist() == [8, 9]


def test_the_offset_of_a_qs_file_is_added(read):
    text = "# ObjectiveOffset 202539\n# Vars Non-zeros\n2 2\n1 1 -1\n1 2 3\n"
    for format in None, "qubo", "biqmac_sparse":
        assert read(text, format).evaluate([[0, 0], [1, 1]]).tolist() == [202539, 202544]


BIG, HALF = 2**62 + 1, 2**52 + 1


@pytest.mark.parametrize(
    "format, text, expected",
    [
        ("wcnf", f"p wcnf 1 3 {2**63}\n{BIG} 1 0\n3 1 0\n{2**63} -1 0\n", [BIG, 3, np.inf]),
        ("wcnf2022", f"h 1 0\n{BIG}.0 1 0\n{HALF} -1 0\n", [np.inf, BIG, HALF]),
        ("wcnf2022", "0.1 1 0\n16777217 -1 0\n", [0.1, 16777217]),
        ("biqmac_sparse", f"2 2\n1 1 3\n1 2 {BIG}\n", [3, 2 * BIG]),
        ("maxcut_edges", f"a,b,{BIG}\na,b,2\n", [BIG + 2]),
        ("maxcut_edges", f"a,b,{HALF}\n" * 3, [3 * HALF]),
        ("qubo_matrix", f"{BIG};0\n0;0,0\n", [BIG]),
        ("qubo", f"%%MatrixMarket matrix array integer general\n1 1\n{BIG}\n", [BIG]),
    ],
    ids=range(8),
)
def test_coefficients_are_handed_on_exactly(read, monkeypatch, format, text, expected):
    """Python compares integers and floats exactly."""
    problem, given = problems.onemax(1), []
    monkeypatch.setattr(dimacs, "from_literals", lambda *args: given.append(args[2]) or problem)
    for module, name in itertools.product((objectives, triples), ("qubo", "maxcut")):
        monkeypatch.setattr(module, name, lambda g, *_, **__: given.append(g.weights) or problem)
    read(text, format)
    assert given[0].tolist() == expected


def test_headers_and_repeats_in_an_edge_list(read):
    problem = read("Source ID,target_id\nTom,Cole\nTom,Cole\nCole,Ann\nAnn,Cole\n", None)
    assert problem.labels == ("Tom", "Cole", "Ann") and problem.evaluate([0, 1, 0]) == 3
    assert read("Tom,Cole\nCole,Ann\n", None).labels == problem.labels


def test_weights_of_63_bits_are_exact(read):
    problem = read(f"p wcnf 1 2 {2**62 + 2}\n{2**62 + 1} 1 0\n{2**62 + 2} -1 0\n", None)
    assert problem.evaluate([[0], [1]]).tolist() == [2**62 + 1, 0]
    assert problem.violation([[0], [1]]).tolist() == [0, 1]


def test_the_instance_and_the_sense_can_be_given(read):
    text = "2\n1 1\n1 1 5\n2 1\n1 2 4\n"
    assert read(text, None, instance=2).evaluate([1, 1]) == 8
    flipped = read(WRITERS["ising_p3"](np.random.default_rng(0)).text, "ising", sense="max")
    assert flipped.sense == "max" and not flipped.has_optimum
    for content, format in (text, None), (CLEAN, "maxcut"):
        with pytest.raises(ValueError, match="no instance 3"):
            read(content, format, instance=3)


@pytest.mark.parametrize("names", [None, list("wxyz")])
@pytest.mark.parametrize(
    "options", [{}, {"index": False}, {"sep": ";", "decimal": ","}, {"sep": "\t", "quoting": 1}]
)
def test_tables_as_pandas_saves_them(read, options, names):
    adjacency = np.array([[0, 1.5, 0, 2], [1.5, 0, -3, 0], [0, -3, 0, 4], [2, 0, 4, 0]])
    nodes, x = np.array(names or range(4)), reference.all_points(4)
    i, j = np.nonzero(adjacency)
    edges = pd.DataFrame({"a": nodes[i], "b": nodes[j], "cost": adjacency[i, j]})
    for table in pd.DataFrame(adjacency, names, names), edges:
        problem = read(table.to_csv(**options), name="data.csv")
        order = [list(map(str, nodes)).index(str(node)) for node in problem.labels or nodes]
        np.testing.assert_array_equal(problem.evaluate(x[:, order]), reference.cut(adjacency, x))
