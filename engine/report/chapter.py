"""The report's outline."""

from dataclasses import dataclass, field

from engine.research.blocks import Blank, Block, Subject


@dataclass(frozen=True)
class Chapter:
    title: str
    blocks: list[Block] = field(default_factory=list)
    parts: list["Chapter"] = field(default_factory=list)
    item: int | None = None
    """Its number in the TRIPOD+AI checklist."""
    folded: bool = False
    subject: Subject = field(default_factory=dict)
    """What it and its parts are about, for their downloads."""


def for_authors(what: str) -> Blank:
    """The place of something that no study can supply."""
    return Blank("To be completed by the authors", what)
