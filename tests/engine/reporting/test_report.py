import io
import re
import shutil
from base64 import b64decode

import pandas as pd
import pytest
from typer.testing import CliRunner

from engine import api
from engine.cli import app
from engine.errors import SettingsError


@pytest.fixture(scope="module")
def report(tmp_path_factory, mimic4_study):
    out = tmp_path_factory.mktemp("report") / "report.html"
    result = CliRunner().invoke(app, ["report", str(mimic4_study.folder), "--out", str(out)])
    assert result.exit_code == 0, result.output
    return out


def body(file):
    return file.read_text("utf-8").partition("<main>")[2].partition("</main>")[0]


def downloads(file):
    links = re.findall(r'download="([^"]+)" href="data:text/csv;base64,([^"]+)"', body(file))
    assert len(dict(links)) == len(links) == body(file).count("<table>")
    return {name: b64decode(content).decode() for name, content in links}


def test_the_27_items_come_in_order(report):
    assert re.findall(r'<span class="item">(\d+)</span>', body(report)) == [str(item) for item in range(1, 28)]


def test_what_cannot_be_computed_is_visibly_blank(report):
    assert re.search(r'Ethical approval</h3>\s*<div class="blank">', body(report))
    assert re.search(r'class="blank"><b>Discrimination</b><p class="note">Not estimable', body(report))
    assert "xternal" not in body(report)


def test_no_patient_or_stay_is_named_on_the_page_or_in_a_download(report, mimic4_study):
    text = re.sub(r'base64,[^"]+', "", body(report)) + " ".join(downloads(report).values())
    assert not set(re.findall(r"\d+", text)) & {*mimic4_study.stays["subject_id"], *mimic4_study.stays["hadm_id"]}
    assert "After training" not in text


def test_every_published_page_of_the_outline_is_in_it(report):
    headings = " ".join(re.findall(r"<h5[^>]*>([^<]+)", body(report)))
    assert all(
        page in headings for page in ["Performance", "Calibration", "Monitoring", "Uncertainty", "Model comparison"]
    )


def test_a_download_holds_the_tables_numbers(report):
    flow = pd.read_csv(io.StringIO(downloads(report)["heartgraph-cohort-flow-30-day-readmission.csv"]))
    assert flow["Rows"].iloc[[0, -1]].tolist() == [275, 85]
    assert not flow["Rows removed"].between(1, 10).any()


def test_a_scored_study_replaces_an_earlier_report_with_an_external_validation(report, scored_study, tmp_path):
    out = shutil.copy(report, tmp_path / "earlier.html")
    api.report(scored_study, out)
    assert "External validation" in body(out)
    assert "nternal validation" not in body(out)


def test_another_file_is_replaced_only_when_asked_and_the_papers_protocol_is_marked(mimic4_study, tmp_path):
    study, out = api.open_study(mimic4_study.folder), tmp_path / "notes.html"
    study.settings = study.settings.model_copy(update={"protocol": "paper"})
    out.write_text("<!doctype html> My notes")
    with pytest.raises(SettingsError, match="--overwrite"):
        api.report(study, out)
    assert out.read_text() == "<!doctype html> My notes"
    api.report(study, out, overwrite=True)
    assert '<p class="caution">Retrospective' in body(out)


@pytest.mark.parametrize("name", ["manifest.json", "folder.html"])
def test_a_report_goes_only_to_an_html_file(past_study, tmp_path, name):
    (tmp_path / "folder.html").mkdir()
    with pytest.raises(SettingsError, match=r"\.html file"):
        api.report(past_study, tmp_path / name, overwrite=True)
