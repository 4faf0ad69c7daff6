"""Tables and cards as HTML, for the pages and the report alike. Colours are see-through, to suit either theme."""

from html import escape
from typing import Any

import pandas as pd

from engine.research.blocks import Cards, Table

_LONG = 60
_MOST_ROWS = 40
"""A longer table scrolls."""
STYLE = """
.hg-cards { display: grid; grid-template-columns: repeat(auto-fit, minmax(9.5rem, 1fr)); gap: .75rem; }
.hg-card { border: 1px solid #7f859050; border-radius: .5rem; padding: .7rem .8rem; overflow-wrap: anywhere;
  display: grid; grid-row: span 3; grid-template-rows: subgrid; gap: 0; }
.hg-card b { font-size: 1.7rem; font-weight: 500; line-height: 1.3; }
.hg-card span { font-size: .8rem; opacity: .8; }
.hg-table { overflow-x: auto; }
@media screen {
  .hg-long { max-height: 26rem; }
  .hg-long thead th { position: sticky; top: 0; background: #7f859018; backdrop-filter: blur(24px); }
}
.hg-table table { border-collapse: collapse; width: 100%; font-size: .875rem; font-variant-numeric: tabular-nums; }
.hg-table th, .hg-table td { border-bottom: 1px solid #7f859038; padding: .4rem .9rem .4rem 0; text-align: left;
  vertical-align: top; }
.hg-table thead th { border-bottom-color: #7f8590; font-weight: 600; vertical-align: bottom; }
.hg-table tbody th { font-weight: 400; min-width: 7rem; }
.hg-table .hg-prose { display: block; min-width: 13rem; }
.hg-table .hg-number { white-space: nowrap; }
.hg-table small { display: inline-block; font-size: .9em; opacity: .75; }
"""


def _cell(value: Any) -> str:
    text = "" if pd.isna(value) else str(value)
    if len(text) > _LONG:
        return f'<span class="hg-prose">{escape(text)}</span>'
    figure, bracket, rest = text.partition(" (")
    if not (bracket and figure.lstrip("+−")[:1].isdigit()):
        return escape(text)
    return f'<span class="hg-number">{escape(figure)}</span> <small class="hg-number">({escape(rest)}</small>'


def table_html(table: Table) -> str:
    head = "".join(f'<th scope="col">{escape(str(name))}</th>' for name in table.shown.columns)
    rows = (
        f'<tr><th scope="row">{_cell(name)}</th>{"".join(f"<td>{_cell(cell)}</td>" for cell in cells)}</tr>'
        for name, *cells in table.shown.itertuples(index=False)
    )
    return (
        f'<div class="hg-table{" hg-long" * (len(table.shown) > _MOST_ROWS)}" tabindex="0" role="region" '
        f'aria-label="{escape(table.title)}">'
        f"<table><thead><tr>{head}</tr></thead><tbody>{''.join(rows)}</tbody></table></div>"
    )


def cards_html(block: Cards) -> str:
    cards = (
        f'<div class="hg-card"><span>{escape(card.label)}</span><b>{escape(card.value)}</b>'
        f"<span>{escape(card.detail)}</span></div>"
        for card in block.cards
    )
    return f'<div class="hg-cards">{"".join(cards)}</div>'
