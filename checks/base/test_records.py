"""The declared fields, and the reports that earlier releases stored."""

import json
import pickle
import shlex
from dataclasses import fields, is_dataclass

import numpy as np
from numpy.testing import assert_allclose

import two_numbers as tn
from _two_numbers.base import result
from _two_numbers.base.records import as_plain, as_strict, keyed_fields, keyed_values, read_result
from _two_numbers.base.result import Estimate, Interval
from _two_numbers.render.formats import FORMATS
from checks.support import Case, every_kind, numbers_in, optional, ready, reference, stored

VERSIONS = ("0.1.0", "0.2.0")
# Numbers that depend on random draws, and the penalties that were chosen.
NOT_ESTIMATES = {"null_p", "null_95", "ci_groups_undefined_share", "alpha_additive", "alpha_joint"}
NOT_ESTIMATES |= {"n_above", "n_below", "n_unresolved", "n_gain"}


def all_stored():
    return {f"{v}/{name}": R for v in VERSIONS for name, R in stored(v).items()}


def declared_fields():
    """Every field of a result, or of a part of one, that is written under a key."""
    kinds = [kind for kind in vars(result).values() if isinstance(kind, type)]
    return {
        field
        for kind in kinds
        if is_dataclass(kind) and kind is not Estimate
        for field in fields(kind)
        if field.metadata.get("key", True) and not field.metadata.get("section")
    }


def parts_in(value):
    """Yield a result, and everything inside it that has keys of its own."""
    if isinstance(value, (dict, list)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from parts_in(item)
    elif is_dataclass(value) and not isinstance(value, Estimate):
        yield value
        for _, item in keyed_fields(value):
            yield from parts_in(item)


def fields_in(R):
    """Each field that a report fills, at any depth, with its value."""
    return [item for part in parts_in(read_result(R)) for item in keyed_fields(part)]


def leaves(value, path=()):
    """Yield each plain value inside nested results, with the keys that lead to it."""
    if isinstance(value, (dict, list)):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, (*path, key))
    else:
        yield path, value


class Declared(Case):
    def reports(self):
        self.folder.joinpath("data.csv").write_text("y,g,test\n1,a,0\n5,b,0\n2,a,1\n7,b,1\n,b,1\n")
        from_command = self.numbers("data.csv --y y --group g --test test")
        self.assertLessEqual(from_command.keys(), {"dropped_rows", *every_kind()["baseline"]})
        return every_kind() | {"command": from_command}

    def test_every_key_that_is_produced_is_declared_with_its_type(self):
        plain = {"int": int, "bool": bool, "str": str, "list": list, "dict": dict}
        for name, R in self.reports().items():
            # As text, so that 1 differs from 1.0.
            ours, again = (
                json.dumps(as_strict(each), sort_keys=True, indent=0).splitlines()
                for each in (R, as_plain(read_result(R)))
            )
            self.assertEqual(ours, again, name)
            for field, value in fields_in(R):
                if kind := plain.get(field.type.removesuffix(" | None").split("[")[0]):
                    self.assertIs(type(value), kind, (name, field.name))

    def test_every_field_that_is_declared_is_produced(self):
        produced = {field for R in self.reports().values() for field, _ in fields_in(R)}
        self.assertEqual([field.name for field in declared_fields() - produced], [])

    def test_every_interval_holds_its_estimate(self):
        for name, R in every_kind().items():
            for field, found in fields_in(R):
                if isinstance(found, Estimate) and found.interval and found.interval.defined:
                    low, high = found.interval
                    self.assertTrue(low - 1e-12 <= found.value <= high + 1e-12, (name, field.name))

    def test_no_interval_has_a_key_when_none_was_asked_for(self):
        R = tn.report(**ready(groups=25), levels={"half": np.arange(120) // 60}, n_boot=0)
        intervals = [
            [key for key, value in keyed_values(part) if isinstance(value, Interval)]
            for part in parts_in(read_result(R))
        ]
        self.assertEqual(intervals, [[]] * 3)


class Stored(Case):
    def test_reading_keeps_every_value(self):
        kinds = {name: read_result(R).kind for name, R in stored().items()}
        others = dict.fromkeys(("classes", "features", "profile", "repeats"), "report")
        self.assertEqual(kinds, {"compare": "compare", "judge": "judge"} | others)
        for name, R in all_stored().items():
            written = as_strict(as_plain(read_result(R)))
            self.assertEqual(set(leaves(R)) - set(leaves(written)), set(), name)
            self.assertEqual(R, all_stored()[name])
            self.assertEqual(as_strict(as_plain(read_result(written))), written, name)
            if name.startswith("0.2.0"):
                self.assertEqual(written, R, name)

    def test_every_format_shows_the_stored_numbers(self):
        for name, R in all_stored().items():
            main = R.get("selected") or next(iter(R.get("groupings", {"": R}).values()))
            for style in FORMATS:
                expected = [main[key] for key in ("B", "H", "CPG") if key in main] + main["B_ci"]
                expected += [R["gap"], *R["gap_ci"]] if "gap" in R else []
                if style == "sentence" and "evidence" in main:
                    expected[expected.index(main["CPG"])] = main["evidence"]["CPG"]
                if "tasks" in R and style == "csv":  # whose rows are the tasks
                    expected = [task["B"] for task in R["tasks"].values()]
                elif "tasks" in R and style in ("markdown", "latex"):
                    expected = [R["B"], *(model["gap"] for model in R["models"].values())]
                for given in (R, [R]):
                    shown = np.array(numbers_in(tn.format_report(given, style).replace("$", "")))
                    misses = [value for value in expected if np.abs(shown - value).min() > 5e-4]
                    self.assertEqual(misses, [], (name, style))

    def test_a_frame_holds_every_stored_number(self):
        not_in_a_row = {"settings", "profile", "quintiles", "evidence", "weights"}
        for name, R in all_stored().items():
            parts = R.get("candidates", {"": R}).values()
            if "groupings" in R:
                parts = [*R["groupings"].values(), R["together"]]
            if "tasks" in R:
                parts = [
                    task | {"models": model}
                    for task in R["tasks"].values()
                    for model in task["models"].values()
                ]
            for (_, row), part in zip(tn.Report(R).to_frame().iterrows(), parts, strict=True):
                for path, value in leaves(part):
                    if isinstance(value, float) and not_in_a_row.isdisjoint(path):
                        self.assertIn(value, row.tolist(), (name, path))

    def test_old_claims_are_marked_as_unchecked(self):
        for name, R in stored().items():
            self.assertIn("Made by 0.1.0, so not checked", tn.format_report(R), name)
            self.assertIn("95% percentile intervals", tn.format_report(R), name)
        old = {name: read_result(R) for name, R in stored().items()}
        self.assertEqual([old[name].claim.resolved for name in ("repeats", "judge")], [False, True])
        self.assertIs(old["judge"].ties["judge_ties_kept"].claim.resolved, False)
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
            self.assertEqual(read_result(changed).claim.reading, reading)

    def test_a_pickled_report_still_prints_and_plots(self):
        plt = optional("matplotlib.pyplot")
        self.addCleanup(plt.close, "all")
        for name, R in all_stored().items():
            old = pickle.loads(pickle.dumps(tn.Report(R)))
            self.assertEqual("kind" in old, not name.startswith("0.1.0"))
            self.assertEqual(repr(old), tn.format_report(R), name)
            self.assertIn(f"{R.get('together', R)['B']:.3f}", old._repr_html_())
            self.assertEqual(json.loads(old.to_json()), R)
            self.assertTrue(old.plot().lines)

    def test_each_stored_command_still_gives_its_estimates(self):
        for name, R in all_stored().items():
            numbers = {
                field.name
                for field, value in fields_in(R)
                if isinstance(value, Estimate) or type(value) in (int, float)
            }
            estimates = (numbers | {"B_range"}) - NOT_ESTIMATES
            if R["settings"].get("score"):
                estimates.discard("z")
            words = R["settings"]["command"][:-2]  # all but --json and its path
            words = [
                str(reference(f"data/{w}")) if w[-4:] in (".csv", ".npy") else w for w in words
            ]
            found = dict(leaves(self.numbers(shlex.join([*words, "--n-boot", "0"]))))
            for path, value in leaves(R):
                key = path[-2] if isinstance(path[-1], int) else path[-1]
                if key in estimates and "settings" not in path:
                    # A score's CPG came from one straight slope, and now comes from its ranks.
                    by_ranks = R["settings"].get("score") and key.endswith(("CPG", "cell_part"))
                    with self.subTest(name, key=path):
                        assert_allclose(found[path], value, 1e-5, 0.015 if by_ranks else 1e-5)
