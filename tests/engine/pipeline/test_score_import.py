"""Rows go out to another tool, and its scores come back into the comparisons."""

import shutil

import numpy as np
import openpyxl
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from typer.testing import CliRunner

from engine import api
from engine.analysis.compared_models import compared_models
from engine.cli import app
from engine.errors import HeartGraphError
from engine.pipeline.prepare import prepare
from engine.research import comparison_page as comparison
from engine.research.blocks import Text
from engine.research.comparison_page import UNKNOWN_TRAINING
from engine.research.section import View
from engine.study.reader import Study

WARD = "ward-round"


def copied(study, folder):
    return Study(shutil.copytree(study.folder, folder / "study"))


def tables(folder):
    return {file.stem: pd.read_parquet(file) for file in folder.iterdir()}


@pytest.fixture(scope="module")
def written(blend_study, tmp_path_factory):
    return api.rows(blend_study, tmp_path_factory.mktemp("out") / "rows")[WARD]


@pytest.fixture
def study(blend_study, tmp_path):
    return copied(blend_study, tmp_path)


@pytest.fixture
def lines(blend_study, written):
    """The test rows, with the lead's own risks."""
    rows = pd.read_parquet(written / "rows.parquet").query("split == 'test'").reset_index(drop=True)
    return rows.assign(risk=blend_study.scores(WARD).risk[rows["row"]])


def gaps(study, name, task=WARD):
    return compared_models(study, task).scores(f"{name} (outside)", minus=study.task(task).lead)


def test_each_row_is_given_just_what_the_models_saw_of_it(blend_study, written, simulated, tmp_path):
    found, prepared = tables(written), prepare(simulated, blend_study.settings, tmp_path / "events.parquet")
    rows, examples = found["rows"].set_index("row"), prepared.built.examples[WARD]
    for split in "train", "test":
        assert rows.index[rows["split"] == split].tolist() == prepared.cohorts[0].rows_in(split).tolist()
    assert rows["label"].tolist() == examples.labels.toarray()[rows.index, 0].tolist()

    seen = found["history"].merge(found["events"], on="snapshot")
    assert (seen["known_time"].to_numpy() <= rows["prediction_time"][seen["row"]].to_numpy()).all()
    row, step = np.nonzero(examples.sequences[rows.index] >= 0)
    graph, snapshots = examples.graph, examples.sequences[rows.index][row, step]
    codes = graph.concepts.table["code_id"].to_numpy()[graph.concept[graph.edges(snapshots)]]
    edges = np.column_stack([np.column_stack([rows.index[row], step]).repeat(graph.degrees(snapshots), 0), codes])
    np.testing.assert_array_equal(seen[["row", "step", "code_id"]].drop_duplicates(), edges)

    assert not any(path.stat().st_mode & 0o077 for path in [written.parent, *written.parent.rglob("*")])
    with pytest.raises(HeartGraphError, match="already in use"):
        api.rows(blend_study, written.parent)


def test_files_as_users_save_them_give_the_same_comparison(study, lines, tmp_path):
    by_time = lines[["subject_id", "prediction_time", "risk"]].sample(frac=1, random_state=0)
    stranger = by_time[:1].assign(subject_id=7)
    pd.concat([by_time, by_time[:3], stranger]).to_parquet(tmp_path / "0.parquet")
    european = lines[["hadm_id", "prediction_time", "risk"]].set_axis(["Stay ID", "Prediction time", "RISK"], axis=1)
    text = european.to_csv(sep=";", decimal=",", index=False, date_format="%d.%m.%Y")
    (tmp_path / "1.csv").write_text(f"Scores of June\n\n{text}\n;;\n")
    lines.assign(risk=lines["risk"].map("{:.15%}".format)).to_csv(tmp_path / "2.csv")
    book = openpyxl.Workbook()
    for line in [("Row", "Probability"), *lines[["row", "risk"]].itertuples(index=False)]:
        book.active.append(line)
    book.save(tmp_path / "3.xlsx")

    for given in *sorted(tmp_path.glob("?.*")), lines.set_index("row"):
        added = api.add_scores(study, given, "Copy", overwrite=True)
        assert (added.kind, added.rows, added.unknown_lines) == ("risk", len(lines), str(given).endswith("parquet"))
        ends = [(gap.low, gap.high) for gap in gaps(study, "Copy").values()]
        np.testing.assert_allclose(ends, 0, atol=1e-9)


def test_scores_that_cannot_be_compared_fairly_are_refused_and_lose_nothing(study, lines):
    api.add_scores(study, lines, "Kept")
    (file,) = (study.folder / "scores").iterdir()
    before = file.read_bytes()
    refused = {
        "no score for 2 of the": lines.assign(risk=lines["risk"].mask(lines.index == 0))[:-1],
        "different scores for the same row, in 1 test row": pd.concat([lines, lines[:1].assign(risk=0.5)]),
        "and score them all": lines[["subject_id", "prediction_time"]].assign(risk=np.nan),
        "same score": lines.assign(risk=0.2),
        "outside 0 to 1": lines.assign(risk=lines["risk"] * 100),
        "infinite": lines.assign(risk=lines["risk"].mask(lines.index == 0, np.inf)),
        "another patient's": lines.assign(row=lines.index),
        "cannot tell": lines[["hadm_id", "risk"]],
        "whose scores": lines[["risk"]],
        "no one column of scores": lines.drop(columns="risk").assign(a=1, b=2),
        f"no score for {len(lines)} of": lines.drop(columns="row").assign(
            prediction_time=lines["prediction_time"] + pd.Timedelta(hours=9)
        ),
    }
    for message, given in refused.items():
        with pytest.raises(HeartGraphError, match=message):
            api.add_scores(study, given, "Kept", overwrite=True)
    with pytest.raises(HeartGraphError, match="--overwrite"):
        api.add_scores(study, lines, "KEPT")
    assert list(file.parent.iterdir()) == [file] and file.read_bytes() == before


def test_points_are_ranked_in_every_comparison_and_reach_nothing_else(study, lines, tmp_path):
    name, manifest = "../<b>=Vendor", (study.folder / "manifest.json").read_bytes()
    lines = lines[["row", "label"]].assign(score=(lines["risk"] * 30).round() - 4)
    lines.to_csv(tmp_path / "vendor.csv", index=False)
    assert name not in str(comparison.one_task(study, View(WARD)))  # an open study notices the addition
    said = CliRunner().invoke(app, ["add-scores", str(study.folder), str(tmp_path / "vendor.csv"), "--name", name])
    assert said.exit_code == 0 and f"{name} (outside)" in said.output and "cannot know" in said.output

    blocks = comparison.one_task(study, View(WARD))
    assert any(isinstance(block, Text) and UNKNOWN_TRAINING in block.text for block in blocks)
    scores = next(block for block in blocks if getattr(block, "title", "") == "Scores").frame
    own = scores[scores["model"] == f"{name} (outside)"].set_index("metric")["value"]
    assert own["auroc"] == pytest.approx(roc_auc_score(lines["label"], lines["score"]))
    assert own[["f1", "brier", "log_loss"]].isna().all()
    assert comparison.every_model(study).frame["value"].iloc[-1] == own["auroc"]

    shared = api.share(study, tmp_path / "shared")
    assert not any(b"Vendor" in file.read_bytes() for file in shared.folder.rglob("*.*"))
    assert (study.folder / "manifest.json").read_bytes() == manifest
    with pytest.raises(HeartGraphError, match="no patients"):
        api.add_scores(shared, lines, name)

    (file,) = (study.folder / "scores").iterdir()
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.unlink()
    file.write_bytes(content)
    assert "damaged" in compared_models(study, WARD).faults[0]
    assert api.remove_scores(study, name) == [WARD] and "Vendor" not in str(comparison.one_task(study, View(WARD)))


def test_folds_repeats_and_tasks_of_many_codes_go_out_and_come_back(simulated, tmp_path):
    subtypes, diagnoses = tasks = ["heart-failure-subtypes", "next-diagnoses"]
    options = {"task": tasks, "model": "repeat", "members": 1, "text_model": "none", "jobs": 1, "folds": 2}
    study = api.train(simulated, tmp_path / "study", repeats=2, **options)
    found = {task: tables(folder) for task, folder in api.rows(study, tmp_path / "rows").items()}
    folds = found[subtypes]["folds"].merge(found[subtypes]["rows"], on="row")
    assert (folds.groupby(["repeat", "fold", "subject_id"])["split"].nunique() == 1).all()
    tested = folds[folds["split"] == "test"]
    assert tested.groupby("repeat")["row"].agg(sorted).tolist() == [study.tested_rows(subtypes).tolist()] * 2
    stays = study.rows(subtypes)["stay"][tested["row"]]
    assert (study.test_folds[stays, tested["repeat"] - 1] + 1 == tested["fold"]).all()

    own = pd.concat(
        rows[["row", "repeat"]].assign(
            code=code, risk=study.tested_scores(subtypes, None, output, repeat - 1).risk[rows["row"]]
        )
        for repeat, rows in tested.groupby("repeat")
        for output, code in enumerate(study.task(subtypes).outputs)
    )
    api.add_scores(study, own, "Copy", task=subtypes)
    np.testing.assert_allclose([(gap.low, gap.high) for gap in gaps(study, "Copy", subtypes).values()], 0, atol=1e-9)
    with pytest.raises(HeartGraphError, match="add the column repeat"):
        api.add_scores(study, own.drop(columns="repeat"), "Mixed", task=subtypes)

    truth = found[diagnoses]["labels"]
    one_each = truth.drop_duplicates("row")
    api.add_scores(study, one_each.assign(score=one_each["row"]), "Oracle", task=diagnoses)
    recall = compared_models(study, diagnoses).scores("Oracle (outside)")["recall_10"]
    assert recall.value == pytest.approx((1 / truth.groupby("row").size()).mean())

    again = api.train(simulated, study.folder, overwrite=True, **options | {"task": diagnoses})
    every = compared_models(again, diagnoses)
    assert not every.outside and "made again" in every.faults[0]
