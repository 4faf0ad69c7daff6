"""Blocks and chapters as HTML, for the dashboard, the report, an export's index and notebooks. All text is escaped."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from html import escape
from importlib.resources import files
from typing import Any

import pandas as pd

from engine.research.blocks import Blank, Block, Cards, Chart, Subject, Table, Text, is_heading, lines

_LONG_CELL = 60
_MOST_ROWS = 40
"""A table with more rows than this scrolls."""


def resource(name: str) -> str:
    return files("engine.reporting").joinpath(name).read_text("utf-8")


STYLE = resource("blocks.css")


@dataclass(frozen=True)
class Chapter:
    title: str
    blocks: list[Block] = field(default_factory=list)
    parts: list["Chapter"] = field(default_factory=list)
    item: int | None = None
    """The chapter's number in the TRIPOD+AI checklist."""
    folded: bool = False
    subject: Subject = field(default_factory=dict)
    """What the blocks are about, for their downloads."""


def _cell(value: Any) -> str:
    text = "" if pd.isna(value) else str(value)
    if len(text) > _LONG_CELL:
        return f'<span class="hg-prose">{escape(text)}</span>'
    figure, bracket, rest = text.partition(" (")
    if not (bracket and figure.lstrip("+−")[:1].isdigit()):
        return escape(text)
    return f'<span class="hg-number">{escape(figure)}</span> <small class="hg-number">({escape(rest)}</small>'


def table_html(table: Table) -> str:
    """The table's cells, without its title or caption."""
    shown = table.shown
    head = "".join(f'<th scope="col">{escape(str(name))}</th>' for name in shown.columns)
    rows = (
        f'<tr><th scope="rowgroup" colspan="{len(shown.columns)}">{_cell(name)}</th></tr>'
        if is_heading(cells)
        else f'<tr><th scope="row">{_cell(name)}</th>{"".join(f"<td>{_cell(cell)}</td>" for cell in cells)}</tr>'
        for name, *cells in shown.itertuples(index=False)
    )
    classes = "hg-table hg-long" if len(shown) > _MOST_ROWS else "hg-table"
    return (
        f'<div class="{classes}" tabindex="0" role="region" aria-label="{escape(table.title)}">'
        f"<table><thead><tr>{head}</tr></thead><tbody>{''.join(rows)}</tbody></table></div>"
    )


def cards_html(block: Cards) -> str:
    cards = (
        f'<div class="hg-card"><span>{escape(card.label)}</span><b>{escape(card.value)}</b>'
        f"<span>{escape(card.detail)}</span></div>"
        for card in block.cards
    )
    return f'<div class="hg-cards">{"".join(cards)}</div>'


def image_html(chart: Chart, source: str) -> str:
    return f'<img src="{source}" alt="{escape(chart.title)}" width="{460 if chart.half else 860}" loading="lazy">'


def block_html(block: Block, picture: Callable[[Chart], str], links: str = "") -> str:
    """A block, for an element of the class `hg-blocks`. `picture` draws a chart, and `links` go beside a title."""
    match block:
        case Text():
            return f'<p class="{block.tone}">{escape(block.text)}</p>'
        case Cards():
            return cards_html(block)
        case Blank():
            return f'<div class="blank"><b>{escape(block.title)}</b><p class="note">{escape(block.reason)}</p></div>'
    body = table_html(block) if isinstance(block, Table) else picture(block)
    caption = f'<p class="note">{escape(block.caption)}</p>' if block.caption else ""
    return f"<figure><figcaption><b>{escape(block.title)}</b>{links}</figcaption>{body}{caption}</figure>"


def _heading(chapter: Chapter) -> str:
    number = f'<span class="item">{chapter.item}</span> ' if chapter.item else ""
    return number + escape(chapter.title)


def _chapters(chapters: list[Chapter], draw: Callable[[Block, Subject], str], anchor: str, level: int) -> Iterator[str]:
    for number, chapter in enumerate(chapters, 1):
        heading = f'<h{level} id="{anchor}-{number}">{_heading(chapter)}</h{level}>'
        yield f"<details><summary>{heading}</summary>" if chapter.folded else f"<section>{heading}"
        for line in lines(chapter.blocks):
            drawn = "".join(draw(block, chapter.subject) for block in line)
            yield f'<div class="pair">{drawn}</div>' if len(line) > 1 else drawn
        yield from _chapters(chapter.parts, draw, f"{anchor}-{number}", level + 1)
        yield "</details>" if chapter.folded else "</section>"


def _contents(chapters: list[Chapter], anchor: str, depth: int) -> str:
    entries = [
        f'<li><a href="#{anchor}-{number}">{_heading(chapter)}</a>'
        f"{_contents(chapter.parts, f'{anchor}-{number}', depth - 1)}</li>"
        for number, chapter in enumerate(chapters, 1)
        if depth and not chapter.folded
    ]
    return f"<ul>{''.join(entries)}</ul>" if entries else ""


def page_html(
    title: str, chapters: list[Chapter], draw: Callable[[Block, Subject], str], head: str = "", end: str = ""
) -> str:
    """A whole page with a table of contents. `head` is its first element, and `end` its last."""
    page = [
        f'<!doctype html>\n<html lang="en">\n{head}<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f'<title>{escape(title)}</title><link rel="icon" href="data:,"><style>{STYLE}{resource("page.css")}</style>',
        f'<body class="hg-blocks"><nav aria-label="Contents">{_contents(chapters, "part", 3)}</nav>',
        f"<main><h1>{escape(title)}</h1>",
        *_chapters(chapters, draw, "part", 2),
        f"</main>{end}</html>\n",
    ]
    return "\n".join(page)
