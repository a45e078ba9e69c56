"""A claim in words, which say no more than `reading` and `resolved` allow.

Nothing here may call information absent, or sound as if a model carried over to unseen groups.
"""

import math
from dataclasses import dataclass

import numpy as np

from _two_numbers.base.errors import counted
from _two_numbers.base.result import EXCEEDS, Claim, Estimate, Result
from _two_numbers.render.words import differs, digits, loss_name, settings_of, shown

_MODEL_FINDINGS = {
    "gain": "There is a gain below the group",
    "signal": "The model tracks the target within groups, but as it stands no gain there is "
    "resolved",
    "averages": "The gain is read as better group averages; none is resolved within groups",
    "worse": "The model does worse than the baseline on {loss}",
    "unresolved": "No improvement is resolved on these rows, which does not rule one out",
    "negligible": "Any gain is negligible, at most {bound} of the baseline's {loss}",
}
_JUDGE_FINDINGS = {
    "gain": "There is a gain below the group, so the judge adds to what the models' identity tells",
    "signal": "The judge tracks the human vote within ordered pairs, but no gain is resolved",
    "averages": "No gain is resolved within ordered pairs; identity and position could give it",
    "worse": "Adding the judge does worse than the models' identity alone",
    "unresolved": "No gain from the judge is resolved within ordered pairs, nor ruled out",
    "negligible": "Any gain from the judge is negligible, at most {bound} of the baseline's {loss}",
}
_AGAINST = "The score runs against the target within groups; if lower is better, negate it"
_LEAD_WITHHELD = {
    None: "against the strong baseline",
    "constant": "against a constant",
    "folds": "over the folds",
    "order": "within ordered pairs",
}
# Why a finding that the intervals support is not claimed.
_WITHHELD = {
    "link": "What varies within groups is one function of the baseline's own terms",
    "size": "The effect is under 0.1%, too small to rest a finding on",
    "folds": "The folds disagree more than their rows allow, and over them nothing is resolved",
    "several": "Nothing is resolved once all that were tried are allowed for",
    "columns": "No gain is resolved beyond every column, taken uncut and with the others",
}


@dataclass(frozen=True)
class Wording:
    """A claim for the text and for the sentence. What is not claimed is empty."""

    verdict: str
    verdict_clause: str  # follows a statement of B
    reading: list[str]
    reading_sentence: str


def word_claim(part: Result, report: Result, name: str = "") -> Wording:
    """Word the claim of `part`, which is `report` itself or one of its parts.

    The sentence calls the predictor `name`, if that is more than "the model" or "the judge".
    """
    subject = "the judge" if report.kind == "judge" else "the model"
    verdict = clause = ""
    if part.claim.verdict:
        verdict, comparison = _verdict(part)
        clause = f"; {name or subject} scores {digits(part.headline.H.value)}, {comparison}"
    if not part.claim.reading or part.gain.CPG.undefined:
        return Wording(verdict, clause, [], "")

    # The reading's own CPG, which leaves out copies and may be another readout's.
    gain = (part.claim.evidence or part).gain.CPG
    finding, loss = _finding(part.claim, gain, report), loss_name(report)
    basis, short_basis = _basis(part)
    lines = [f"{finding}."]
    if part.claim.withheld and part.claim.reading != "unresolved":
        lines.append(f"{_WITHHELD[part.claim.withheld]}.")
    if basis and (differs(gain, part.gain.CPG) or part.claim.n_copies):
        lines.append(f"This rests on {basis}: CPG {shown(gain)}.")

    just_named = bool(clause) if name else finding.lower().startswith(subject)
    who = "it" if just_named else name or subject
    sentence = f"{finding}: {who} removes {shown(gain)} of the baseline's {loss} ({short_basis})"
    if part.claim.reading == "signal" and (share := shown(part.details.CPG_recalibrated)):
        lines.insert(0, f"Recalibrated, {subject} removes {share} of the baseline's {loss}.")
        sentence += f" and would remove {share} if recalibrated"
    return Wording(verdict, clause, lines, f"{sentence}.")


def standing(part: Result) -> str | None:
    """Where H stands against B, as far as that is resolved, in a word for tables and counts."""
    if part.claim.resolved is None:
        return None
    if not part.claim.resolved:
        return "unresolved"
    return "better" if part.claim.verdict == EXCEEDS else "worse"


def _verdict(part: Result) -> tuple[str, str]:
    """The verdict on its own, and as the end of a sentence that has given B and H."""
    gap, verdict = part.headline.gap, part.claim.verdict
    size = shown(gap, "+")
    if part.claim.resolved:
        status, clause = "and the gap is resolved", f"which is {standing(part)} (difference {size})"
    elif verdict == EXCEEDS and gap.side:
        reason = part.claim.lead_withheld
        if reason is None and part.headline.gap_strong.side == gap.side:
            reason = "order"  # the only one before 0.3, which did not store it
        where = _LEAD_WITHHELD[reason]
        status = f"but that is unresolved {where}"
        clause = f"a difference of {size} that is unresolved {where}"
    else:
        status, clause = "but the gap is unresolved", f"and the difference of {size} is unresolved"
    return f"{verdict}, {status}: H - B = {size}", clause


def _finding(claim: Claim, gain: Estimate, report: Result) -> str:
    settings, evidence, is_judge = settings_of(report), claim.evidence, report.kind == "judge"
    if claim.reading == "worse" and (is_judge or settings.score) and evidence and evidence.z < 0:
        return _AGAINST
    if claim.reading == "unresolved":
        if claim.withheld:
            return _WITHHELD[claim.withheld]
        if not settings.n_boot:
            return "No intervals were computed, so nothing is resolved"
        if gain.side > 0 and not is_judge:
            return "The baseline is improved on, but these rows cannot tell whether within groups"
    bound = evidence.bound if evidence else math.inf
    percent = f"{max(np.ceil(1e4 * bound), 1) / 100:g}%"
    finding = (_JUDGE_FINDINGS if is_judge else _MODEL_FINDINGS)[str(claim.reading)]
    return finding.format(loss=loss_name(report), bound=percent)


def _basis(part: Result) -> tuple[str, str]:
    """What the reading was taken from, where that is not the report's CPG: in full, and short."""
    full, short = [], ["CPG"]
    readouts = set(np.ravel(part.choices.best_readout))
    if part.joint and "joint" in readouts:
        full.append("the joint fit" if len(readouts) == 1 else "each fold's better readout")
        short.append("of the better readout")
    if part.claim.n_copies:
        rows = counted(part.claim.n_copies, "row")
        full.append(f"all but the {rows} with an exact copy in training")
        short.append(f"without {rows} copied in training")
    return ", on ".join(full), " ".join(short)
