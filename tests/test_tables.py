"""Tables and arrays: what other libraries write comes back as the same problem, or is refused."""

import io
import warnings

import dimod
import networkx as nx
import numpy as np
import pytest
import scipy.io
from dimod.serialization import coo
from scipy import sparse

from jaxeda import problems
from jaxeda.problems.structured.terms import Terms

NAMES = [
    ["1_11", "11_1", "1_1", "11", "111", "1_1_1"],
    ["01", "1", "001", "10", "010", "0"],
    ["1e3", "1000", "1E3", "1.5", "1.50", "+1000"],
    ["nan", "NaN", "inf", "NA", "None", "Infinity"],
    ["#jax", "#gpu", "C#", "50%", "%d", "x"],
    ["c", "cat", "p", "h", "cnf", "car"],
    ["source", "target", "u", "v", "weight", "id"],
    ["é", "東京", "O'Neil", "a-b", "١", "1"],  # noqa: RUF001
    [2433, 2463, 20240101, 2**60, 2**60 + 1, -4],
    list(range(6)),
]
QUOTED = ["a,b", "a;b", 'say "a"', "a b", "a\nb", "ab"]


@pytest.fixture
def read(tmp_path):
    def read(content, format="maxcut", name="data.txt", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        with warnings.catch_warnings(action="error"):
            return problems.read(path, format, **options)

    return read


def bonds(problem):
    """Return `{frozenset of names: weight}`. An Ising model's further spin is named None."""
    if isinstance(problem.pairs, Terms):
        entries = zip(
            np.asarray(problem.pairs.rows), np.asarray(problem.pairs.weights), strict=True
        )
    else:
        matrix = np.asarray(problem.pairs)
        entries = np.ndenumerate(matrix if type(problem).__name__ == "Qubo" else np.triu(matrix))
    names, found = [*map(str, problem.labels or range(problem.num_bits)), None], {}
    for pair, weight in entries:
        key = frozenset(names[i] for i in pair)
        found[key] = found.get(key, 0) + float(weight)
    return {key: weight for key, weight in found.items() if weight}


def edges(text):
    """Spell the expected bonds as "a b 3, b c 4"."""
    rows = map(str.split, text.split(","))
    return {frozenset(row[:2]): float(row[2]) if row[2:] else 1 for row in rows}


def random_graph(rng, names, weighted=True):
    graph = nx.gnm_random_graph(len(names), int(rng.integers(5, 12)), int(rng.integers(2**30)))
    for edge in graph.edges:
        graph.edges[edge]["weight"] = int(rng.choice([-7, 1, 2, 3, 9])) if weighted else 1
    return nx.relabel_nodes(graph, {i: names[j] for i, j in enumerate(rng.permutation(len(names)))})


def of_graph(graph):
    return {frozenset((str(u), str(v))): w for u, v, w in graph.edges(data="weight")}


def written(write, *args, **options):
    write(*(file := io.BytesIO(), *args), **options)
    return file.getvalue()


def assert_comes_back(read, content, expected, objective, layout, **truth):
    """Unaided it is right, or names a keyword; told the `truth`, it is right and silent."""
    try:
        assert bonds(read(content, objective)) == expected, content
    except ValueError as message:
        assert any(f"{word}=" in str(message) for word in truth) or "one of" in str(message), (
            content
        )
    assert bonds(read(content, f"{objective}_{layout}", **truth)) == expected, content


@pytest.mark.parametrize("names", [*NAMES, QUOTED], ids=lambda names: str(names[0]))
def test_what_pandas_writes(read, names):
    rng = np.random.default_rng(0)
    for trial in range(8):
        graph = random_graph(rng, names, weighted := trial % 4 > 0)
        table = nx.to_pandas_edgelist(graph).iloc[:, : 2 + weighted]
        style, options = trial % 3, {"sep": str(rng.choice(list(",;\t"))), "index": False}
        truth = {"header": style < 2, "comments": False}
        if style == 0:
            table = table.assign(**{"note": "red"} if weighted else {})
            table, options["index"] = table[rng.permutation(table.columns)], rng.random() < 0.5
        elif style == 1:
            table.columns = range(table.shape[1])
        content = table.to_csv(header=style < 2, **options)
        assert_comes_back(read, content, of_graph(graph), "maxcut", "edges", **truth)
        matrix = nx.to_pandas_adjacency(graph).rename_axis([None, "node"][trial % 2])
        if trial % 3 == 0:
            matrix = matrix.where(np.tri(6, dtype=bool).T)
        content = matrix.to_csv(sep=options["sep"])
        assert_comes_back(read, content, of_graph(graph), "maxcut", "matrix", comments=False)


@pytest.mark.parametrize("names", NAMES, ids=lambda names: str(names[0]))
def test_what_networkx_writes(read, names):
    rng = np.random.default_rng(1)
    for trial in range(12):
        data = [False, True, ["weight"]][trial % 3]
        graph, file = random_graph(rng, names, weighted=bool(data)), io.BytesIO()
        nx.write_edgelist(graph, file, delimiter=str(rng.choice(list("  ,\t"))), data=data)
        truth = {"header": False, "comments": False}
        assert_comes_back(read, file.getvalue(), of_graph(graph), "maxcut", "edges", **truth)


@pytest.mark.parametrize("seed", range(8))
def test_what_numpy_and_scipy_write(read, seed):
    rng, n = np.random.default_rng(seed), [4, 5, 23][seed % 3]
    q = rng.integers(-9, 9, (n, n)) * (rng.random((n, n)) < 0.7) / [1, 4][seed % 2]
    q = [q, q + q.T, np.tril(q, -1), np.triu(q)][seed // 2]
    q = q if seed % 2 else q.astype(np.int8)
    total = np.triu(q, 1) + np.tril(q).T
    expected = {frozenset(map(str, ij)): w for ij, w in np.ndenumerate(total) if w}
    listed = np.column_stack([*np.nonzero(q), q[q != 0]])
    for content, format in [
        (written(np.savetxt, q), "qubo"),
        (written(np.savetxt, q, fmt="%6g", header="Q"), "qubo"),
        (written(np.savetxt, q, delimiter="\t"), "qubo"),
        (written(np.save, q), "qubo"),
        (written(np.save, np.asfortranarray(q)), "qubo"),
        (written(scipy.io.mmwrite, q), "qubo"),
        (written(scipy.io.mmwrite, sparse.coo_array(q), comment="a, b"), "qubo"),
        (written(np.savetxt, listed), "qubo_edges"),
        (written(np.savetxt, listed[:, ::-1], header="weight i j"), "qubo_edges"),
        (written(np.save, listed), "qubo_edges"),
    ]:
        assert bonds(read(content, format)) == expected, content


@pytest.mark.parametrize("vartype", ["SPIN", "BINARY"])
def test_what_dimod_writes(read, vartype):
    x = np.random.default_rng(2).integers(0, 2, (32, 6))
    for seed in range(3):
        graph = random_graph(rng := np.random.default_rng(seed), [0, 1, 2, 5, 70, 20240101])
        linear = {node: rng.integers(1, 9) / 4 for node in graph}
        bqm = dimod.BQM(linear, nx.get_edge_attributes(graph, "weight"), 0, vartype)
        problem = read(coo.dumps(bqm, vartype_header=True), None)
        samples = 2 * x - 1 if vartype == "SPIN" else x, problem.labels
        np.testing.assert_array_equal(problem.evaluate(x), bqm.energies(samples))
        if vartype == "BINARY":
            assert bonds(read(coo.dumps(bqm), "qubo")) == bonds(problem)
        else:
            with pytest.raises(ValueError, match=r"line 1: .*vartype=SPIN.*fields="):
                read(coo.dumps(bqm), "ising")


def test_an_adjacency_matrix_is_never_taken_for_clauses(read):
    rng = np.random.default_rng(3)
    for n in [*range(3, 9)] * 4:
        upper = np.triu(rng.random((n, n)) < 0.5, 1) * rng.integers(1, rng.choice([2, 9]), (n, n))
        upper[:3, -1] = 0
        with pytest.raises(ValueError, match="one of: qubo_matrix, maxcut_matrix"):
            read(written(np.savetxt, upper + upper.T, fmt="%d"), None)


@pytest.mark.parametrize(
    "text, expected",
    [
        ("weight,a,b\n5,1,2\n7,2,3\n", "1 2 5, 2 3 7"),
        ("cost,p,q\n5,1,2\n7,2,3\n", "1 2 5, 2 3 7"),
        ("id,start,end\n0,5,6\n1,6,7\n", "5 6, 6 7"),
        ("i,j,J\n1,2,5\n2,3,7\n", "1 2 5, 2 3 7"),
        ("Source,Target,Type,Id,Weight\na,b,Undirected,0,2.5\n", "a b 2.5"),
        ("from,to,kind\na,b,rail\nb,c,road\n", "a b, b c"),
        (",a,b,3\n,b,c,4\n", "a b 3, b c 4"),
        (",,0\na,b,3\nb,c,4\n", "a b 3, b c 4"),
        ('"","from","to","weight"\n"1","a","b",3\n"2","b","c",4\n', "a b 3, b c 4"),
        (
            '"","V1","V2","V3","V4"\n"1",0,3,0,0\n"2",3,0,0,0\n"3",0,0,0,2\n"4",0,0,2,0\n',
            "V1 V2 3, V3 V4 2",
        ),
        ("node,a,b\na,0,3\nb,3,0\n", "a b 3"),
        ("0,1,2\n,0,3\n,,0\n", "0 1 1, 0 2 2, 1 2 3"),
        (",1,2,0\n,,3,0\n,,,4\n,,,\n", "0 1 1, 0 2 2, 1 2 3, 2 3 4"),
        ("0,,,\n1,0,,\n0,0,0,\n0,0,5,0\n", "0 1 1, 2 3 5"),
        ("% a graph\n1 2 0 # none\n2 3 0\n3 4 0\n4 5 6\n", "4 5 6"),
        ("cat cow 2\ncow c 3\n", "cat cow 2, cow c 3"),
        ("Network,2024\nsource,target\na,b\nb,c\n", "a b, b c"),
        ("Roads from A to B\nsource target\na b\nb c\n", "a b, b c"),
        ("Roads,2024,\nu,v,km\na,b,3\nb,c,4\n", "a b 3, b c 4"),
        ("Roads, and rails\n1;2;1,5\n2;3;2,5\n", "1 2 1.5, 2 3 2.5"),
        ("hub,gate\n1,2\n2,3\n3,4\n", "1 2, 2 3, 3 4"),
        ("#source,target\na,b\nb,c\n", "a b, b c"),
        ("#,from,to\n1,5,6\n2,6,7\n", "5 6, 6 7"),
        ("% 78 34\n1 2 5\n2 3 6\n", "1 2 5, 2 3 6"),
        ("1 2 1,5\n2 3 2,5\n", "1 2 1.5, 2 3 2.5"),
        ("1 2\t3\n2 3\t4\n", "1 2 3, 2 3 4"),
        ("a,\tb\nb,\tc\n", "a b, b c"),
        ("from to weight\na b 1,5\nb c 2,5\n", "a b 1.5, b c 2.5"),
        ("u,v,w\n-1,2,1\n2,3,1\n3,4,1\n4,5,1\n5,6,1\n", "-1 2, 2 3, 3 4, 4 5, 5 6"),
        ("a;b;1,125\n", "a b 1.125"),
        ("a;b;1.125\nb;c;2.5\n", "a b 1.125, b c 2.5"),
        ("a;b;1.234,5\nb;c;1\u00a0000\nc;d;\u22122\n", "a b 1234.5, b c 1000, c d -2"),
        ("a b {'weight':2}\nb c {\"Weight\" : 3, 'x': 1}\nc d {}\n", "a b 2, b c 3, c d 1"),
        ("\u00e9,b,1\ne\u0301,c,2\n", "\u00e9 b 1, \u00e9 c 2"),
        ("US,NA,1\nNA,ZA,2\n", "US NA 1, NA ZA 2"),
        (",a,b,c\nA,0,1,2\nB,1,0,0\nC,2,0,0\n", "a b 1, a c 2"),
    ],
)
def test_plain_tables_are_read_in_silence(read, text, expected):
    assert bonds(read(text)) == edges(expected)


@pytest.mark.parametrize(
    "text, line, keywords, expected",
    [
        ("#jax,#gpu,3\na,b,1\n", 1, {"comments": False}, "#jax #gpu 3, a b"),
        ("a,b\nb,c\n#d,a\n", 3, {"comments": True}, "a b, b c"),
        ("0,1,2\n5,6,7\n", 1, {"header": True}, "5 6 7"),
        ("hub,gate\na,b\nb,c\n", 1, {"header": True}, "a b, b c"),
        ("hub,gate\n1,hub\n", 1, {"header": False}, "hub gate, 1 hub"),
        ("u,v\nv,w\nw,z\n", 1, {"header": False}, "u v, v w, w z"),
        ("a,b\nfrom,to\nb,c\n", 1, {"header": False}, "a b, from to, b c"),
        ("4 3\n1 2\n2 3\n1 4\n", 1, {"header": True}, "1 2, 2 3, 1 4"),
        (",1,2,3,4\n1,,4,0,0\n2,4,,0,0\n3,0,0,,0\n4,0,0,0,\n", 1, {"header": True}, "1 2 4"),
        ("to,weight,kind\na,3,b\n", 1, {"columns": [0, 2]}, "a b"),
        ("r,p,q\n5,1,2\n", 1, {"columns": ["p", "Q", "r"]}, "1 2 5"),
        ("from,to,year\na,b,1999\n", 1, {"columns": ["from", "to"]}, "a b"),
        ("from,to,p,q\na,b,1,2\n", 1, {"columns": ["from", "to", "q"]}, "a b 2"),
        ("a,b,3,4\nb,c,5,6\n", 1, {"columns": [0, 1, 3]}, "a b 4, b c 6"),
        ("a,b,c,note\n0,1,2,x\n1,2,3,y\n2,3,4,z\n", 1, {"columns": [0, 1]}, "0 1, 1 2, 2 3"),
        ("1,2.0,5\n2,3.0,6\n", 2, {"labels": True}, "1 2.0 5, 2 3.0 6"),
        ("1,2,5\n2.0,3,6\n", 2, {"labels": False}, "1 2 5, 2 3 6"),
        ("Ann,Bob\nBob,Cy\nCy,ANN\n", 3, {"labels": True}, "Ann Bob, Bob Cy, Cy ANN"),
        ("1,2,5\n2,NA,6\n", 2, {"labels": True}, "1 2 5, 2 NA 6"),
        ("NaN,a,5\n2,b,6\n", 1, {"labels": True}, "NaN a 5, 2 b 6"),
        ("a b 1,5\nb c 2,5\n", 1, {"decimal": ","}, "a b 1.5, b c 2.5"),
        ("a;b;2\nb;c;1.200\n", 2, {"decimal": ","}, "a b 2, b c 1200"),
        ("a;b;2\nb;c;1.250\n", 2, {"decimal": "."}, "a b 2, b c 1.25"),
        ("a\tb\t2\nb\tc\t1,200\n", 2, {"decimal": "."}, "a b 2, b c 1200"),
    ],
)
def test_a_doubt_is_refused_and_names_what_settles_it(read, text, line, keywords, expected):
    assert bonds(read(text, **keywords)) == edges(expected)
    (keyword,) = keywords
    with pytest.raises(ValueError, match=rf"data\.txt, line {line}: .*{keyword}="):
        read(text)


Q = np.array([[-1, 2.5, 0, 7], [0, -2, 3, 0], [0, 0, -3.25, 1], [0, 0, 0, 9]])
TABLES = {
    "edges": [
        ["source", "target", "weight"],
        *([*"wxyz"[i] + "wxyz"[j], Q[i, j]] for i, j in np.argwhere(Q)),
    ],
    "named matrix": [["", *"wxyz"], *([name, *row] for name, row in zip("wxyz", Q, strict=True))],
    "matrix": Q.tolist(),
}


@pytest.mark.parametrize("kind", TABLES)
@pytest.mark.parametrize("mark, point", [",.", ";.", ";,", "\t.", "\t,", "|.", ",,"])
def test_the_way_that_a_table_is_saved_makes_no_difference(read, kind, mark, point):
    quote = '"{}"' if mark == point else " {} "
    cells = [[quote.format(str(cell).replace(".", point)) for cell in row] for row in TABLES[kind]]
    (first, *rest), gap = map(mark.join, cells), mark * (len(cells[0]) - 1)
    names = "0123" if kind == "matrix" else "wxyz"
    expected = {frozenset(names[k] for k in ij): w for ij, w in np.ndenumerate(Q) if w}
    for rows in (
        [first, *rest],
        [f"sep={mark}", first, *rest],
        ["My QUBO", first, *rest],
        ["My QUBO" + gap, gap, "By me" + gap, first, gap, *rest, gap],
        [row + mark for row in ("My QUBO" + gap, first, *rest)],
        [first.upper() if kind == "edges" else first, "", *rest],
    ):
        for text in "\n".join(rows), "\ufeff" + "\r\n".join(rows):
            assert bonds(read(text, "qubo")) == expected, text


def test_a_title_or_a_size_above_a_matrix_between_spaces(read):
    for n in 2, 3, 4:
        text = written(np.savetxt, Q[:n, :n]).decode()
        for first in [n, "QUBO", "My rather small and simple QUBO"]:
            problem = read(f"{first}\n{text}", "qubo_matrix" if n < 4 and first != n else None)
            assert problem.labels is None and bonds(problem) == bonds(read(text, "qubo_matrix"))


def test_a_coo_file_with_one_entry(read):
    for text, format in ("# vartype=BINARY\n0 1 2.0\n", None), ("0 1 2.000000\n", "qubo"):
        assert bonds(read(text, format)) == edges("0 1 2")
    with pytest.raises(ValueError, match="one of: qubo_edges, maxcut_edges, ising_edges"):
        read("0 1 2.000000\n", None)


@pytest.mark.parametrize("symmetry", ["general", "symmetric", "skew-symmetric"])
@pytest.mark.parametrize("form", [np.asarray, sparse.coo_array])
def test_matrix_market_is_read_as_scipy_reads_it(tmp_path, symmetry, form):
    q = {"general": Q, "symmetric": Q + Q.T}.get(symmetry, Q - Q.T)
    scipy.io.mmwrite(path := tmp_path / "q.mtx", form(q), symmetry=symmetry)
    np.testing.assert_array_equal(problems.read(path, "qubo").pairs, q)


def test_numbers_in_matrix_market_are_read_whole(read):
    assert bonds(read(MARKET + "2 2 1\n1 2 1e3\n")) == edges("0 1 1000")
    assert bonds(read(MARKET.replace("integer", "real") + "2 2 1\n1 2 +1.5\n")) == edges("0 1 1.5")
    pattern = "%%MatrixMarket matrix coordinate pattern symmetric\n3 3 2\n2 1\n3 2\n"
    assert bonds(read(pattern)) == edges("0 1, 1 2")


def test_the_order_and_the_type_of_labels(read):
    assert read("2463,2433,1\n20240101,2463,2\n").labels == (2433, 2463, 20240101)
    assert read("3.0,1.0,5\n").labels == (1, 3)
    assert read("3,1,5\n", labels=True).labels == ("3", "1")
    assert read("10,02,5\n").labels == ("02", "10")
    assert read("01,1,5\n1,001,5\n").labels == ("01", "1", "001")


def test_the_diagonal_gives_fields(read):
    points = [[1, 1], [1, 0], [0, 1]]
    for text, format in ("a,b,2\na,a,5\n", "ising"), ("a,b\n5,2\n2,0\n", "ising_matrix"):
        assert read(text, format, fields=True).labels == ("a", "b")
        assert read(text, format, fields=True).evaluate(points).tolist() == [-7, -3, 7]
        assert read(text, format, fields=False).evaluate(points).tolist() == [-7, -3, -3]
        with pytest.raises(ValueError, match=r"line 2: .*fields=True.*--fields"):
            read(text, format)


MARKET = "%%MatrixMarket matrix coordinate integer general\n"


@pytest.mark.parametrize(
    "content, keywords, message",
    [
        (",a,b,c\na,-1,2,0\nb,0,-2,3\nc,0,0,-3\nTotal,-1,0,0\n", {}, "not square: .* 4 rows of 3"),
        (",a,b,notes\na,-1,2,low\nb,0,-2,\n", {}, "not square: .* 2 rows of 3"),
        ("node,x,y,z,sum\nx,0,1,2,3\ny,1,0,0,1\nz,2,0,0,2\n", {}, "not square"),
        (",0,1,2\n0,0,1,2\n1,1,0,0\n2,2,0,0\nTotal,3,1,2\n", {}, "not square"),
        ("p,q,r\n-1,2,0\n0,-2,3\n0,0,0.5\n-1,0,3.5\n", {}, "not square: .* 4 rows of 3"),
        (",a,b,Total\na,0,1,1\nb,1,0,1\nTotal,1,1,2\n", {}, "'Total' holds totals"),
        ("Roads,2024\nu,v\na,b\nb,c\n", {}, "line 1: .* may be a header"),
        ("p,q,q,r\n" + "0,1,2,3\n" * 4, {}, "line 1: .* each once"),
        ("a,\nb,c\nc,a\n", {}, "line 1: it names a node"),
        ("a,b,NA\nc,d,2\n", {}, "line 1: a weight must be"),
        ("a,b\nb,c\n", {"decimal": ";"}, "decimal must be"),
        ('a,b\nb,"c\nc,d\nd,"e"\n', {}, "line 2: a quotation mark is never closed"),
        ("Zoé,b\nb,c\n".encode("cp1252"), {}, r"data\.txt: not UTF-8.*save it as UTF-8 CSV"),
        ("a,b\nb,c\n".encode("utf-16-le"), {}, "line 1: not UTF-8"),
        ("from,to\na,b\n", {"columns": ["from", "too"]}, r"names \['from', 'to'\]"),
        ("a,b\nb,c\n", {"columns": "ab"}, "columns must be two nodes"),
        ("a,b\nb,c\n", {"header": 0}, "header must be True, False or None"),
        ("a,b\nb,c\n", {"fields": True}, "for the format ising"),
        ("a,b\nb,c\n", {"labels": False}, "whole numbers, found 'a'"),
        ("2 1\n1 2 5\n", {"header": True}, "for tables, not a maxcut file"),
        ('a,b\nb,"c\nc,d\n', {}, "line 2: a quotation mark is never closed"),
        ("0,1,2,3\n,0,1,2\n2,1,0,1\n3,2,1,0\n", {}, "line 2: a weight is missing"),
        ("# vartype=SPIN\n0 1 2.0\n1 2 1.0\n", {}, "the format is ising, not maxcut"),
        (MARKET + "2 2 1\n1 2 1.5\n", {}, "line 3: an entry must be a whole number"),
        (MARKET + "2 2 2\n1 2 1\n", {}, "ends after 1 of 2 entries"),
        (
            "%%MatrixMarket matrix array real symmetric\n2 2\n1\n2\n",
            {},
            "ends after 2 of 3 entries",
        ),
        (MARKET + "2 3 1\n1 2 1\n", {}, "must be square"),
        (MARKET + "2 2 9999999999\n", {}, "line 2: the number of entries .* to 100,000,000"),
        (written(np.save, np.array([[{}]])), {}, "pickled objects"),
        (written(np.save, np.eye(4) * 1j), {}, "expected real numbers"),
        (written(np.save, np.eye(4))[:-9], {}, r"data\.txt: .*(read|reshape)"),
        (written(np.save, np.eye(4)).replace(b"4), }      ", b"99999999),}"), {}, "the limit"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_mistakes(read, content, keywords, message):
    with pytest.raises((TypeError, ValueError), match=message):
        read(content, **keywords)
