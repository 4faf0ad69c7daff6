"""Draw the blocks that `engine.research` makes."""

import streamlit as st

from dashboard.components.charts import show_chart
from dashboard.components.tables import offer_csv
from dashboard.components.text import plain
from engine.research.blocks import Blank, Block, Cards, Chart, Subject, Table, Text, lines
from engine.research.markup import STYLE, cards_html, table_html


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


def _titled(block: Table | Chart | Blank, subject: Subject) -> None:
    with st.container(border=True, height="stretch", gap="xsmall"):
        with st.container(horizontal=True, horizontal_alignment="distribute", vertical_alignment="center"):
            st.markdown(f"**{plain(block.title)}**")
            if isinstance(block, Table):
                offer_csv(block.download(subject), block.file_stem(subject))
        if isinstance(block, Chart):
            show_chart(block.figure, plain(block.title), key=f"chart {block.title}")
        elif isinstance(block, Table):
            st.html(table_html(block))
        if small_print := block.reason if isinstance(block, Blank) else block.caption:
            st.caption(plain(small_print))


def show_blocks(blocks: list[Block], subject: Subject) -> None:
    """The tables and charts on one page need distinct titles. `subject` names and heads the downloads."""
    st.html(f"<style>{STYLE}</style>")
    for line in lines(blocks):
        for place, block in zip(st.columns(2) if len(line) > 1 else [st.container()], line, strict=True):
            with place:
                if isinstance(block, Text):
                    _text(block)
                elif isinstance(block, Cards):
                    st.html(cards_html(block))
                else:
                    _titled(block, subject)
