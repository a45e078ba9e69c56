"""The known answers on the real data, and the runner for all tests: python tests.py [-k PATTERN]

The other tests are in checks/. Those that need the real data or an optional package skip without.
"""

import sys
import unittest

import numpy as np
from numpy.testing import assert_allclose
from scipy.special import logit
from sklearn.linear_model import LogisticRegression, Ridge

import examples
import two_numbers as tn
from checks.support import HERE, QUICK, Case, places, real, reference, swapped


class Published(Case):
    """The paper's numbers and its own tool's, to one unit of their last digit."""

    def test_baselines(self):
        world = places("world", "country")
        self.near(
            tn.report(**world), 1e-3, n_test=7917, n_groups_test=281, unseen_test_rows=14, B=0.962
        )
        self.near(tn.report(**world, unseen="drop"), 1e-3, n_test=7903, B=0.963)
        self.near(tn.report(**places("usa", "state")), 1e-3, n_test=5999, B=0.964)

    def test_world_predictions(self):
        call = places("world", "country", pred=True) | {"intervals": "percentile"}
        line = "--y lat,lon --group country --test is_test --pred p_lat,p_lon --metric r2"
        line += " --intervals percentile"
        for R in (tn.report(**call), self.numbers(f"'{reference('data/world.csv')}' {line}")):
            self.near(R, 1e-4, B=0.9618, H=0.9662, CPG=0.1158, CPG_pooled=0.1228, CPG_seen=0.1189)
            self.near(R, 1e-4, between_cell_part=-0.0032, within_cell_part=0.1189, null_p=1 / 201)
            self.near(R, 0.005, CPG_ci_rows=[0.096, 0.142])
            self.near(R, 0.02, CPG_ci_groups=[-0.036, 0.237])
        self.near(tn.report(**call, metric="pearson", **QUICK), 1e-4, B=0.9807, H=0.9829)
        self.near(tn.report(**call, metric="spearman", **QUICK), 1e-4, B=0.9734, H=0.9771)

    def test_usa_predictions(self):
        R = tn.report(**places("usa", "state", pred=True), intervals="percentile")
        self.near(
            R,
            1e-4,
            CPG=0.0391,
            CPG_pooled=0.0389,
            between_cell_part=-0.004,
            within_cell_part=0.0431,
        )
        self.near(R, 0.005, CPG_ci_rows=[0.030, 0.049])
        self.near(R, 0.02, CPG_ci_groups=[-0.016, 0.067])

    def test_gpt2_block_and_embedding(self):
        call = places("world_sample", "country")
        expected = {
            "embedding": (0.430, 0.0488, 0.0486, -0.0058, 0.0547, 4),
            "block8": (0.498, 0.0808, 0.0811, -0.0069, 0.0877, 13),
        }
        X = {name: reference(f"data/world_sample_{name}.npy") for name in expected}
        both = tn.compare(**call, X=X)
        for name, (H, CPG, joint, between, within, power) in expected.items():
            R = tn.report(**call, X=X[name], **QUICK)
            self.near(
                R,
                1e-4,
                n_test=1983,
                B=0.9583,
                alpha_additive=10 ** (power / 3),
                alpha_joint=10 ** (power / 3),
            )
            for numbers in (R, both["candidates"][name]):
                self.near(numbers, 0.003, H_computed=H)
                self.near(
                    numbers,
                    1e-4,
                    CPG=CPG,
                    CPG_joint=joint,
                    between_cell_part=between,
                    within_cell_part=within,
                )
        low, high = both["candidates"]["block8"]["CPG_vs_first_ci"]
        self.assertTrue(0 < low < 0.0808 - 0.0488 < high)

    def test_iris(self):
        R = examples.iris().report
        self.near(R, 1e-4, B=0.9357, CPG=0.3230, CPG_joint=0.3584)
        self.near(R, 0.003, H=0.934)

    def test_county_profile(self):
        call, levels = (
            places("usa", "state", pred=True),
            {"state+county": real("usa")[["state", "county"]]},
        )
        line = (
            f"'{reference('data/usa.csv')}' --y lat,lon --group state --test is_test --pred 'p_*'"
        )
        expected = {
            1: {
                "n_test": 5290,
                "n_cells": 1595,
                "between_cell_part": 0.0788,
                "within_cell_part": -0.0304,
            }
            | {"B": 0.9996, "CPG": 0.0484, "error_ratio": 0.0004, "error_ratio_full": 0.0336},
            2: {"n_test": 4565, "n_cells": 870},
            5: {
                "n_test": 3093,
                "n_cells": 309,
                "between_cell_part": 0.1242,
                "within_cell_part": -0.0399,
            },
        }
        for size, numbers in expected.items():
            typed = self.numbers(f"{line} --levels state+county --min-cell {size} --n-boot 0")
            for R in (tn.report(**call, levels=levels, min_cell=size, **QUICK), typed):
                self.near(R["profile"]["state+county"], 1e-4, **numbers)
                if size == 1:
                    self.near(R["profile"]["state+county"], 1e-3, B_group=0.965)
                    self.near(R["profile"]["state+county"], 0.01, CPG_fixed_predictions=-78.17)

    def test_party_and_heads(self):
        table = real("legislators")
        line = f"'{reference('data/legislators.csv')}' --y ideology --group party --folds fold"
        called = tn.report(
            table.ideology, table.party, folds=table.fold, metric="spearman", headline=0.854
        )
        for R in (called, self.numbers(f"{line} --metric spearman --headline 0.854")):
            self.near(R, 1e-3, B=0.864, B_pooled=0.759)
            self.assertEqual(R["verdict"], "B reaches H")
        self.assertIn("0.759 pooled", str(called))
        R = self.numbers(
            f"{line} --features '{reference('data/legislators_heads.npy')}' --compare-axis 1"
        )
        gains = [head["CPG"] for head in R["candidates"].values()]
        assert_allclose(
            [np.argmax(gains), max(gains), np.median(gains)], [71, 0.040, 0.008], atol=0.005
        )

    def test_mt_bench_from_one_table_and_from_two(self):
        votes = real("mt_bench")
        verdicts = swapped(votes, (votes.model_a > votes.model_b).to_numpy()).drop(
            columns=["human", "annotator"]
        )
        verdicts.drop_duplicates().to_json("gpt4.jsonl", orient="records", lines=True)
        votes.drop(columns="gpt4").to_csv("human.csv", index=False)
        line = "--human human --judge gpt4 --question question_id --turn turn --annotator annotator"
        line += " --intervals percentile"
        for files in (f"'{reference('data/mt_bench.csv')}'", "human.csv --judge-file gpt4.jsonl"):
            R = self.numbers(f"judge {files} {line}")
            self.near(R["retention"], votes=2668, human_ties=574, judge_ties=371, retained=1723)
            self.near(R, 1e-3, n_questions=80, H=0.846, B=0.818, gap=0.028, RDR=0.156)
            self.near(R, 0.003, gap_ci=[0.009, 0.051])
            self.near(R, 0.01, RDR_ci=[0.054, 0.259])
            self.near(
                R["triads"], 1e-3, n=1598, n_votes=1074, RDR_judge=0.207, RDR_second_human=0.171
            )
            self.near(R["ties"]["judge_ties_kept"], 1e-3, n=2094, H=0.785, B=0.798)
            self.near(R["ties"]["all_kept"], 1e-3, H=0.780, B=0.734)
            self.assertTrue(0.068 <= R["CPG"] <= 0.087 and 0.047 <= R["within_cell_part"] <= 0.077)
            self.assertTrue(0.022 <= R["half_split"]["gap"] <= 0.031)
            self.assertTrue(0.810 <= R["half_split"]["pair_majority"] <= 0.828)
            self.assertIn("changes sign", tn.format_report(R))
            self.near(R, 0.01, B_strong=0.821)


class OtherFields(Case):
    """Values from plain pandas and scikit-learn scripts, to one unit of their last digit."""

    def test_true_coordinates_are_preferred_to_gpt2(self):
        call = places("world_sample", "country")
        X = {"block8": reference("data/world_sample_block8.npy"), "truth": call["y"]}
        R = tn.compare(**call, X=X, n_perm=0)
        self.assertEqual((R["selected_names"], R["selected"]["reading"]), (["truth"], "gain"))
        self.near(R["selected"], 1e-3, CPG=0.072, CPG_joint=1)

    def test_true_coordinates_through_a_model(self):
        call = places("world_sample", "country")
        self.assertGreater(tn.report(**call, X=call["y"], model=Ridge(), **QUICK)["CPG"], 0.99)

    def tagged(self, width, **options):
        table, X = real("words"), np.load(reference("data/words_layer2.npy"))[:, :width]
        model = LogisticRegression(C=0.1, max_iter=1000)
        call = {"y": table.tag, "g": table.word, "train": table.is_test == 0}
        return call, tn.report(**call, X=X.astype(float), model=model, **QUICK, **options)

    def test_a_logistic_probe_of_parts_of_speech(self):
        call, R = self.tagged(None)
        self.near(R, 1e-4, unseen_test_rows=1232, B=0.7855, H=0.9347)
        self.near(R, 1e-3, CPG_alone=0.660)
        self.near(R, 0.015, CPG=0.673)
        pred = R.predictions.filter(like="alone_").rename(columns=lambda name: name[6:])
        self.near(tn.report(**call, pred=pred, metric="f1_macro", **QUICK), 1e-3, H=0.868)
        losses = tn.report(**call, pred=pred, metric="log_loss", **QUICK)
        self.near(losses, 1e-3, H=0.212)
        self.assertTrue(losses["H"] < losses["B"] <= 0.76)  # shares shrunk to the prior give .75

    def test_a_weak_probe_does_no_harm_beside_the_word(self):
        _, R = self.tagged(8)
        self.near(R, 0.01, CPG_alone=-1.76)
        self.assertTrue(0 <= R["CPG"] <= 0.06, R["CPG"])

    def test_zero_shot_ratings_of_stories(self):
        table = real("stories").query("criterion == 'Coherence'")
        call = {"y": table.human, "g": table.system, "folds": table.prompt % 5, "average": "pooled"}
        expected = {
            "chatgpt": (0.4475, 0.0309),
            "beluga": (0.4540, 0.0316),
            "mistral": (0.4302, 0.0497),
            "llama": (0.3060, 0.0082),
        }
        table.assign(fold=call["folds"]).to_csv("t.csv", index=False)
        line = "t.csv --y human --group system --folds fold --average pooled --n-boot 0"
        typed = self.numbers(f"{line} --score {','.join(expected)}")["candidates"]
        for name, (H, CPG) in expected.items():
            R = tn.report(**call, score=table[name], **QUICK)
            self.near(R, 1e-4, B=0.4792, H=H)
            self.near(R, 0.015, CPG=CPG)  # of one straight slope, which ranks come near
            self.near(typed[name], 1e-4, H=H, CPG=R["CPG"])
        R = tn.report(**call, score=table.chatgpt, metric="kendall", **QUICK)
        self.near(R, 1e-4, B=0.3609, H=0.3765)

    def test_a_probability_its_logit_and_its_reciprocal_are_one_score(self):
        table = real("voters")
        p = table.p_trump.clip(1e-9, 1 - 1e-9)
        R, *others = (tn.report(table.vote, table.party, score=s) for s in (p, logit(p), -1 / p))
        self.near(R, 0.005, CPG=0.06)
        self.assertEqual(R["reading"], "gain")
        for other in others:
            self.same(other, R)

    def test_places_keep_their_finding_however_they_are_sorted(self):
        for name, group in (("world", "country"), ("usa", "state")):
            for order in (["lat"], ["is_test", "lat"], ["is_test", "name"], ["p_lon"]):
                t = real(name).sort_values(order)
                call = {"pred": t[["p_lat", "p_lon"]], "n_perm": 0}
                R = tn.report(t[["lat", "lon"]], t[group], t.is_test == 0, **call)
                self.assertEqual((R["reading"], R["resolved"]), ("gain", True), (name, order))

    def test_four_judges_on_three_criteria_in_one_command(self):
        table, judges = real("stories"), ["chatgpt", "beluga", "mistral", "llama"]
        line = f"'{reference('data/stories.csv')}' --y human --group system --task criterion"
        R = self.numbers(f"{line} --average pooled --score {','.join(judges)} --n-boot 0")
        by_criterion = table.groupby("criterion")[["human", *judges]].corr("spearman").human
        self.assertEqual((R["n_tasks"], set(R["models"])), (3, set(judges)))
        for (criterion, judge), H in by_criterion.drop("human", level=1).items():
            self.near(R["tasks"][criterion]["models"][judge], H=H)
            self.near(R["models"][judge], H=by_criterion[:, judge].mean())

    def test_lecturers_crossed_with_students(self):
        table = real("lectures")
        line = f"'{reference('data/lectures.csv')}' --y rating --group lecturer --test is_test"
        call = {"y": table.rating, "g": table.lecturer, "train": table.is_test == 0}
        self.near(tn.report(**call, metric="rmse", **QUICK), 1e-4, B=1.2278)
        called = tn.report(**call, crossed=table.student, metric="rmse", **QUICK)
        for R in (called, self.numbers(f"{line} --crossed student --metric rmse --n-boot 0")):
            self.assertLessEqual(R["B"], 1.202)
            self.near(R, 1e-4, B_group=1.2278)

    def test_a_scan_of_houses(self):
        table = real("houses")
        line = f"scan '{reference('data/houses.csv')}' --y log_price --groups '*' --folds fold"
        groups = table.drop(columns=["log_price", "fold"])
        called = tn.scan(table.log_price, groups, folds=table.fold, average="pooled", **QUICK)
        for R in (called, self.numbers(f"{line} --average pooled --n-boot 0")):
            B = {name: found["B"] for name, found in R["groupings"].items()}
            self.assertEqual((next(iter(B)), set(B)), ("neighborhood", set(groups)))
            self.near(B, 1e-4, neighborhood=0.5726, ms_subclass=0.3201, foundation=0.3181)
            self.near(B, 1e-4, mo_sold=-0.0099)

    def test_positions_against_published_protein_models(self):
        table, published = real("proteins"), real("proteins_published").set_index("assay")
        call = {"y": table.y, "g": table.position, "task": table.assay, "folds": table.fold}
        call |= {"metric": "spearman", "average": "pooled", "n_boot": 0}
        line = f"'{reference('data/proteins.csv')}' --y y --group position --task assay"
        line += " --folds fold --metric spearman --average pooled --n-boot 0 --pred kermut"
        line += f" --headline '{reference('data/proteins_published.csv')}'"
        for R in (tn.by_task(**call, pred=table.kermut, headline=published), self.numbers(line)):
            self.near(R, 1e-4, n_tasks=57, B=0.6262)
            self.near(R["models"]["kermut"], 1e-4, H=0.8048, CPG=0.4957)
            self.near(R["models"]["Kermut"], 1e-4, H=0.8049)
            H = {name: R["models"][name]["H"] for name in published}
            self.near(H, **published.mean())
            self.assertEqual(sum(value < R["B"] for value in H.values()), 6)


def load_tests(loader, tests, pattern):
    tests.addTests(loader.discover(str(HERE / "checks"), top_level_dir=str(HERE)))
    return tests


if __name__ == "__main__":
    result = unittest.main(exit=False).result
    failed, skipped = len(result.failures + result.errors), len(result.skipped)
    print(f"{result.testsRun - failed - skipped} passed, {failed} failed, {skipped} skipped")
    sys.exit(not result.wasSuccessful())
