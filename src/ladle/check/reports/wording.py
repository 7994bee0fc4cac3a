"""Wording that the report formats share."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from ladle.check.observations import PRIORITIES, Observation
from ladle.check.outcome import CHANGES_NEEDED, GOOD_TO_GO, WITHHELD, Review
from ladle.check.reviewer import UNREAD
from ladle.check.rules import RULES
from ladle.units import counted

SHOWN_SIGNALS, SHOWN_RISKS, SHOWN_PLACES = 10, 30, 5
STANDING = {"finding": "unbounded", "residual": "unproven", "bounded": "bounded"}


def shown_path(review: Review, observation: Observation) -> str:
    """Return the path relative to the working directory, so that a terminal or an editor can open it."""
    if review.root == (here := Path.cwd()) or review.root.drive != here.drive:
        return observation.path
    return Path(os.path.relpath(review.root / observation.path)).as_posix()


def source_of(observation: Observation) -> str:
    return "file" if observation.kind == UNREAD else RULES[observation.kind].source


def shown_risks(review: Review) -> list[Observation]:
    """Return the first few residual risks, and every file that was not read."""
    risks = review.residual_risk
    return risks[: SHOWN_RISKS + len([one for one in risks if one.kind == UNREAD])]


def shown_signals(review: Review) -> list[Observation]:
    """Return a sample that covers each kind before it repeats one."""
    first_of_kind = {one.kind: one for one in reversed(review.good_signals)}
    sample = dict.fromkeys([*reversed(first_of_kind.values()), *review.good_signals[:SHOWN_SIGNALS]])
    return list(sample)[:SHOWN_SIGNALS]


def left_out(shown: Sequence[Observation], total: int) -> str:
    return f"… and {total - len(shown):,} more; `--inventory` lists them." if total > len(shown) else ""


def verdict_sentence(review: Review) -> str:
    files, counts = counted(review.files, "file"), review.counts
    if review.verdict == CHANGES_NEEDED:
        priorities = Counter(finding.priority for finding in review.findings)
        tally = ", ".join(f"{priorities[name]:,} {name}" for name in PRIORITIES if priorities[name])
        places = f" at {counts['finding']:,} places" if counts["finding"] > len(review.findings) else ""
        parts = [f"{counted(len(review.findings), 'finding')} ({tally}){places} in {files} reviewed."]
    elif review.verdict == WITHHELD:
        unproven = f", but {counted(counts['residual'], 'source')} could not be judged" if counts["residual"] else ""
        parts = [f"No {'new findings' if review.baselined else 'findings'} in {files}{unproven}."]
    elif review.verdict == GOOD_TO_GO:
        seen = counted(counts["bounded"], "data source")
        parts = [f"{seen} seen in {files}, each bounded." if counts["bounded"] else f"No data source seen in {files}."]
    else:
        parts = ["There is no Python, JavaScript or TypeScript source here that is not ignored."]
    if review.baselined:
        parts.append(f"The baseline holds {counted(review.baselined, 'known finding')}.")
    if review.passed_over:
        parts.append(f"Passed over {counted(review.passed_over, 'test or excluded file')}.")
    return " ".join(parts)


def printable(text: str) -> str:
    """Return the text without control characters, so that reviewed code cannot move the cursor or fake a line."""
    return text if text.isprintable() else "".join(char if char.isprintable() else "?" for char in text)
