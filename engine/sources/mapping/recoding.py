"""SQL that looks a cell up among a mapping's codes, or puts two cells together."""

import re
from collections.abc import Iterable

from engine.sources.values import literal


def _forms(code: str) -> list[str]:
    """A whole number may have been saved with decimals."""
    whole = re.fullmatch(r"(-?\d+)([.,]0+)?", code)
    return [whole[1] + end for end in ("", ".0", ",0", ".00", ",00")] if whole else [code.lower()]


def _listed(texts: Iterable[str]) -> str:
    return f"[{', '.join(map(literal, texts))}]::VARCHAR[]"


def _position(cell: str, forms: Iterable[str]) -> str:
    spaced = f"contains({cell}, ' ') OR strlen({cell}) > length({cell}) OR contains({cell}, '\t')"
    tidied = f"CASE WHEN {spaced} THEN tidy({cell}) ELSE {cell} END"
    return f"list_position({_listed(forms)}, lower(coalesce({tidied}, '')))"


def among(cell: str, codes: Iterable[str]) -> str:
    return f"({_position(cell, [form for code in codes for form in _forms(code)])} NOT NULL)"


def recoded(cell: str, values: dict[str, str], others: str | None) -> str:
    """An empty meaning is a missing value."""
    if not values and others is None:
        return cell
    meanings = {form: meaning for code, meaning in values.items() for form in _forms(code)}
    rest = cell if others is None else f"CASE WHEN NOT is_blank({cell}) THEN {literal(others)} END"
    looked_up = f"nullif(coalesce(({_listed(meanings.values())})[{_position(cell, meanings)}], {rest}), '')"
    if others is not None or any(form[:1].isdigit() for form in meanings):
        return looked_up
    return f"CASE WHEN {cell} >= '0' AND {cell} < ':' THEN {cell} ELSE {looked_up} END"  # spares numbers and times


def with_clock(day: str, clock: str) -> str:
    """A spreadsheet gives a date the time 00:00, and a time the date 1899-12-30. A number such as 930 is 09:30."""
    day = rf"regexp_replace(trim({day}), '(?i)[ T]+(0?0:00(:00(\.0+)?)?|12:00(:00)? ?AM)$', '')"
    digits = rf"try_cast(regexp_extract({clock}, '^\s*(\d{{1,4}})(\.0)?\s*$', 1) AS INT)"
    clock = rf"""
        CASE WHEN {digits} NOT NULL THEN printf('%02d:%02d', {digits} // 100, {digits} % 100)
             WHEN NOT is_blank({clock}) THEN regexp_replace(trim({clock}), '^\d+[-/.]\d+[-/.]\d+[ T]', '') END"""
    return f"CASE WHEN NOT is_blank({day}) THEN concat_ws(' ', {day}, {clock}) END"
