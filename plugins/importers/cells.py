"""The value of one cell, whether a program typed it or a person wrote it as text."""

import ast
import json
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from decimal import Decimal
from unicodedata import normalize

from tracker import TrackerError

MAX_ID_CHARACTERS = 500
MAX_TEXT_CHARACTERS = 1_000_000

_NO_VALUE = {"", "na", "n/a", "#n/a", "nan", "none", "null", "[]"}
_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""")
_WHOLE_FLOAT = re.compile(r"-?(?:0|[1-9]\d*)\.0")
_RANGE_SEPARATORS = (r"[;|]", r"\u2013|\sto\s|(?<=\d)\s?-(?=\s)", r",\s", r"\s", r"(?<=\d)-", ",")


class BadCell(Exception):
    """The cause alone. Whoever knows the file and row adds them."""


@contextmanager
def located(where: str) -> Iterator[None]:
    try:
        yield
    except BadCell as error:
        raise TrackerError(f"{where}: {error}") from None


def text(value: object, column: str) -> str:
    """Trimmed text; empty for a missing value. `None` and `NA`, written out, are text."""
    if type(value) is str:
        if len(value) > MAX_TEXT_CHARACTERS:
            raise BadCell(
                f"{column} has {len(value):,} characters; the limit is {MAX_TEXT_CHARACTERS:,}."
            )
        return normalize("NFC", value).strip()
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if type(value) is float:
        return repr(value).removesuffix(".0")
    if type(value) in (int, Decimal):
        return str(value)
    raise BadCell(f"{column} must be text, not {value!r:.60}.")


def required_text(value: object, column: str) -> str:
    if found := text(value, column):
        return found
    raise BadCell(f"{column} is empty.")


def identifier(value: object, column: str) -> str:
    if type(value) is float and not (math.isnan(value) or (value % 1 == 0 and abs(value) < 2**53)):
        raise BadCell(
            f"{column} is the number {value!r}, which may have lost digits. Store ids as text."
        )
    found = required_text(value, column)
    if len(found) > MAX_ID_CHARACTERS:
        raise BadCell(f"{column} has {len(found):,} characters; the limit is {MAX_ID_CHARACTERS}.")
    return found


def without_point_zero(written: str) -> str:
    """`12` for the `12.0` that a float column leaves in a CSV file."""
    return written[:-2] if _WHOLE_FLOAT.fullmatch(written) else written


def is_missing(value: object) -> bool:
    """For columns where `NA` or `None` cannot be meant as text."""
    if isinstance(value, str):
        return value.strip().casefold() in _NO_VALUE
    return value is None or value == [] or (isinstance(value, float) and math.isnan(value))


def items(value: object, column: str) -> list[object]:
    """A list, a list written out as text, values joined by `|`, or a single value."""
    if isinstance(value, list):
        return value
    if not isinstance(value, str):
        return [value]
    written = value.strip()
    if not (written.startswith("[") and written.endswith("]")):
        return list(written.split("|"))
    with suppress(ValueError, RecursionError):
        return list(json.loads(written, parse_int=str, parse_float=str))
    # pandas writes ['a', 'b'] for a list and ['a' 'b'] for an array, which Python would join.
    unquoted = _QUOTED.sub("", written[1:-1])
    if not unquoted.replace(",", "").strip():
        with suppress(ValueError, SyntaxError):
            return [ast.literal_eval(item) for item in _QUOTED.findall(written)]
    if re.fullmatch(r"[\d\s]+", written[1:-1]):
        return list(written[1:-1].split())
    raise BadCell(
        f"{column} {written!r:.80} is not a list that can be read. "
        'Write ["one", "two"], with straight double quotes.'
    )


def texts(value: object, column: str) -> tuple[str, ...]:
    """The distinct values of a list, at least one."""
    found = dict.fromkeys(filter(None, (text(item, column) for item in items(value, column))))
    if not found:
        raise BadCell(f"{column} is empty.")
    return tuple(found)


def identifiers(value: object, column: str) -> list[str]:
    return [identifier(item, column) for item in items(value, column) if text(item, column)]


def number(value: object, column: str) -> float:
    written = required_text(value, column).replace("\u2212", "-")
    if re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", written):
        raise BadCell(
            f"{column} {written!r} is ambiguous: "
            f"write {written.replace(',', '')} or {written.replace(',', '.')}."
        )
    with suppress(ValueError):
        if math.isfinite(found := float(written.replace(",", "."))):
            return found
    raise BadCell(
        f"{column} {written!r:.60} is not a number. Write it like 1234.5, with no thousands marks."
    )


def number_range(value: object, column: str) -> tuple[float, float] | None:
    if is_missing(value):
        return None
    ends = value
    if isinstance(value, str):
        inside = value.strip().strip("[]()").strip()
        splits = (re.split(separator, inside) for separator in _RANGE_SEPARATORS)
        ends = next((split for split in splits if len(split) > 1), None)
    if not isinstance(ends, list) or len(ends) != 2:
        raise BadCell(f"{column} {value!r:.60} is not two numbers. Write [low, high].")
    return number(ends[0], f"{column}'s low end"), number(ends[1], f"{column}'s high end")
