"""Draw the blocks that `engine.research` makes."""

from collections.abc import Callable
from typing import TypeVar

import streamlit as st

from dashboard.components.charts import offer_chart, show_chart
from dashboard.components.downloads import offer_file
from dashboard.components.text import plain
from engine.analysis.publication import WITHHELD
from engine.reporting.html import STYLE, cards_html, table_html
from engine.research.blocks import Blank, Block, Cards, Chart, Subject, Table, Text, file_stem, lines
from engine.research.estimates import masking_note
from engine.spreadsheet import spreadsheet_csv

Masked = Callable[[], list[Block]]
Saved = TypeVar("Saved", Table, Chart)


def _text(block: Text) -> None:
    text = plain(block.text)
    match block.tone:
        case "heading":
            st.subheader(text, anchor=False)
        case "finding":
            st.info(text, icon=":material/lightbulb:")
        case "caution":
            st.warning(text, icon=":material/warning:")
        case "note":
            st.caption(text)
        case "plain":
            st.markdown(text)


def _to_save(block: Saved, masked: Masked | None) -> Saved | None:
    if not masked:
        return block
    public = next(
        (candidate for candidate in masked() if isinstance(candidate, type(block)) and candidate.title == block.title),
        None,
    )
    st.toast(f"Saved for publication. {masking_note(True)}" if public else f"Not saved. {WITHHELD}")
    return public


def _offer(block: Table | Chart, subject: Subject, masked: Masked | None) -> None:
    name = file_stem(block.title, subject)
    if isinstance(block, Table):

        def csv() -> bytes | None:
            return spreadsheet_csv(table.download(subject)) if (table := _to_save(block, masked)) else None

        offer_file("Download CSV", f"{name}.csv", "text/csv", csv, ":material/download:")
    elif not block.personal:
        offer_chart(lambda form: chart.drawn(form) if (chart := _to_save(block, masked)) else None, name)


def _titled(block: Table | Chart | Blank, subject: Subject, masked: Masked | None) -> None:
    with st.container(border=True, height="stretch", gap="xsmall"):
        with st.container(horizontal=True, horizontal_alignment="distribute", vertical_alignment="center"):
            st.markdown(f"**{plain(block.title)}**")
            if not isinstance(block, Blank):
                _offer(block, subject, masked)
        if isinstance(block, Chart):
            show_chart(block.figure, plain(block.title), key=f"chart {block.title}")
        elif isinstance(block, Table):
            st.html(table_html(block))
        if small_print := block.reason if isinstance(block, Blank) else block.caption:
            st.caption(plain(small_print))


def show_blocks(blocks: list[Block], subject: Subject, masked: Masked | None = None) -> None:
    """Draw blocks, whose tables and charts need distinct titles. `subject` names and heads the downloads. Blocks
    that count patients are saved as `masked` gives them."""
    st.html(f"<style>{STYLE}</style>")
    for line in lines(blocks):
        for place, block in zip(st.columns(2) if len(line) > 1 else [st.container()], line, strict=True):
            with place:
                if isinstance(block, Text):
                    _text(block)
                elif isinstance(block, Cards):
                    st.html(cards_html(block))
                else:
                    _titled(block, subject, masked)
