"""The command line."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd

import two_numbers as tn
from _two_numbers.cli.arguments import report_arguments
from _two_numbers.inputs.columns import as_labels
from checks.support import HERE, Case, judged, optional, random_votes, sample


class CommandLine(Case):
    def setUp(self):
        super().setUp()
        self.call = call = sample(axes=1)
        table = pd.DataFrame(call["X"]).add_prefix("x_")
        table = table.assign(
            x_y=call["y"], g=call["g"], x_test=1 - call["train"], pair=np.arange(120) // 2
        )
        table.to_csv("t.csv", index=False)
        self.line = "t.csv --y x_y --group g --test x_test"

    def process(self, line, **options):
        words = [sys.executable, str(HERE / "two_numbers.py"), *shlex.split(line)]
        return subprocess.run(
            words, **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        )

    def test_patterns_never_take_the_target_or_the_split(self):
        self.near(self.numbers(f"{self.line} --features 'x_*'"), CPG=tn.report(**self.call)["CPG"])
        self.fails(f"{self.line} --features x_0,x_y", "would leak")

    def test_flags_reach_their_options(self):
        X, g = self.call["X"], self.call["g"]
        options = {
            "folds": 3,
            "repeats": 2,
            "average": "pooled",
            "seed": 3,
            "confidence": 0.9,
            "metric": "rmse",
        }
        line = " ".join(f"--{name} {value}" for name, value in options.items())
        line += " --features 'x_?' --covariates x_0 --clusters pair --parent g"
        line += " --alphas 1,10 --standardize"
        call = self.call | {"train": None, "X": X[:, 1:], "covariates": X[:, 0], "parent": g}
        R = tn.report(
            **call, **options, clusters=np.arange(120) // 2, alphas=[1, 10], standardize=True
        )
        typed = self.numbers(f"t.csv --y x_y --group g {line}")
        self.near(typed, **{key: R[key] for key in ("B", "H", "CPG_joint", "CPG_ci_rows")})
        self.near(typed["repeats"], **R["repeats"])

    def test_oracles_as_the_group_and_as_levels(self):
        R = self.numbers("t.csv --y x_y --test x_test --oracle 5,1")
        y, train = self.call["y"], self.call["train"]
        self.near(R, oracle=True, B=tn.report(y, y // 5, train)["B"])
        self.near(
            R["profile"]["1-wide grid"],
            oracle=True,
            B=tn.report(y, y // 1, train, unseen="drop")["B"],
        )

    def test_files_are_compared_in_natural_order(self):
        layers = np.stack([sample(1)["X"], self.call["X"]])
        for name, X in zip(("layer2", "layer10", "all"), (*layers, layers)):
            np.save(name, X)
        files = self.numbers(f"{self.line} --features 'layer*.npy'")
        axis = self.numbers(f"{self.line} --features all.npy --compare-axis 0")
        self.assertEqual(list(files["candidates"]), ["layer2", "layer10"])
        self.assertEqual(list(files["candidates"].values()), list(axis["candidates"].values()))
        self.fails(f"{self.line} --features all.npy", "--compare-axis")
        done = self.process(f"{self.line} --features layer2.npy layer10.npy --n-jobs 2")
        self.assertEqual(done.stdout.decode().splitlines(), tn.format_report(files).splitlines())

    def test_other_files_keep_the_order_given(self):
        for name in ("static", "layer2", "layer10", "control"):
            np.save(name, self.call["X"])
        given = "static.npy layer10.npy layer2.npy control.npy"
        R = self.numbers(f"{self.line} --features {given} --n-boot 0")
        self.assertEqual(list(R["candidates"]), ["static", "layer2", "layer10", "control"])

    def test_several_predictions_or_scores_are_compared(self):
        table = pd.read_csv("t.csv").query("x_test == 1")
        for flag in ("pred", "score"):
            for given in (f"--{flag} x_0,x_1", f"--{flag} x_0 --{flag} x_1"):
                R = self.numbers(f"{self.line} {given} --control x_1 --metric pearson --n-boot 0")
                self.assertEqual(list(R["candidates"]), ["x_1", "x_0"])
                for name, numbers in R["candidates"].items():
                    self.near(numbers, H=table.x_y.corr(table[name]))

    def test_with_two_axes_each_flag_is_one_model(self):
        table = pd.read_csv("t.csv")
        twice = 2 * table[["x_y", "x_0"]]
        table.join(twice.add_prefix("a_")).join((twice * [-1, 1]).add_prefix("b_")).to_csv("t.csv")
        line = "t.csv --y x_0,x_y --group g --test x_test --metric pearson --n-boot 0"
        R = self.numbers(f"{line} --pred 'a_*' --pred 'b_*'")
        np.testing.assert_allclose([C["H"] for C in R["candidates"].values()], [1, 0], atol=1e-9)

    def test_a_raters_scores_favour_the_higher_answer(self):
        votes = random_votes()
        lead = votes.judge.map({"model_a": 2.5, "model_b": -0.1, "tie": 0})
        votes.assign(a=votes.question + lead, b=votes.question).to_csv("v.csv")
        R = self.numbers("judge v.csv --human human --scores a+b --n-boot 0")
        decided = votes.query("human != 'tie' and judge != 'tie'")
        self.near(R, H=(decided.human == decided.judge).mean(), n_test=len(decided))

    def test_fold_numbers_stay_numbers(self):
        pd.read_csv("t.csv").assign(fold=["-1", "0.0", "10", "\u22121"] * 30).to_csv("t.csv")
        flags = ["t.csv", "--y", "x_y", "--group", "g", "--folds", "fold"]
        call = report_arguments(tn._parser("").parse_args(flags)).call
        self.assertEqual(as_labels(call["folds"], "folds", 120).names.tolist(), [-1, 0, 10])

    def test_errors_name_flags(self):
        self.fails("t.csv --y x_y --group g", "--folds 10 --repeats 20")
        self.fails(f"{self.line} --headline 0.5", "--metric")
        self.fails(f"{self.line} --n-jobs 2", "several")
        self.fails(f"{self.line} --n-boot many", "--n-boot")
        self.fails(f"{self.line} --y x_0", "twice")
        self.fails(f"{self.line} --pred ''", "empty")

    def test_published_vote_layouts(self):
        votes = random_votes()
        table = votes.join(pd.get_dummies(votes.human, "winner", dtype=int)).assign(
            again=votes.judge
        )
        table.assign(coded=votes.human.map({"model_a": 1, "model_b": 2, "tie": 0})).to_csv("v.csv")
        line, H = "judge v.csv --question question --n-boot 0", judged(votes)["H"]
        self.near(
            self.numbers(
                f"{line} --human winner_model_a+winner_model_b+winner_tie --judge judge+again"
            ),
            H=H,
        )
        self.fails(
            f"{line} --human winner_tie+winner_model_a+winner_model_b --judge judge", "order"
        )
        self.fails(f"{line} --human coded --judge judge", "--votes 1=a,2=b,0=tie")
        R = self.numbers(f"{line} --human coded --judge judge,again --votes 1=a,2=b,0=tie")
        self.near(R["judges"]["again"], H=H, H_vs_first=0)

    def test_a_table_of_verdicts(self):
        Path("v.csv").write_text("q,model_a,model_b,w\n1,x,y,A\n2,y,x,A\n3,x,y,B\n4,x,y,A\n")
        verdicts = "q,model_a,model_b,w\n1,y,x,B\n2,x,y,A\n3,x,y,A\n3,y,x,A\n"
        Path("j.csv").write_text(verdicts)
        line = "judge v.csv --judge-file j.csv --human w --judge w --question q"
        R = self.numbers(line)
        self.near(R["retention"], missing=1, judge_ties=1, retained=2)
        self.near(R, H=0.5)
        self.assertIn("no row for 1 vote", self.command(line)[2])
        Path("j.csv").write_text(verdicts + "1,y,x,A\n")
        self.fails(line, "line 6.*--turn")

    def test_a_last_row_of_totals_is_refused_whichever_column_says_so(self):
        table = pd.read_csv("t.csv")[["g", "x_y"]].assign(name=np.arange(120).astype(str))
        table.loc[120] = table.g.sum(), table.x_y.sum(), "Total"
        table.to_csv("t.csv", index=False)
        for line in ("scan t.csv --y x_y --groups g", "t.csv --y x_y --group g --folds 3"):
            self.fails(line, "column 'name', line 122: 'Total' looks like a total row")
            self.near(self.numbers(f"{line} --labels exact"), n_test=121)

    def test_an_empty_column_is_named_in_words(self):
        pd.read_csv("t.csv").assign(g=None).to_csv("t.csv", index=False)
        self.fails(self.line, "no row is complete; left out: 120 rows with no group")

    def test_outputs_are_checked_first_and_written_whole(self):
        before = Path("t.csv").read_bytes()
        with mock.patch.object(tn, "report_arguments", side_effect=AssertionError):
            self.fails(f"{self.line} --json ./t.csv", "one of the inputs")
            self.fails(f"{self.line} --json nowhere/r.json", "no folder")
            self.fails(f"{self.line} --plot r.gif", "png")
        Path("r.json").write_text("old")
        with mock.patch.object(Path, "replace", side_effect=OSError("disk full")):
            self.fails(f"{self.line} --json r.json", "disk full")
        files = {path.name: path.read_bytes() for path in self.folder.iterdir()}
        self.assertEqual(files, {"t.csv": before, "r.json": b"old"})
        self.assertIn("Target", self.command(f"{self.line} --json r.json")[1])
        self.near(json.loads(Path("r.json").read_text()), n_test=40)

    def test_plot_formats(self):
        optional("matplotlib")
        for suffix, magic in (("png", b"\x89PNG"), ("svg", b"<?xml"), ("pdf", b"%PDF")):
            self.command(f"{self.line} --plot r.{suffix}")
            self.assertTrue(Path(f"r.{suffix}").read_bytes().startswith(magic))

    def test_standard_input_and_an_ascii_console(self):
        content = Path("t.csv").read_text().replace(",g,", ",région,").encode()
        environment = os.environ | {"PYTHONIOENCODING": "ascii"}
        done = self.process(
            "- --y x_y --group région --test x_test", input=content, env=environment
        )
        self.assertEqual((done.returncode, done.stderr), (0, b""))
        self.assertIn(rb"r\xe9gion", done.stdout)

    def test_a_closed_pipe_and_ctrl_c_are_quiet(self):
        reader, writer = os.pipe()
        os.close(reader)
        with open(writer) as pipe:
            self.assertEqual(self.process(self.line, stdout=pipe).stderr, b"")
        with mock.patch.object(tn, "score_report", side_effect=KeyboardInterrupt):
            self.assertEqual(self.command(self.line), (130, "", ""))
