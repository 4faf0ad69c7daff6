"""The model report: one HTML file that needs nothing else, in the order of the TRIPOD+AI checklist."""

import hashlib
import json
from base64 import b64encode
from html import escape
from pathlib import Path

from plotly.offline import get_plotlyjs

from engine.errors import SettingsError
from engine.progress import stage
from engine.reporting.checklist import chapters
from engine.reporting.html import block_html, page_html, resource
from engine.research.blocks import Block, Chart, Subject, Table, file_stem
from engine.spreadsheet import spreadsheet_csv
from engine.study.files import write_bytes
from engine.study.reader import Study

_GENERATOR = '<meta name="generator" content="HeartGraph report">\n'
"""The line by which a report is recognised."""


def _interactive(chart: Chart) -> str:
    figure = json.loads(chart.figure.to_json())
    figure["layout"].pop("template", None)  # report.js gives the look, in the reader's theme
    content = escape(json.dumps(figure, separators=(",", ":")), quote=False).replace("'", "&#39;")
    about = f'role="img" aria-label="{escape(chart.title)}" style="height:{chart.figure.layout.height:.0f}px"'
    return f"<div class=\"chart\" {about} data-figure='{content}'></div>"


def _with_download(block: Block, subject: Subject) -> str:
    if not isinstance(block, Table):
        return block_html(block, _interactive)
    name = escape(file_stem(block.title, subject))
    content = b64encode(spreadsheet_csv(block.download(subject))).decode()
    link = f'<a download="{name}.csv" href="data:text/csv;base64,{content}">Download CSV</a>'
    return block_html(block, _interactive, link)


def _report_html(study: Study) -> str:
    """The whole report, whose content security policy lets it run its two scripts and fetch nothing."""
    scripts = [get_plotlyjs(), resource("report.js")]
    hashes = " ".join(f"'sha256-{b64encode(hashlib.sha256(script.encode()).digest()).decode()}'" for script in scripts)
    policy = (
        f"default-src 'none'; script-src {hashes}; style-src 'unsafe-inline'; img-src data: blob:; form-action 'none'"
    )
    head = f'{_GENERATOR}<meta http-equiv="Content-Security-Policy" content="{policy}">'
    end = "".join(f"<script>{script}</script>" for script in scripts)
    return page_html(f"Model report: {study.name}", chapters(study), _with_download, head, end)


def _is_report(file: Path) -> bool:
    with file.open("rb") as content:
        return _GENERATOR.encode() in content.read(100)


def write_report(study: Study, out: Path, overwrite: bool = False) -> None:
    """Write the report. It may replace an earlier report, but no other file without `overwrite`."""
    if out.suffix.lower() not in (".html", ".htm") or (out.exists() and not out.is_file()):
        raise SettingsError(f"A report goes to an .html file, and {out} is not one. Change --out.")
    if out.exists() and out.stat().st_size and not overwrite and not _is_report(out):
        raise SettingsError(f"{out} exists and is not a report. Change --out, or replace it with --overwrite.")
    with stage("Writing the report"):
        write_bytes(out, _report_html(study).encode())
