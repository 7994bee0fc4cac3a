import re
from itertools import product
from pathlib import Path

import pytest

from ladle.check.rules import RULES
from tests.check.conftest import places

PAGE = (Path(__file__).parents[2] / "docs/reference/check-rules.md").read_text(encoding="utf-8")
EXAMPLES = {
    (section.partition("\n")[0], language, when): code
    for section in PAGE.split("\n## ")[1:]
    for language, when, code in re.findall(r"```(ts|python) (before|after)\n(.*?)```", section, re.DOTALL)
}
FILES = {"ts": "service.ts", "python": "service.py"}
OF_ONE_FILE = [rule for rule in RULES if rule != "removed-bound"]
each_example = pytest.mark.parametrize(("rule", "language"), list(product(OF_ONE_FILE, FILES)))


@each_example
def test_before_is_reported(repo, rule, language):
    report = repo.write({FILES[language]: EXAMPLES[rule, language, "before"]}).report()
    reported = report["residual_risk"] if rule == "unjudged-source" else places(report)
    assert rule in {one["kind"] for one in reported}


@each_example
def test_after_is_good_to_go(repo, rule, language):
    report = repo.write({FILES[language]: EXAMPLES[rule, language, "after"]}).report()
    assert (report["findings"], report["residual_risk"], report["verdict"]) == ([], [], "good to go")


@pytest.mark.parametrize("language", FILES)
def test_the_change_from_after_to_before_removes_a_bound(repo, language):
    repo.write({FILES[language]: EXAMPLES["removed-bound", language, "after"]}).commit()
    repo.write({FILES[language]: EXAMPLES["removed-bound", language, "before"]})
    assert repo.kinds("--diff", "HEAD") == {"removed-bound"}
