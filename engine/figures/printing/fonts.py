"""A short copy of each font for PDFs. Embedding starts by parsing the whole font, which takes longer than drawing."""

import io
from functools import cache
from pathlib import Path

import matplotlib
from fontTools import subset
from matplotlib.figure import Figure
from matplotlib.font_manager import findfont
from matplotlib.text import Text

from engine.hashing import digest, sha256
from engine.study.files import write_bytes

_CHARACTERS = "".join(map(chr, [*range(0x20, 0x7F), *range(0xA0, 0x100)])) + "−–—‘’“”…≤≥\n"


@cache
def _shortened(font: str) -> Path:
    """Return a file with only `_CHARACTERS` of a font. It is kept with matplotlib's own cache."""
    file = Path(matplotlib.get_cachedir(), f"heartgraph-{digest([sha256(Path(font)), _CHARACTERS])}.ttf")
    if not file.exists():
        options = subset.Options(layout_features=["kern"], glyph_names=True, notdef_outline=True)
        options.drop_tables += ["FFTM", "MATH"]
        subsetter, content = subset.Subsetter(options), io.BytesIO()
        subsetter.populate(text=_CHARACTERS)
        with subset.load_font(font, options) as face:
            subsetter.subset(face)
            face.save(content)
        write_bytes(file, content.getvalue())
    return file


def use_short_fonts(figure: Figure) -> None:
    """Set a laid-out figure's text in the short fonts, if they have all of its characters."""
    texts = figure.findobj(Text)
    if set("".join(text.get_text() for text in texts)) <= set(_CHARACTERS):
        for text in texts:
            font = text.get_fontproperties().copy()  # the original is a key of matplotlib's caches
            font.set_file(_shortened(str(findfont(text.get_fontproperties()))))
            text.set_fontproperties(font)
