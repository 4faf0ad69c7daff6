"""Tables and figures as LaTeX that compiles under any engine, whatever text they hold."""

import re
import unicodedata

import pandas as pd

from engine.research.blocks import Chart, Table, is_heading

PREAMBLE = r"""\documentclass{article}
\usepackage[margin=2cm]{geometry}
\usepackage{array,booktabs,graphicx,longtable}
"""
_SIGNS = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*"},  # a line's end would take them as its own
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", '"': "''", "`": "{`}", "\N{NO-BREAK SPACE}": "~"},
    **{"–": "--", "—": "---", "“": "``", "”": "''", "‘": "`", "’": "'", "…": r"\dots{}", "·": r"$\cdot$"},
    **{"−": "$-$", "±": r"$\pm$", "×": r"$\times$", "≥": r"$\geq$", "≤": r"$\leq$", "°": r"$^\circ$", "²": "$^2$"},
    **{"µ": r"$\mu$", "μ": r"$\mu$", "α": r"$\alpha$", "β": r"$\beta$", "γ": r"$\gamma$", "Δ": r"$\Delta$"},
    **{"ß": r"\ss{}", "ø": r"\o{}", "Ø": r"\O{}", "æ": r"\ae{}", "Æ": r"\AE{}", "ł": r"\l{}", "Ł": r"\L{}"},
}
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc", strict=True)
)
_WIDEST_COLUMN = 38  # in characters
_WIDEST_TABLE = 105  # in characters, with its intervals beside their values
_MOST_LINES = 42  # that surely fit on a page
_FITTED = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}"


def _sign(sign: str) -> str:
    if sign in _SIGNS or " " <= sign <= "~":
        return _SIGNS.get(sign, sign)
    letter, *accents = list(unicodedata.normalize("NFD", sign))
    if letter.isascii() and letter.isalpha() and len(accents) == 1 and accents[0] in _ACCENTS:
        return f"\\{_ACCENTS[accents[0]]}{{{letter}}}"
    # XeLaTeX and LuaLaTeX take any character. pdfLaTeX would stop, so it gets the character's number.
    return rf"{{\ifdefined\Umathcode {sign}\else U+{ord(sign):04X}\fi}}" if sign.isprintable() else " "


def escaped(text: str) -> str:
    dashes = re.split("(?<=-)(?=-)", unicodedata.normalize("NFC", text))  # TeX would join them
    return "{}".join("".join(map(_sign, piece)) for piece in dashes)


def _caption(block: Table | Chart, label: str) -> str:
    title, stop = escaped(block.title), "" if block.title.endswith("?") else "."
    label = label.encode("ascii", "backslashreplace").decode().replace("\\", "").replace("/", ":")
    return rf"\caption[{title}]{{{title}{stop} {escaped(block.caption)}}}\label{{{label}}}"


def figure_tex(chart: Chart, name: str) -> str:
    lines = [
        r"% Needs \usepackage{graphicx}, and \graphicspath{{FOLDER/}} if the export is not beside the manuscript.",
        r"\begin{figure}[htbp]\centering",
        rf"{_FITTED}{{\includegraphics{{{name}.pdf}}}}",
        _caption(chart, f"fig:{name}"),
        r"\end{figure}",
    ]
    return "\n".join(lines) + "\n"


def _width(heading: str, *cells: str, stacked: bool) -> int:
    """A column's width in characters. Its heading may wrap, and if `stacked`, intervals go below their values."""
    pieces = [piece for cell in cells for piece in re.split(r"(?<=[\d%]) (?=\()", cell)] if stacked else cells
    return min(_WIDEST_COLUMN, max(2, len(heading) // 3 + 1, *map(len, [*heading.split(), *pieces])))


def _line(row: tuple[str, ...]) -> str:
    cells = [re.sub(r"\([^()]* to [^()a-z]*\)$", r"\\mbox{\g<0>}", escaped(cell)) for cell in row]
    if is_heading(row[1:]):
        cells[0] = rf"\textbf{{{cells[0]}}}"
    return " & ".join(cells) + r" \\"


def table_tex(table: Table, name: str) -> str:
    columns = [
        [str(head), *("" if pd.isna(cell) else str(cell) for cell in cells)] for head, cells in table.shown.items()
    ]
    stacked = sum(_width(*column, stacked=False) + 2 for column in columns) > _WIDEST_TABLE
    widths, rows = [_width(*column, stacked=stacked) for column in columns], list(zip(*columns, strict=True))
    head, *body = map(_line, rows)
    height = sum(max(-(-len(cell) // width) for cell, width in zip(row, widths, strict=True)) for row in rows)
    long, total = height > _MOST_LINES, sum(width + 2 for width in widths)
    sizes = [
        rf"\dimexpr {0.995 * (width + 2) / total:.3f}\linewidth-2\tabcolsep\relax"
        if long
        else f"{0.5 * width + 0.9:.1f}em"
        for width in widths
    ]
    form = "".join(rf">{{\raggedright\arraybackslash}}p{{{size}}}" for size in sizes)
    caption, top = _caption(table, f"tab:{name}"), rf"\toprule {head} \midrule"
    if long:
        size = r"\scriptsize" if total > 0.75 * _WIDEST_TABLE else r"\small"
        opening = [rf"{{{size}\setlength{{\tabcolsep}}{{3pt}}\setlength{{\LTcapwidth}}{{\linewidth}}"]
        opening += [rf"\begin{{longtable}}{{{form}}}", rf"{caption}\\", rf"{top}\endfirsthead", rf"{top}\endhead"]
        closing = [r"\bottomrule", r"\end{longtable}}"]
    else:
        opening = [r"\begin{table}[htbp]\centering\small", rf"{caption}\smallskip"]
        opening += [rf"{_FITTED}{{\begin{{tabular}}{{{form}}}", top]
        closing = [r"\bottomrule", r"\end{tabular}}", r"\end{table}"]
    return "\n".join([r"% Needs \usepackage{array,booktabs,graphicx,longtable}.", *opening, *body, *closing]) + "\n"
