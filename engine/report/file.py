"""Write the report to the file the user names."""

from pathlib import Path

from engine.errors import SettingsError
from engine.progress import stage
from engine.report.checklist import chapters
from engine.report.page import OPENING, page
from engine.study.files import write_bytes
from engine.study.reader import Study


def _is_report(file: Path) -> bool:
    with file.open("rb") as content:
        return content.read(len(OPENING)) == OPENING.encode()


def write_report(study: Study, out: Path, overwrite: bool = False) -> None:
    """An earlier report may be replaced. No other file is, without `overwrite`."""
    if out.suffix.lower() not in (".html", ".htm") or (out.exists() and not out.is_file()):
        raise SettingsError(f"A report goes to an .html file, and {out} is not one. Change --out.")
    if out.exists() and out.stat().st_size and not overwrite and not _is_report(out):
        raise SettingsError(f"{out} exists and is not a report. Change --out, or replace it with --overwrite.")
    with stage("Writing the report"):
        write_bytes(out, page(f"Model report: {study.name}", chapters(study)).encode())
