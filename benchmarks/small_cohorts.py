"""Accuracy on cohorts of one hospital's size, and at a hospital that lacks some tests, for `benchmarks.results`."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.bench import Bench, shown, table
from benchmarks.population import MAPPING, TASK
from engine import api
from engine.evaluation.comparison import Comparison
from engine.evaluation.metrics import auroc
from engine.models.course import course_items
from engine.study.reader import Study

MODELS = ("blend", "seqgnn", "lightgbm", "logistic")
DRAWS, WITHHELD = 30, 3


def _pooled(study: Study, task: str, rows: np.ndarray) -> str:
    """Each model's AUROC on some of a cross-validated study's rows, and its paired differences."""
    chosen = study.rows(task).iloc[rows]
    risks = {model: study.tested_scores(task, model).take(rows).risk[:, None] for model in MODELS}
    labels, patients = chosen[["label"]].to_numpy() > 0, study.timeline.patient[chosen["stay"]]
    comparison, lines = Comparison.of_risks(labels, risks, patients), []
    for model in MODELS:
        gaps = (shown(comparison.scores(model, other)["auroc"], "+.3f") * (model != other) for other in MODELS[::2])
        lines.append([model, shown(comparison.scores(model)["auroc"]), *gaps])
    size = f"{len(rows):,} rows of {len(np.unique(patients)):,} patients, with {labels.sum():,} deaths."
    return f"{size}\n\n{table(['Model', 'AUROC', 'Minus the blend', 'Minus LightGBM'], lines)}"


def registry(data: Path, out: Path, jobs: int | None) -> str:
    study = api.train(data, out, mapping=MAPPING, define=TASK, population="all", folds=3, jobs=jobs)
    rows = study.tested_rows("death")
    failure = rows[study.timeline.heart_failure[study.rows("death")["stay"].iloc[rows]]]
    return f"Everyone: {_pooled(study, 'death', rows)}\n\nWith heart failure: {_pooled(study, 'death', failure)}"


def hospitals(data: Path, out: Path, jobs: int | None) -> str:
    study = api.train(data, out, task="mortality", population="all", folds="sites:5", jobs=jobs)
    return _pooled(study, "mortality", study.tested_rows("mortality"))


def withheld(bench: Bench) -> str:
    """The AUROC that SeqGNN and LightGBM lose when the test patients lack three tests, over random draws of three."""
    examples = bench.examples.take(bench.test).compact()
    graph, labels = examples.graph, examples.labels.toarray().ravel()
    item = graph.concepts.tokens[graph.concept, 1]
    is_test = graph.concepts.table["kind"].isin(["lab", "vital"]).to_numpy()[graph.concept]
    tests, generator = np.intersect1d(course_items(graph), item[is_test]), np.random.default_rng(0)
    draws = [tests[:0], *(generator.choice(tests, WITHHELD, replace=False) for _ in range(DRAWS))]
    variants = [replace(examples, graph=graph.without(np.flatnonzero(np.isin(item, draw)))) for draw in draws]
    losses, lines = {}, []
    for model in "seqgnn", "lightgbm":
        running = bench.ensemble(model).on("cpu")
        whole, *rest = (auroc(labels, running.logits(variant).mean(axis=(1, 2))) for variant in variants)
        losses[model] = whole - np.array(rest)
    losses["seqgnn minus lightgbm"] = losses["seqgnn"] - losses["lightgbm"]
    for name, loss in losses.items():
        lines.append([name, *(f"{figure:+.4f}" for figure in (loss.mean(), np.median(loss), loss.max()))])
    worse = (losses["seqgnn"] > losses["lightgbm"]).sum()
    said = f"SeqGNN loses more than LightGBM in {worse} of {DRAWS} draws from {len(tests)} tests."
    return f"{said}\n\n{table(['AUROC lost', 'Mean', 'Median', 'Most'], lines)}"
