"""No sentence, line or table says more than `reading` and `resolved` allow."""

import itertools
import json
import re

from numpy.testing import assert_allclose

import two_numbers as tn
from checks.support import MARKUP, Case, every_kind, numbers_in, parts_of, stored

PROSE = ("text", "sentence", "markdown", "latex")
READINGS = ("gain", "signal", "averages", "worse", "negligible", "unresolved")
WITH_READINGS = ("ready", "features", "score", "sweep", "predictions", "scan", "judge", "judges")
WITH_VERDICTS = (*WITH_READINGS, "published", "function", "tasks", "one model")
# What may be said only under one reading.
CLAIMS = {
    "gain": r"[Tt]here is a gain below the group|judge adds to|(  |\| |& )gain\b(?! \w)",
    "signal": r"tracks the|(  |\| |& )signal\b",
    "averages": r"better group averages|position could give it|(  |\| |& )averages\b",
    "worse": r"does worse|runs against",
    "negligible": r"negligible",
}
# What may be said only of a resolved gap.
RESOLVED = {
    "H exceeds B": r"H exceeds B, and|which is better|as better for [1-9]|(  |\| |& )better\b"
    r"|exceeded by \d+ \([1-9]",
    "B reaches H": r"B reaches H, and|which is worse|as worse for [1-9]|(  |\| |& )worse\b"
    r"|on average \([1-9]",
}


def claiming(name, **claims):
    """One of `every_kind`, with these keys changed in every part that has them."""
    R = json.loads(every_kind()[name].to_json().replace(MARKUP, "name"))
    for part in parts_of(R):
        part |= {key: value for key, value in claims.items() if key in part}
    return R


def renderings(R):
    yield from (tn.format_report(R, style) for style in PROSE)
    yield from (tn.format_report([R], style) for style in PROSE)


class Claims(Case):
    def test_each_reading_has_its_own_words_and_no_others(self):
        for name, reading in itertools.product(WITH_READINGS, READINGS):
            for text in renderings(claiming(name, reading=reading)):
                made = {key for key, pattern in CLAIMS.items() if re.search(pattern, text)}
                self.assertLessEqual(made, {reading}, text)
                if reading == "gain":
                    self.assertEqual(made, {"gain"}, text)

    def test_a_single_reading_is_said_in_the_text_and_in_the_sentence(self):
        for name, reading in itertools.product(("ready", "sweep", "judge"), READINGS):
            for style in ("text", "sentence"):
                text = tn.format_report(claiming(name, reading=reading), style)
                self.assertRegex(text, CLAIMS.get(reading, "No .* is resolved|cannot tell"))

    def test_the_text_and_the_sentence_word_a_reading_alike(self):
        for name, reading in itertools.product(("ready", "no intervals", "judge"), READINGS):
            R = claiming(name, reading=reading)
            finding = tn.format_report(R, "sentence").split(". ")[1].split(": ")[0]
            self.assertIn(f"  {finding}.\n", tn.format_report(R))

    def test_a_gap_is_called_better_or_worse_only_if_it_is_resolved(self):
        for name, verdict, resolved in itertools.product(WITH_VERDICTS, RESOLVED, (True, False)):
            R = claiming(name, verdict=verdict, resolved=resolved, reading="signal")
            for text in renderings(R):
                made = {key for key, pattern in RESOLVED.items() if re.search(pattern, text)}
                self.assertEqual(made, {verdict} if resolved else set(), text)
                self.assertNotRegex(text, r"H exceeds B(?!, (and|but) .*resolved)")
                if not resolved:
                    self.assertRegex(text, r"unresolved|\(0 resolved")

    def test_a_frame_with_a_verdict_says_whether_it_is_resolved(self):
        for name in WITH_VERDICTS:
            frame = every_kind()[name].to_frame()
            self.assertTrue(frame.resolved[frame.verdict.notna()].isin([True, False]).all(), name)

    def test_nothing_sounds_like_transfer_or_like_proof_of_absence(self):
        forbidden = r"(?i)generali[sz]|transfer|(new|unseen|other|held-out) groups|across groups"
        forbidden += r"|no information|knows nothing|only (learn|know|encode)|prove|significan"
        reports = [claiming(n, reading=r) for n, r in itertools.product(every_kind(), READINGS)]
        for R in (*reports, *stored().values()):
            for style in ("text", "sentence"):
                self.assertNotRegex(tn.format_report(R, style).replace("improve", ""), forbidden)


class Sentences(Case):
    def test_there_are_one_or_two(self):
        for name, R in every_kind().items():
            self.assertRegex(R.sentence(), r"^[A-Z].*\.$", name)
            self.assertLessEqual(len(re.findall(r"\.( |$)", R.sentence())), 2, name)

    def test_the_numbers_are_those_that_the_claims_rest_on(self):
        reports = every_kind()
        mains = [(reports[name], reports[name]) for name in ("ready", "features", "judge")]
        mains.append((reports["sweep"], reports["sweep"]["selected"]))
        mains.append((reports["scan"], next(iter(reports["scan"]["groupings"].values()))))
        for R, main in mains:
            expected = [main["B"], *main["B_ci"], main["H"], main["gap"], *main["gap_ci"]]
            expected += [main["evidence"]["CPG"], *main["evidence"]["CPG_ci_rows"]]
            assert_allclose(numbers_in(R.sentence()), expected, 0, 5e-4)
            self.assertIn("[95% CI ", R.sentence())
        self.assertIn("CPG of the better readout", reports["features"].sentence())

    def test_a_benchmark_counts_tasks_on_each_side(self):
        R = claiming("one model", n_above=5, n_below=6, n_unresolved=7)
        counts = "better on 5, resolved as worse on 6 and unresolved on 7"
        self.assertIn(counts, tn.format_report(R, "sentence"))

    def test_the_control_is_not_among_those_chosen_from(self):
        self.assertIn("chosen among 4 on training rows", every_kind()["sweep"].sentence())

    def test_a_scan_says_that_its_column_was_picked_on_these_rows(self):
        R = every_kind()["scan"]
        self.assertIn("the best of 2 columns on these rows", R.sentence())
        self.assertIn("picked on these rows", str(R))
