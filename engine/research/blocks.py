"""What a section is made of. Every string is plain text, which whoever draws a block must escape."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import pandas as pd
from plotly.graph_objects import Figure

Subject = Mapping[str, str]
"""What some blocks are about, such as {"task": "30-day readmission", "model": "SeqGNN"}."""

_NAME_PART = 40


@dataclass(frozen=True)
class Text:
    text: str
    tone: Literal["plain", "heading", "finding", "caution", "note"] = "plain"
    """A finding is a section's conclusion. A note is small print."""


@dataclass(frozen=True)
class Card:
    label: str
    value: str
    detail: str = ""


@dataclass(frozen=True)
class Cards:
    cards: list[Card]


@dataclass(frozen=True)
class Table:
    title: str
    """Its own on a page, since it also names the download."""
    shown: pd.DataFrame
    """Cells as they are to be read. The index is ignored."""
    caption: str = ""
    data: pd.DataFrame | None = None
    """The unrounded numbers behind `shown`, for the download."""

    def download(self, subject: Subject) -> pd.DataFrame:
        """The table for a file, led by a column for each part of its subject."""
        table = (self.shown if self.data is None else self.data).reset_index(drop=True)
        return pd.concat([pd.DataFrame(dict(subject), index=table.index), table], axis=1)

    def file_stem(self, subject: Subject) -> str:
        parts = (
            re.sub(r"[\W_]+", "-", part.lower())[:_NAME_PART].strip("-") for part in (self.title, *subject.values())
        )
        return "-".join(["heartgraph", *filter(None, parts)])


@dataclass(frozen=True)
class Chart:
    title: str
    figure: Figure
    caption: str = ""
    half: bool = False
    """Whether it may share a line with a neighbouring half."""


@dataclass(frozen=True)
class Blank:
    """The place of something that cannot be computed."""

    title: str
    reason: str
    half: bool = False


Block = Text | Cards | Table | Chart | Blank


def lines(blocks: list[Block]) -> list[list[Block]]:
    """The blocks a line at a time, with neighbouring halves in pairs."""
    laid: list[list[Block]] = []
    room = False
    for block in blocks:
        half = isinstance(block, Chart | Blank) and block.half
        if half and room:
            laid[-1].append(block)
        else:
            laid.append([block])
        room = half and not room
    return laid
