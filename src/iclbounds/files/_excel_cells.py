"""Gives a workbook's cell as the text that Excel shows, where that can be told."""

import datetime
import decimal
import re
from decimal import Decimal
from typing import Any

from iclbounds.files._records import Unreadable

_DIGITS_KEPT = 15
_GENERAL_WIDTH = 11  # of a longer fraction, Excel shows what the column has room for
_FIXED = re.compile(
    r'(?P<unit>\$|"\$")?(?P<whole>#,##0|0{1,30})(\.(?P<part>0{1,30}))?(?P<percent>%)?'
)
_ISO = re.compile(r"yyyy-mm-dd( hh?:mm(:ss)?)?|hh?:mm(:ss)?")


def cell_text(cell: Any, *, by_value: bool) -> str:
    """Return what a cell shows or, for a table of numbers, its value to the last digit."""
    from openpyxl.utils.escape import unescape

    value = cell.value
    if value is None:
        return ""
    if cell.data_type == "e":
        return Unreadable(
            value, f"cell {cell.coordinate} holds the error {value}; correct that cell"
        )
    if isinstance(value, str):
        return re.sub(r"\r\n?", "\n", unescape(value))
    if isinstance(value, bool):
        return str(value).upper()
    if by_value:
        return str(value)
    show = _shown_number if isinstance(value, int | float) else _shown_date
    return show(value, cell.number_format) or Unreadable(
        str(value),
        f"cell {cell.coordinate} holds {value} in the format {cell.number_format!r}, and the text "
        "that Excel displays for it cannot be determined. Enter the value as text, or save the "
        "sheet as CSV",
    )


def _shown_number(value: float, number_format: str) -> str | None:
    if not abs(value) < 10**_DIGITS_KEPT:
        return None
    number = Decimal(f"{value:.{_DIGITS_KEPT}g}")
    if number_format.lower() in ("general", "@"):
        text = f"{number:f}"
        return None if "." in text and len(text.lstrip("-")) > _GENERAL_WIDTH else text
    if not (parts := _FIXED.fullmatch(number_format)):
        return None
    grouping, places = "," * ("," in parts["whole"]), len(parts["part"] or "")
    with decimal.localcontext(decimal.Context(rounding=decimal.ROUND_HALF_UP)):
        digits = f"{abs(number) * (100 if parts['percent'] else 1):{grouping}.{places}f}"
    whole, point, part = digits.partition(".")
    sign = "-" * (number < 0 and bool(digits.strip("0.")))
    unit, padded = "$" * bool(parts["unit"]), whole.zfill(parts["whole"].count("0"))
    return f"{sign}{unit}{padded}{point}{part}{parts['percent'] or ''}"


def _shown_date(value: Any, number_format: str) -> str | None:
    """Return a date or time in an ISO format. Others follow the language of the computer."""
    layout = number_format.lower().replace("\\", "").removesuffix(";@")
    has_day = isinstance(value, datetime.date)
    has_time = isinstance(value, datetime.datetime | datetime.time) and not value.microsecond
    if not _ISO.fullmatch(layout) or ("y" in layout and not has_day):
        return None
    if "h" in layout and not has_time:
        return None
    layout = layout.replace("yyyy-mm-dd", "%Y-%m-%d").replace(":mm", ":%M").replace("ss", "%S")
    layout = layout.replace("hh", "%H")
    return value.strftime(layout.replace("h", str(value.hour)) if "h" in layout else layout)
