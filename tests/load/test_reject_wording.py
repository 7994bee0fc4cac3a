"""A stored reason names its options as each reader writes them."""

import pytest

from ladle.load.reject_wording import worded
from ladle.messages import Message, Option, Surface, Way


@pytest.mark.parametrize("surface", Surface)
@pytest.mark.parametrize(
    "parts",
    [
        ("n: “a --widen b” does not fit (list it in ", Way("null_words"), ")"),
        ("(it needs ", Way("date_order", "dmy"), ")"),
        ("(", Option("date_order"), " allows; ", Way("widen", True), " widens the column)"),
        ("(", Way("type", "it's=date:%d %b %Y"), " or ", Way("type", "n=text"), " reads it)"),
        (Option("skip_footer"), " leaves out the last lines; add ", Way("escape", "\\")),
        ("add ", Option("separator", ",")),
        ("a transform said --no-such-option and x--widen and --widened",),
    ],
)
def test_a_reason_reads_as_if_it_was_worded_for_its_reader(parts, surface):
    assert worded(str(Message(*parts)), surface) == Message(*parts).worded(surface)


def test_text_that_only_looks_like_an_option_does_no_harm():
    assert worded("said --type 'open", Surface.FLOW) == "said type 'open"
