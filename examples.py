"""Cases whose answers are known, each printed beside what two-numbers finds."""

from __future__ import annotations

import textwrap
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from sklearn.datasets import load_iris

import two_numbers as tn

ROWS, GROUPS = 8000, 40


@dataclass(frozen=True)
class Example:
    report: tn.Report
    answers: dict[str, tuple[float, float]]  # name -> (what the construction implies, found)


def population(seed: int) -> tuple[np.random.Generator, np.ndarray, np.ndarray, np.ndarray]:
    """A generator, each row's group, that group's mean (variance 18), and a training mask."""
    rng = np.random.default_rng(seed)
    group = rng.integers(GROUPS, size=ROWS)
    means = np.linspace(-1, 1, GROUPS)
    return rng, group, (means * np.sqrt(18) / means.std())[group], rng.random(ROWS) < 0.7


def knowledge_within_groups() -> Example:
    """The target is a group mean (variance 18) + a signal (1) + noise (1). The features hold the
    signal, so they remove half of what the group leaves, all of it within groups.
    """
    rng, group, mean, train = population(1)
    X = rng.normal(size=(ROWS, 10))
    R = tn.report(mean + X[:, 0] + rng.normal(size=ROWS), group, train, X=X)
    within = R["within_cell_part"]
    return Example(R, {"B": (0.9, R["B"]), "CPG": (0.5, R["CPG"]), "within cells": (0.5, within)})


def the_group_only() -> Example:
    """The features are a code for the group and nothing else. The probe scores as well as in a
    paper, the group alone scores the same, and nothing is gained.
    """
    rng, group, mean, train = population(2)
    X = rng.normal(size=(GROUPS, 64))[group]
    R = tn.report(mean + np.sqrt(2) * rng.normal(size=ROWS), group, train, X=X)
    return Example(R, {"H": (0.9, R["H"]), "B": (0.9, R["B"]), "CPG": (0.0, R["CPG"])})


def a_finer_category() -> Example:
    """Each group has two districts, 1 above and 1 below its mean, and the features know only
    which. That looks like knowledge within groups, until the profile splits it by district.
    """
    rng, group, mean, train = population(3)
    side = rng.choice([-1, 1], ROWS)
    y = mean + side + rng.normal(size=ROWS)
    R = tn.report(y, group, train, X=side, levels={"district": 2 * group + (side > 0)})
    level = R["profile"]["district"]
    answers = {
        "CPG": (0.5, R["CPG"]),
        "between districts": (0.5, level["between_cell_part"]),
        "within districts": (0.0, level["within_cell_part"]),
    }
    return Example(R, answers)


def iris() -> Example:
    """Real data. A ridge probe predicts petal width from the other three measurements at R2 0.93,
    and so does the species alone. The known answers are those of the paper's own tool.
    """
    flowers = load_iris(as_frame=True)
    y, X = flowers.data.iloc[:, 3], flowers.data.iloc[:, :3]
    R = tn.report(y, flowers.target.rename("species"), np.arange(len(y)) % 3 > 0, X=X)
    return Example(R, {"H": (0.934, R["H"]), "B": (0.936, R["B"]), "CPG": (0.323, R["CPG"])})


def a_judge_that_knows_the_models() -> Example:
    """Humans prefer a model by odds of 3 for each rank that it leads by, among four models. The
    judge always picks the stronger one without reading the answers. It agrees with the humans on
    (3 x 3/4 + 2 x 9/10 + 27/28) / 6 of the votes, and so does the baseline.
    """
    rng = np.random.default_rng(4)
    first, second = np.array([rng.choice(4, 2, replace=False) for _ in range(ROWS)]).T
    human = np.where(rng.random(ROWS) < 1 / (1 + 3.0 ** (second - first)), "A", "B")
    judge = np.where(first > second, "A", "B")
    R = tn.judge_report(human, judge, first, second, question=np.arange(ROWS) // 10)
    known = (3 * 3 / 4 + 2 * 9 / 10 + 27 / 28) / 6
    return Example(R, {"H": (known, R["H"]), "B": (known, R["B"]), "CPG": (0.0, R["CPG"])})


EXAMPLES: list[Callable[[], Example]] = [
    knowledge_within_groups,
    the_group_only,
    a_finer_category,
    iris,
    a_judge_that_knows_the_models,
]


def main() -> None:
    for make in EXAMPLES:
        example, title = make(), make.__name__.replace("_", " ").capitalize()
        print(title, "=" * len(title), sep="\n")
        print(textwrap.fill(" ".join(str(make.__doc__).split()), 96), example.report, sep="\n\n")
        print(f"\n{'':20}{'known':>8}{'found':>8}")
        for name, (known, found) in example.answers.items():
            print(f"{name:20}{known:8.3f}{found:8.3f}")
        print("\n")


if __name__ == "__main__":
    main()
