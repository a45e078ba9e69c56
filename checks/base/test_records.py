"""The declared keys, and the reports that earlier releases stored."""

import json
import pickle
import shlex

import numpy as np
from numpy.testing import assert_allclose

import two_numbers as tn
from _two_numbers.base import keys
from _two_numbers.render.formats import FORMATS
from checks.support import (
    Case,
    every_kind,
    numbers_in,
    optional,
    parts_of,
    ready,
    reference,
    stored,
)

TYPES = [
    (keys.ESTIMATES.keys() | keys.NUMBERS, (float,)),
    (keys.COUNTS, (int,)),
    (keys.WORDS, (str, bool)),
    (keys.RANGES.keys(), (list,)),
    (keys.PARTS | keys.TABLES, (dict,)),
    (keys.CHOSEN, (float, bool, str, list)),
    (keys.OTHERS, (dict, list, tn.Report)),
]


def leaves(value, path=()):
    """Yield each plain value inside nested results, with the keys that lead to it."""
    if isinstance(value, (dict, list)):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, (*path, key))
    else:
        yield path, value


class Declared(Case):
    def items(self):
        self.folder.joinpath("data.csv").write_text("y,g,test\n1,a,0\n5,b,0\n2,a,1\n7,b,1\n,b,1\n")
        from_command = self.numbers("data.csv --y y --group g --test test")
        reports = [*every_kind().values(), {"dropped_rows": from_command["dropped_rows"]}]
        self.assertLessEqual(from_command.keys(), {"dropped_rows", *every_kind()["baseline"]})
        return [item for R in reports for part in parts_of(R) for item in part.items()]

    def test_every_key_that_is_produced_is_declared_once_with_its_type(self):
        for key, value in self.items():
            declared = [types for names, types in TYPES if key in names]
            self.assertEqual(len(declared), 1, key)
            self.assertIn(type(value), declared[0], key)

    def test_every_key_that_is_declared_is_produced(self):
        produced = {key for key, _ in self.items()}
        self.assertEqual({key for names, _ in TYPES for key in names} - produced, set())

    def test_every_interval_holds_its_estimate(self):
        for name, R in every_kind().items():
            for part in parts_of(R):
                for key in keys.ESTIMATES.keys() & part.keys():
                    if keys.is_interval(ends := keys.interval_of(part, key)):
                        self.assertTrue(
                            ends[0] - 1e-12 <= part[key] <= ends[1] + 1e-12, (name, key)
                        )

    def test_no_interval_has_a_key_when_none_was_asked_for(self):
        R = tn.report(**ready(groups=25), levels={"half": np.arange(120) // 60}, n_boot=0)
        self.assertEqual([part.keys() & keys.RANGES for part in parts_of(R)], [set()] * 3)


class Stored(Case):
    def test_the_migration_keeps_every_value_and_declares_every_key(self):
        kinds = {name: keys.upgraded(R)["kind"] for name, R in stored().items()}
        others = dict.fromkeys(("classes", "features", "profile", "repeats"), "report")
        self.assertEqual(kinds, {"compare": "compare", "judge": "judge"} | others)
        for name, R in stored().items():
            new = keys.upgraded(R)
            self.assertLessEqual(set(leaves(R)), set(leaves(new)))
            self.assertEqual(R, stored()[name])
            self.assertIs(keys.upgraded(new), new)
            for key in (key for part in parts_of(new) for key in part):
                self.assertTrue(any(key in names for names, _ in TYPES), key)

    def test_every_format_shows_the_stored_numbers(self):
        for name, R in stored().items():
            main = R.get("selected", R)
            expected = [main[key] for key in ("B", "H", "CPG") if key in main] + main["B_ci"]
            expected += [R["gap"], *R["gap_ci"]] if "gap" in R else []
            for style in FORMATS:
                for given in (R, [R]):
                    shown = np.array(numbers_in(tn.format_report(given, style).replace("$", "")))
                    misses = [value for value in expected if np.abs(shown - value).min() > 5e-4]
                    self.assertEqual(misses, [], (name, style))

    def test_a_frame_holds_every_stored_number(self):
        for name, R in stored().items():
            parts = R.get("candidates", {"": R}).values()
            for (_, row), part in zip(tn.Report(R).to_frame().iterrows(), parts, strict=True):
                for (key, *_), value in leaves(part):
                    if isinstance(value, float) and key not in ("settings", "profile", "quintiles"):
                        self.assertIn(value, row.tolist(), (name, key))

    def test_old_claims_are_marked_as_unchecked(self):
        for name, R in stored().items():
            self.assertIn("Made by 0.1.0, so not checked", tn.format_report(R), name)
            self.assertIn("95% percentile intervals", tn.format_report(R), name)
        claims = {name: keys.upgraded(R) for name, R in stored().items()}
        self.assertEqual([claims[name]["resolved"] for name in ("repeats", "judge")], [False, True])
        self.assertFalse(claims["judge"]["ties"]["judge_ties_kept"]["resolved"])
        self.assertIn("lower is better", tn.format_report(stored()["repeats"] | {"metric": "km"}))

    def test_an_old_reading_follows_its_intervals(self):
        R = stored()["features"] | {"between_cell_part": 0.07, "within_cell_part": 0.01}
        for reading, whole, within in (
            ("gain", [0.1, 0.2], [0.1, 0.2]),
            ("averages", [0.1, 0.2], [-0.1, 0.2]),
            ("unresolved", [-0.1, 0.2], [0.1, 0.2]),
            ("worse", [-0.2, -0.1], [0.1, 0.2]),
        ):
            changed = R | {"CPG_ci_rows": whole, "within_ci": within}
            self.assertEqual(keys.upgraded(changed)["reading"], reading)

    def test_a_report_pickled_without_a_kind_still_prints_and_plots(self):
        plt = optional("matplotlib.pyplot")
        self.addCleanup(plt.close, "all")
        for name, R in stored().items():
            old = pickle.loads(pickle.dumps(tn.Report(R)))
            self.assertNotIn("kind", old)
            self.assertEqual(repr(old), tn.format_report(R), name)
            self.assertIn(f"{R['B']:.3f}", old._repr_html_())
            self.assertEqual(json.loads(old.to_json()), R)
            self.assertTrue(old.plot().lines)

    def test_each_stored_command_still_gives_its_estimates(self):
        estimates = keys.ESTIMATES.keys() | keys.NUMBERS | keys.COUNTS | {"B_range"}
        estimates -= {"null_p", "null_95", *(key for key in estimates if "undefined" in key)}
        for name, R in stored().items():
            words = R["settings"]["command"][:-2]  # all but --json and its path
            words = [
                str(reference(f"data/{w}")) if w[-4:] in (".csv", ".npy") else w for w in words
            ]
            found = dict(leaves(self.numbers(shlex.join([*words, "--n-boot", "0"]))))
            for path, value in leaves(R):
                key = path[-2] if isinstance(path[-1], int) else path[-1]
                if key in estimates and "settings" not in path:
                    with self.subTest(name, key=path):
                        assert_allclose(found[path], value, 1e-5, 1e-5)
