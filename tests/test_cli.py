import json
import os
import subprocess
import sys
from pathlib import Path

import pandas
import pytest

from jaxeda import problems
from jaxeda.cli import arguments, main


def solve(capsys, *words):
    status = main(["solve", *map(str, words)])
    return status, *capsys.readouterr()


def test_a_benchmark_as_text_and_as_json(capsys):
    words = "deceptive3:12", "--algorithm", "IFCA", "--seeds", 4, "--population-size", "1e3"
    status, text, errors = solve(capsys, *words)
    assert (status, errors) == (0, "")
    for expected in ("fitness  4.0", "1" * 12, "100.0%: 4 of 4", "device", "evaluations a second"):
        assert expected in text

    facts = json.loads(solve(capsys, *words, "--json", "--target", 3.7)[1])
    assert facts["best_fitness"] == pytest.approx(
        problems.deceptive3(12).evaluate(facts["best_bits"])
    )
    assert (facts["target"], facts["success_rate"], facts["evaluations"]) == (3.7, 1, 4000)


def test_a_file_in_a_fresh_process(tmp_path):
    path = tmp_path / "ring: five"
    path.write_text("5 5\n" + "".join(f"{i + 1} {(i + 1) % 5 + 1} 2\n" for i in range(5)))
    command = [sys.executable, "-m", "jaxeda", "solve", path, "--format", "maxcut", "--json"]
    facts = json.loads(subprocess.check_output([*command, "--max-evaluations", "1100"]))
    assert (facts["best_fitness"], facts["evaluations"], facts["success_rate"]) == (8, 1100, None)
    assert list(Path(os.environ["XDG_CACHE_HOME"], "jaxeda").glob("*step_slots*"))


def test_benchmark_arguments_and_sense():
    assert arguments.load_problem("trap:12,order=4", None, None).order == 4
    assert arguments.load_problem("Spin-Glass:3:1", None, "min").has_optimum
    flipped = arguments.load_problem("onemax:5", None, "min")
    assert flipped.sense == "min" and not flipped.has_optimum


@pytest.mark.parametrize(
    "words, message",
    [
        ("", "required: PROBLEM"),
        ("trap", "trap:N[,order=5]"),
        ("trap:x", "whole numbers"),
        ("trap:60,depth=2", "trap:N[,order=5]"),
        ("trap:61", "multiple of the block size"),
        ("tarp:60", "no such file, nor one of the benchmarks"),
        (". --format maxcut", ".: Is a directory"),
        ("trap:60 --format maxcut", "--format is for files"),
        ("trap:60 --instance 2", "--instance is for files"),
        ("trap:60 --no-header", "--header is for files"),
        ("trap:60 --output runs.txt", "must end in .csv or .json"),
        ("trap:60 --plot runs.txt", "must end in .png or"),
        ("trap:60 --output no/such/runs.csv", "No such file or directory"),
        ("trap:60 --algorithm cma", "invalid choice"),
        ("trap:60 --seeds 0", "--seeds: expected a whole number"),
        ("trap:60 --seeds inf", "--seeds: expected a whole number"),
        ("trap:60 --target best", "--target: expected a number"),
        ("trap:60 --algorithm umda --max-evaluations 5", "one generation takes 1,200"),
        ("trap:60 --algorithm gomea --population-size 5", "GOMEA has no --population-size"),
        ("onemax:1000000000", "GiB"),
    ],
)
def test_mistakes_get_one_line(capsys, words, message):
    status, text, errors = solve(capsys, *words.split())
    assert (status, text) == (2, "")
    assert message in errors and errors.count("\n") == 1


def test_an_instance_with_constraints_and_a_row_for_each_run(capsys, tmp_path):
    path = tmp_path / "sacks"
    path.write_text("2\n1 1 0\n5\n1\n1\n3 1 0\n1 6 5\n2 2 2\n4\n")
    words = path, "--instance", 2, "--seeds", 3, "--algorithm", "umda", "--output"
    status, text, _ = solve(capsys, *words, tmp_path / "runs.csv")
    assert status == 0 and "maximise over 3 bits" in text and "yes, as in 3 of 3" in text
    table = pandas.read_csv(tmp_path / "runs.csv")
    assert table.best_bits.tolist() == ["0 1 1"] * 3 and table.best_fitness.tolist() == [11] * 3
    solve(capsys, *words, tmp_path / "runs.json", "--plot", tmp_path / "runs.svg")
    assert "umda on sacks" in (tmp_path / "runs.svg").read_text()
    last = json.loads((tmp_path / "runs.json").read_text())[-1]
    assert (last["seed"], last["best_bits"], last["feasible"]) == (2, [0, 1, 1], True)

    path.write_text("2\n1 1 0\n5\n1\n1\n3 1 0\n1 6 5\n2 2 2\n-4\n")
    assert "NO: no run found a feasible point" in solve(capsys, *words[:-1])[1]


def test_an_ambiguous_file_is_refused_and_flags_settle_it(capsys, tmp_path):
    path = tmp_path / "tags.csv"
    path.write_text("r;p;q;s\n5.000;1;2;9\n#7;2;3;9\n")
    words = [path, "--format", "maxcut", "--algorithm", "umda", "--json"]
    for flags in ["--comments"], ["--columns", "p, q,0"], ["--decimal", "."]:
        status, text, errors = solve(capsys, *words)
        assert (status, text, errors.count("\n")) == (2, "", 1) and flags[0] in errors
        words += flags
    status, text, errors = solve(capsys, *words)
    assert (status, errors, json.loads(text)["best_fitness"]) == (0, "", 5)


def test_the_output_never_replaces_the_problem(capsys, tmp_path):
    path = tmp_path / "graph.csv"
    path.write_text("a,b\nb,c\n")
    assert "would overwrite" in solve(capsys, path, "--output", path)[2]
    assert path.read_text() == "a,b\nb,c\n"
