"""Known answers on the real data."""

import numpy as np
from numpy.testing import assert_allclose

import examples
import two_numbers as tn
from checks.support import QUICK, Case, places, real, reference, swapped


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
