"""Every figure as SVG and PDF, and every table as CSV and LaTeX, with indexes to read, to parse and to typeset."""

from collections.abc import Iterable, Sequence
from html import escape
from itertools import chain
from pathlib import Path
from urllib.parse import quote

import joblib
import pandas as pd

from engine.figures.printing import Form, PrintableFigure
from engine.progress import with_progress
from engine.reporting.export_folder import check_room, put
from engine.reporting.html import Chapter, block_html, image_html, page_html
from engine.reporting.latex import PREAMBLE, escaped, figure_tex, table_tex
from engine.reporting.tables_and_figures import NamedBlock, TablesAndFigures, listing
from engine.research.blocks import Blank, Block, Chart, Subject, Table, Text
from engine.research.estimates import masking_note
from engine.spreadsheet import spreadsheet_csv

_FOLDERS_A_JOB = 4
"""The figures of fewer folders than this would not repay starting a process."""


def _index_html(title: str, note: str, folders: list[tuple[str, list[NamedBlock]]]) -> str:
    names = {id(block): name for _, blocks in folders for name, block, _ in blocks}

    def with_links(block: Block, _: Subject) -> str:
        name = names.get(id(block), "")
        forms = ["csv", "tex"] if isinstance(block, Table) else ["svg", "pdf", "tex"]
        links = " ".join(f'<a href="{quote(name)}.{form}">{form.upper()}</a>' for form in forms)
        beside = f"<span><code>{escape(name)}</code> {links}</span>"
        return block_html(block, lambda chart: image_html(chart, f"{quote(name)}.svg"), beside)

    chapters = [Chapter(heading, [named.block for named in blocks]) for heading, blocks in folders]
    return page_html(title, [Chapter("Small counts", [Text(note)]), *chapters], with_links)


def _index_tex(title: str, note: str, folders: list[tuple[str, list[NamedBlock]]]) -> str:
    document = [PREAMBLE, r"\begin{document}", rf"\section*{{{escaped(title)}}}", escaped(note)]
    for heading, blocks in folders:
        if inputs := [rf"\input{{{name}.tex}}" for name, block, _ in blocks if not isinstance(block, Blank)]:
            document += [rf"\section*{{{escaped(heading)}}}", *inputs, r"\clearpage"]
    return "\n".join([*document, "\\end{document}\n"])


class _Drawings:
    """Figures' files by name. Other processes draw them while this one goes on, and a copy is not drawn again."""

    def __init__(self, jobs: int) -> None:
        self._jobs, self._digests, self._results = jobs, dict[str, str](), list[Iterable[dict[Form, bytes]]]()

    def start(self, blocks: list[NamedBlock]) -> None:
        calls = []
        for name, chart, _ in blocks:
            if isinstance(chart, Chart):
                figure = PrintableFigure.of(chart.figure, chart.half)
                if (digest := joblib.hash((figure, chart.title))) not in self._digests.values():
                    calls.append(joblib.delayed(figure.files)(title=chart.title))
                self._digests[name] = digest
        if calls:
            self._results.append(joblib.Parallel(self._jobs, return_as="generator", pre_dispatch="all")(calls))

    def files(self) -> dict[str, bytes]:
        distinct = dict.fromkeys(self._digests.values())
        drawn = dict(zip(distinct, with_progress(chain(*self._results), "Drawing", len(distinct)), strict=True))
        return {f"{name}.{form}": file for name, key in self._digests.items() for form, file in drawn[key].items()}


def export(study: TablesAndFigures, out: Path, only: Sequence[str], jobs: int | None, overwrite: bool) -> pd.DataFrame:
    """Write all that lies under the names in `only`, or else everything, and return its `listing`."""
    check_room(out, study.study_folder, ["index.html", "index.csv", "index.tex"], overwrite)
    wanted = {named.name for name in only for named in study.under(name)}
    needed = [folder for folder in study.folders if not only or any(folder in study.folders_of(name) for name in only)]
    folders, drawings = [], _Drawings(jobs or max(1, min(joblib.cpu_count(), len(needed) // _FOLDERS_A_JOB)))
    for folder in with_progress(needed, "Computing", len(needed)):
        if blocks := [named for named in folder.contents if not only or named.name in wanted]:
            folders.append((folder.title, blocks))
            drawings.start(blocks)
    everything = [named for _, blocks in folders for named in blocks]
    title, note, index = f"Tables and figures of {study.name}", masking_note(study.masked), listing(everything)
    contents = {
        "index.html": _index_html(title, note, folders).encode(),
        "index.csv": spreadsheet_csv(index),
        "index.tex": _index_tex(title, note, folders).encode(),
    }
    for name, block, subject in everything:
        if isinstance(block, Table):
            contents[f"{name}.csv"] = spreadsheet_csv(block.download(subject))
            contents[f"{name}.tex"] = table_tex(block, name).encode()
        elif isinstance(block, Chart):
            contents[f"{name}.tex"] = figure_tex(block, name).encode()
    put(out, study.study_folder, contents | drawings.files(), overwrite)
    return index
