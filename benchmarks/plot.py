"""The plot of ratios, as SVG: a bar for each kind of work, to the left of 1 where ladle is quicker."""

import math
from html import escape

LABEL_WIDTH, DOUBLING_WIDTH, RIVAL_WIDTH, LINE, MARGIN, TOP = 350, 100, 170, 20, 20, 76
TICKS = (0.25, 0.5, 1, 2, 4)

# It paints its own background, since a page's theme need not be the system's.
STYLE = """
svg { --paper: #fff; --ink: #1f2328; --less: #0969da; --more: #bc4c00; --rule: #d1d9e0 }
@media (prefers-color-scheme: dark) {
  svg { --paper: #0d1117; --ink: #e6edf3; --less: #4493f8; --more: #db6d28; --rule: #3d444d }
}
text { fill: var(--ink); font: 12px system-ui, sans-serif } .title { font-weight: 600; font-size: 14px }
line { stroke: var(--rule) } .paper { fill: var(--paper) } .less { fill: var(--less) } .more { fill: var(--more) }
.end { text-anchor: end } .middle { text-anchor: middle }
"""


def draw(races):
    """Each race is a title, the quickest other way, and ladle's time over that way's."""
    bottom, right = TOP + len(races) * LINE, _x(TICKS[-1]) + 3 * MARGIN
    parts = [_text(MARGIN, 28, "ladle's time over that of the quickest other way: under 1, ladle is quicker", "title")]
    for tick in TICKS:
        parts += [_text(_x(tick), TOP - 18, f"{tick:g}", "middle")]
        parts += [f'<line x1="{_x(tick)}" x2="{_x(tick)}" y1="{TOP - 12}" y2="{bottom - 8}"/>']
    for number, (title, rival, ratio) in enumerate(sorted(races, key=lambda race: race[2])):
        y, (left, end) = TOP + number * LINE, sorted((_x(1), _x(ratio)))
        side = "less" if ratio < 1 else "more"
        parts += [
            _text(MARGIN + LABEL_WIDTH - 2 * MARGIN, y + 4, title, "end"),
            f'<rect x="{left}" y="{y - 6}" width="{max(1, end - left)}" height="12" class="{side}"/>',
            _text(left - 4, y + 4, f"{ratio:.2f}", "end") if ratio < 1 else _text(end + 4, y + 4, f"{ratio:.2f}"),
            _text(right, y + 4, rival),
        ]
    size = f'width="{right + RIVAL_WIDTH}" height="{bottom + 8}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} role="img"><style>{STYLE}</style>'
    return "\n".join([opening, f'<rect class="paper" {size} rx="6"/>', *parts, "</svg>\n"])


def _x(ratio):
    return round(MARGIN + LABEL_WIDTH + DOUBLING_WIDTH * math.log2(min(max(ratio, TICKS[0]), TICKS[-1]) / TICKS[0]))


def _text(x, y, text, style=""):
    return f'<text x="{x}" y="{y}" class="{style}">{escape(text.replace("`", ""))}</text>'
