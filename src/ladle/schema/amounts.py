"""Reads money and percentages: numbers with a unit beside them, and a sign as ledgers write it."""

import re
from collections.abc import Iterator
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from ladle.schema import numbers
from ladle.schema.cells import first_true, keep, matches, may_hold, per_distinct
from ladle.schema.layouts import capture
from ladle.spellings import MONEY, PERCENT

_CODES = """
    AED ARS AUD BDT BGN BHD BOB BRL CAD CHF CLP CNH CNY COP CRC CZK DKK DOP DZD EGP ETB EUR GBP GEL GHS GTQ HKD HRK HUF
    IDR ILS INR IQD IRR ISK JMD JOD JPY KES KRW KWD KZT LBP LKR MAD MXN MYR NGN NOK NPR NZD OMR PEN PHP PKR PLN PYG QAR
    RMB RON RSD RUB SAR SEK SGD THB TND TRY TWD TZS UAH UGX USD UYU VES VND XAF XOF ZAR ZMW
"""
_CURRENCY_SIGNS = r"(?:US|AU?|CA?|NZ|HK|SG?|R|NT|MX)?\$|[£¥֏৳฿\u20a0-\u20c0\uffe1\uffe5\uff04円元]"
_CURRENCY_WORDS = r"(?:[Kk]r|Fr|Rs)\.?|zł|Kč|Ft|lei|Rp|RM|TL|Euros?|(?:руб|лв|грн)\.?"  # noqa: RUF001
_UNITS = {MONEY: "|".join((*_CODES.split(), _CURRENCY_SIGNS, _CURRENCY_WORDS)), PERCENT: "[%\uff05]"}
"""Only known ones, since K, MIO, CR or a cent sign beside an amount changes its value."""
_SIGNS = {
    **dict.fromkeys(("0", "+0", "0+", "0,-", "0.-"), ""),
    **dict.fromkeys(("-0", "\N{EN DASH}0", "0-", "(0)"), "-"),
}
"""By what is left of an amount without its unit, with 0 for its figure."""
_AMOUNT = (
    r"(?P<before>\D{0,4}(?:[Kk]r|Fr|Rs)\.\D{0,4}|\D{0,40}?)"
    rf"(?P<figure>[.,]?\d(?:[\d.,{numbers.GROUP_SPACES}]*\d)?)(?P<after>\D{{0,40}})"
)
_ZERO = r"[$€£¥]\s*-|-\s*[$€£¥]"
"""As a spreadsheet's accounting format shows it."""


class Amounts:
    """A column of amounts, each split into its figure and what stands around that."""

    def __init__(self, texts: pa.Array, spelling: str, is_typed: bool) -> None:
        """With `is_typed`, a value with nothing around it is a number of the format's, and so has a decimal point."""
        self._spelling = spelling
        if spelling == MONEY and may_hold(texts, b"-"):
            texts = pc.if_else(matches(texts, _ZERO), "0", texts)
        before, figures, after = capture(texts, _AMOUNT, "before", "figure", "after")
        self._frames = pc.binary_join_element_wise(before, after, "0").dictionary_encode()
        signs = per_distinct(self._frames, partial(_sign, spelling=spelling), pa.string())
        is_framed = pc.and_kleene(signs.is_valid(), pc.not_equal(figures, texts))
        if pc.match_substring_regex(figures, r"^0\d").true_count:  # an amount is no code, so these zeros only pad it
            figures = pc.replace_substring_regex(figures, r"^0+(\d)", r"\1")
        signed = pc.binary_join_element_wise(signs, figures, "")
        self.typed = keep(texts, pc.invert(is_framed)) if is_typed else pa.nulls(len(texts), pa.string())
        self.written = keep(signed, is_framed) if is_typed else pc.coalesce(signed, texts)
        """The other values, as signed numbers whose decimal mark is yet to be settled."""

    def read(self, mark: str) -> pa.Array:
        """Return the amounts as plain numbers, or null for what is none."""
        plain = numbers.as_plain(self.written, mark)
        if self.typed.null_count < len(self.typed):
            plain = pc.coalesce(plain, numbers.as_plain(self.typed, numbers.POINT))
        return numbers.shifted(plain, -2) if self._spelling == PERCENT else plain

    def units(self) -> Iterator[tuple[str, int]]:
        """Yield each unit with a row that has it. Of `$5 USD` that is the last."""
        for index, frame in enumerate(self._frames.dictionary.to_pylist()):
            if _sign(frame, self._spelling) is not None and (found := re.findall(_UNITS[self._spelling], frame)):
                yield found[-1].rstrip("."), first_true(pc.equal(self._frames.indices, index))


def may_read(text: str, spelling: str) -> bool:
    """Return whether a value looks like such an amount, and not like a plain number."""
    if text.isalnum() or not (found := re.fullmatch(_AMOUNT, text, re.ASCII)):  # RM10 is more likely a code
        return False
    frame = f"{found['before']}0{found['after']}"
    has_unit = re.search(_UNITS[spelling], frame) or (spelling == MONEY and frame in ("(0)", "0-"))
    return bool(has_unit) and _sign(frame, spelling) is not None


def _sign(frame: str, spelling: str) -> str | None:
    rest = re.sub(_UNITS[spelling], "", frame, count=2 if spelling == MONEY else 1)
    return _SIGNS.get("".join(rest.split()))
