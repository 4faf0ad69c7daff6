import io
import json
import re
import shutil
import subprocess
import sys
import zlib
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import plotly.graph_objects as go
import pytest
from fontTools.ttLib import TTFont
from typer.testing import CliRunner

from engine import api
from engine.cli import app
from engine.errors import SettingsError
from engine.figures.categories import stacked_bars
from engine.figures.lines import Line, axis, line_chart
from engine.figures.printing.properties import UndrawableError
from engine.reporting import export_folder
from engine.reporting.latex import escaped
from engine.research.blocks import Chart, Table
from engine.study.reader import Study
from tests.engine.reporting.checks import assert_publishable, small_counts
from tests.engine.research.studies import MARKUP

AWKWARD = f"=50% of $x_1$ & {MARKUP}"


def files(out):
    return {str(file.relative_to(out)): file.read_bytes() for file in out.rglob("*") if file.is_file()}


def test_every_kind_of_figure_can_be_drawn_and_every_table_is_masked(blend_study, past_study, rescored, hospitals):
    past = api.exhibits(past_study)
    folders = ["heart-failure-subtypes/performance", "heart-failure-subtypes/cohort", "next-diagnoses/performance"]
    blocks = [
        *api.exhibits(rescored).under("next-diagnoses/calibration"),
        *api.exhibits(blend_study).under(""),
        *api.exhibits(hospitals / "drifted-scored").under("readmission/monitoring"),
        *(named for name in [*folders, "readmission/search", "readmission/ablation"] for named in past.under(name)),
    ]
    kinds = {"ROC curve", "Correlations", "Observed against expected", "Parallel coordinates"}
    assert kinds <= assert_publishable(blocks)


@pytest.mark.parametrize(
    "figure",
    [
        go.Figure(go.Pie(values=[1, 2])),
        go.Figure(go.Scatter(x=[1], y=[2], marker_symbol="star")),
        go.Figure(go.Scatter(x=[1], y=[2], stackgroup="one")),
        go.Figure([go.Bar(x=[1], y=[2])] * 2),
        go.Figure(go.Scatter(x=[1], y=[2]), {"xaxis": {"side": "top"}}),
    ],
)
def test_what_cannot_be_drawn_is_refused_and_not_left_out(figure):
    with pytest.raises(UndrawableError):
        Chart("", figure).drawn("svg")


def test_a_saved_figure_is_vectors_with_its_points_in_place_and_its_words_as_text():
    lines = [Line(AWKWARD, [0, 0.25, 1], [0, 0.75, 1], "#146fba"), Line("_other", [0, 1], [0, 1], "#d87f00")]
    chart = Chart("A", line_chart(lines, axis("Across", ".0%"), axis("Up")))
    svg, pdf = chart.drawn("svg"), chart.drawn("pdf")
    nodes = list(ElementTree.fromstring(svg).iter())
    assert {AWKWARD, "_other", "Across", "Up", "100%"} <= {node.text for node in nodes}
    path = next(node.get("d") for node in nodes if "#146fba" in node.get("style", ""))
    start, middle, end = np.array(re.findall(r"[\d.]+", path), float).reshape(3, 2)
    assert (middle - start) / (end - start) == pytest.approx([0.25, 0.75], abs=1e-4)
    assert pdf.startswith(b"%PDF")
    assert not re.search(rb"/Subtype /Image|/Type3|<image", pdf + svg)
    assert (svg, pdf) == (chart.drawn("svg"), chart.drawn("pdf"))


@pytest.mark.parametrize("word", ["Créatinine ≥ 2 µmol", "Креатинин β"])
def test_a_pdf_embeds_every_letter_of_its_figure(word):
    pdf = Chart("A", stacked_bars([word], {"Weight": [1]}, axis("Across"))).drawn("pdf")
    streams = [zlib.decompress(stream) for stream in re.findall(rb"(?s)>>\nstream\n(.*?)\nendstream", pdf)]
    fonts = [TTFont(io.BytesIO(stream)) for stream in streams if stream.startswith(b"\0\1\0\0")]
    assert set(word) <= {chr(letter) for font in fonts for letter in font.getBestCmap()}


def test_a_small_study_shows_its_small_counts_only_when_asked(mimic4_study):
    masked, exact = (api.exhibits(mimic4_study, unmasked=unmasked) for unmasked in (False, True))
    blocks = [named.block for name in ("study", "readmission") for named in masked.under(name)]
    assert small_counts(exact["readmission/cohort/patients-and-events-by-split"])
    assert not sum(small_counts(block) for block in blocks if isinstance(block, Table))
    words = " ".join(getattr(block, "reason", None) or block.caption for block in blocks)
    assert not re.search(r"(?<!than )(?<![\d.,])([1-9]|10) (patient|event|prediction|stay)", words)
    for task in mimic4_study.tasks:
        steps = masked[f"{task}/cohort/cohort-flow"].frame[["Rows", "Patients"]].dropna().diff().abs()
        bars = np.concatenate([trace.x for trace in masked[f"{task}/cohort/from-records-to-cohort"].figure.data])
        assert not any(0 < count < 11 for count in [*steps.dropna().to_numpy().ravel(), *bars])
    with pytest.raises(KeyError, match="Not estimable"):
        masked["readmission/performance/roc-curve"]


def test_no_step_of_a_published_curve_is_one_patient(blend_study):
    rows = blend_study.rows("ward-round").iloc[blend_study.held_out("ward-round")]
    for unmasked in False, True:
        curve = api.exhibits(blend_study, unmasked=unmasked)["ward-round/performance/roc-curve"].figure.data[-1]
        steps = np.round(np.diff(curve.y) * rows["label"].sum())
        assert ((steps > 0) & (steps < 11)).any() == unmasked


def test_the_command_writes_each_form_and_an_index_and_keeps_users_text_as_text(blend_study, tmp_path):
    out, only = tmp_path / "new" / "paper", ["ward-round/comparison/scores", "ward-round/comparison/auroc-by-model"]
    command = ["export", str(blend_study.folder), "--out", str(out), "--only", only[0], "--only", only[1]]
    assert "1 figure and 1 table" in CliRunner().invoke(app, command).output
    index, first = pd.read_csv(out / "index.csv"), files(out)
    assert set(index["name"]) == set(only)
    assert index["caption"].str.contains("Synthetic data").all()
    linked = re.findall(r'<a href="([^#"]+)"', first["index.html"].decode())
    assert {*linked, "index.html", "index.csv", "index.tex", export_folder.RECORD} == set(first)
    assert len(linked) == 5
    assert "--overwrite" in str(CliRunner().invoke(app, command).exception)
    assert CliRunner().invoke(app, [*command, "--overwrite"]).exit_code == 0
    assert files(out) == first

    study = Study(blend_study.folder)
    entry = study.task("ward-round")
    study.manifest.tasks["ward-round"] = entry.model_copy(
        update={"task": entry.task.model_copy(update={"title": AWKWARD})}
    )
    api.export(study, out, only=only[0], overwrite=True)
    scores = pd.read_csv(out / f"{only[0]}.csv")
    assert set(scores["task"]) == {f"'{AWKWARD}"}
    assert scores["value"][0] == pytest.approx(entry.models[entry.lead].summary["auroc"].value)
    assert r"=50\% of \$x\_1\$ \& \textless{}img" in (out / f"{only[0]}.tex").read_text()
    assert "<img" not in (out / "index.html").read_text()


def test_shared_models_give_what_needs_no_patients_and_a_wrong_name_is_explained(blend_study, tmp_path):
    shared = api.share(blend_study, tmp_path / "shared")
    exhibits = api.exhibits(shared)
    assert {"study/every-model-on-every-task", "ward-round/cohort/baseline-characteristics"} <= set(exhibits)
    assert "Shared models and older studies hold no count" in exhibits["ward-round/cohort/cohort-flow"].caption
    with pytest.raises(SettingsError, match="no patients"):
        exhibits["ward-round/performance/roc-curve"]
    with pytest.raises(SettingsError, match="ward-round/cohort/cohort-flow"):
        api.export(shared, tmp_path / "paper", only="ward-round/cohort/flow")
    with pytest.raises(SettingsError, match="within a study"):
        api.export(shared, shared.folder / "paper")
    assert not (tmp_path / "paper").exists()


def test_a_folder_with_only_experiments_is_exported_and_they_show_themselves(past_study, tmp_path):
    shutil.copytree(past_study.folder / "experiments", tmp_path / "experiments")
    exhibits = api.exhibits(tmp_path)
    assert {folder.name.partition("/")[2].partition("-")[0] for folder in exhibits.folders} == {"search", "ablation"}
    ablation = next(folder for folder in exhibits.folders if "ablation" in folder.name).sections.args[0]
    assert "data:image/svg+xml" in ablation._repr_html_()


def test_an_export_replaces_only_what_an_export_wrote(tmp_path):
    out, study = tmp_path / "paper", tmp_path / "study"
    out.mkdir()
    for file in out / "main.tex", tmp_path / "outside":
        file.write_bytes(b"mine")
    export_folder.put(out, study, {"a/kept.csv": b"1", "a/edited.csv": b"1", "b/c/stale.csv": b"1"}, overwrite=False)
    (out / "a/edited.csv").write_bytes(b"mine")
    record = json.loads((out / export_folder.RECORD).read_text()) | {
        "../outside": export_folder.sha256(tmp_path / "outside")
    }
    (out / export_folder.RECORD).write_text(json.dumps(record))
    before = files(tmp_path)
    for name in "main.tex", "main.tex/within.csv":
        with pytest.raises(SettingsError, match=r"main\.tex is in the way"):
            export_folder.put(out, study, {"a/kept.csv": b"2", name: b"2"}, overwrite=True)
    with pytest.raises(TypeError):
        export_folder.put(out, study, {"a/kept.csv": b"2", "a/fails.csv": None}, overwrite=True)
    assert files(tmp_path) == before
    export_folder.put(out, study, {"a/kept.csv": b"2"}, overwrite=True)
    left = {name: content for name, content in files(out).items() if name != export_folder.RECORD}
    assert left == {"main.tex": b"mine", "a/edited.csv": b"mine", "a/kept.csv": b"2"}
    assert (tmp_path / "outside").exists()
    assert not (out / "b").exists()


def test_cards_and_main_results_are_exported_as_numbers(blend_study):
    exhibits, summary = api.exhibits(blend_study), blend_study.model("ward-round").summary
    auroc, prevalence = (
        [summary[name].value, summary[name].low, summary[name].high] for name in ("auroc", "prevalence")
    )
    cards = exhibits["ward-round/performance/discrimination-in-brief"].frame.set_index("measure")
    assert cards.loc["Prevalence", ["value", "low", "high"]].tolist() == np.round(prevalence, 3).tolist()
    main = exhibits["study/main-results"].frame.iloc[0]
    assert main[["Value", "Value low", "Value high"]].tolist() == pytest.approx(auroc, abs=1e-9)


def test_a_study_shows_itself_in_a_notebook_however_it_was_opened(past_study):
    code = f"from engine.study.reader import Study; print(Study({str(past_study.folder)!r})._repr_html_())"
    assert "Every model on every task" in subprocess.check_output(
        [sys.executable, "-c", code], encoding="utf-8", errors="ignore"
    )


def test_tex_gets_no_command_ligature_or_character_that_it_would_stop_at():
    assert escaped("\\input{x} --a [é]\n\n") == r"\textbackslash{}input\{x\} -{}-a {[}\'{e}{]}  "
    assert escaped("心") == r"{\ifdefined\Umathcode 心\else U+5FC3\fi}"


def test_a_manuscripts_short_set_comes_first_and_copies_the_pages_blocks(demo_study, tmp_path):
    exhibits = api.exhibits(demo_study)
    assert exhibits.folders[0].name == "manuscript/ward-round"
    index = api.export(demo_study, tmp_path, only="manuscript/ward-round", jobs=1)
    assert index["name"].str.removeprefix("manuscript/ward-round/").tolist() == [
        *("1-flow-diagram", "2-table-1-by-outcome", "2-table-1-by-split", "3-performance", "3-roc-curve"),
        *("4-calibration", "4-calibration-measures", "5-decision-curve"),
    ]
    copy, original = (
        exhibits[name] for name in ("manuscript/ward-round/3-performance", "ward-round/comparison/scores")
    )
    assert copy.frame.equals(original.frame) and copy.caption == original.caption
    flow, diagram = (
        exhibits["ward-round/cohort/cohort-flow"].frame,
        tmp_path / "manuscript/ward-round/1-flow-diagram.svg",
    )
    for line in flow.dropna(subset="Rows").iloc[[0, -1]].itertuples():
        assert f"{line.Rows:,} predictions, {line.Patients:,} patients" in diagram.read_text()
