"""The section on one ablation."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from engine.experiments.ablation.effects import Ablation, Effect
from engine.experiments.runs import Metric
from engine.figures.categories import forest
from engine.figures.theme import GREY, tint
from engine.research.blocks import Blank, Block, Chart, Table, Text, formatted
from engine.research.estimates import with_intervals
from engine.research.experiment_notes import failures
from engine.wording import NOTHING, count, rounded, sentences

_TABLES = {"Text vectors": ("encoder", "text"), "One part removed": ("without",)}
_NOTES = {
    "word2vec": "Word2Vec is fitted on the descriptions alone.",
    "lab-values": "Without lab values, a model sees only which labs were measured.",
    "history": "Without history, it sees the current stay as if it were the first.",
    "masking": "Masking is the DRR paper's disease relationship reasoning module.",
}


def _score_figure(effects: list[Effect], metric: str, noise: float | None) -> go.Figure:
    """A forest plot of each variant's mean and its seeds. The band is the full model's mean plus or minus `noise`."""
    means = np.array([effect.mean for effect in effects])
    points = pd.DataFrame({"value": means, "low": means, "high": means})
    titles, axis = [effect.variant.title for effect in effects], {"title": metric, "hoverformat": ".3f"}
    figure = forest(titles, points, axis, means[0]).update_traces(marker_size=11, error_x_visible=False)
    figure.add_scatter(
        x=np.concatenate([effect.scores for effect in effects]),
        y=np.repeat(np.arange(len(effects)), [len(effect.scores) for effect in effects]),
        mode="markers",
        marker={"color": GREY, "size": 7, "symbol": "circle-open"},
        hoverinfo="x",
    )
    if noise:
        figure.add_vrect(means[0] - noise, means[0] + noise, fillcolor=tint(GREY, 0.14), line_width=0, layer="below")
    return figure


def _effect_figure(effects: list[Effect]) -> go.Figure:
    sizes = pd.DataFrame([dict(effect.d) for effect in effects], columns=["value", "low", "high"])
    titles = [effect.variant.title for effect in effects]
    return forest(titles, sizes.astype(float), {"title": "Cohen's d", "hoverformat": ".2f"}, 0)


def _finding(effects: list[Effect]) -> Text:
    gaps = [(effect.variant.title, effect.gap) for effect in effects[1:]]
    bounds = [(title, gap.low, gap.high) for title, gap in gaps if gap.low is not None and gap.high is not None]
    if not bounds:
        return Text(next((gap.reason for _, gap in gaps if gap.reason), "No variant has a score yet."), "caution")
    sides = {
        "Worse": [title for title, _, high in bounds if high < 0],
        "Better": [title for title, low, _ in bounds if low > 0],
    }
    findings = [f"{side} than the full model: {'; '.join(titles)}." for side, titles in sides.items() if titles]
    if not findings:
        return Text("No variant differs from the full model by more than the seeds differ from each other.", "finding")
    ignored = f"the choice of patients or for making {len(bounds)} comparisons"
    return Text(sentences(*findings, f"That allows for the luck of the seed, but not for {ignored}."), "finding")


def _mean_and_sd(mean: float, sd: float) -> str:
    return f"{rounded(mean)} ± {rounded(sd)}".removesuffix(f" ± {NOTHING}")


def _runs(ablation: Ablation) -> Table:
    runs, measures = ablation.table(), ablation.setup.measures
    names = {
        "Variant": [ablation.variants[number].title for number in runs["candidate"]],
        "Seed": [ablation.seeds[step] for step in runs["step"]],
    }
    data = pd.DataFrame(names | {name: runs[key] for key, name in measures.items()}).assign(Epochs=runs["epochs"])
    return Table("Every run", data, layout=formatted(dict.fromkeys(measures.values(), rounded)))


def variants_table(ablation: Ablation, title: str, metric: Metric = "score") -> Table:
    """A line for each variant, with its differences from the full model on `metric`."""
    effects, measures = ablation.effects(metric), ablation.setup.measures
    numbers: dict[str, list[Any]] = {"variant": [effect.variant.title for effect in effects]}
    for key in measures:
        measured = ablation.effects(key)
        numbers |= {key: [effect.mean for effect in measured], f"{key}_sd": [effect.sd for effect in measured]}
    for stem, estimates in ("difference", [effect.gap for effect in effects]), ("d", [effect.d for effect in effects]):
        for end, field in ("", "value"), ("_low", "low"), ("_high", "high"):
            numbers[stem + end] = [getattr(estimate, field) for estimate in estimates]
    if any(sizes := [effect.parameters for effect in effects]):
        numbers["parameters"] = sizes
    numbers["seeds"] = [len(effect.scores) for effect in effects]

    def layout(table: pd.DataFrame) -> pd.DataFrame:
        cells = table[["variant"]].rename(columns=str.capitalize)
        for key, name in measures.items():
            cells[name] = list(map(_mean_and_sd, table[key], table[f"{key}_sd"]))
        for name, stem, form in ("Paired difference", "difference", "+.4f"), ("Cohen's d", "d", ".2f"):
            cells[name] = with_intervals(table, form, [stem, f"{stem}_low", f"{stem}_high"])
        if "parameters" in table:
            cells["Parameters"] = [count(size) if size else NOTHING for size in table["parameters"]]
        return cells.assign(Seeds=table["seeds"])

    caption = (
        "Mean ± standard deviation over seeds. Differences are from the full model, with 95% intervals, "
        f"by this measure: {ablation.metrics.get(metric) or next(iter(ablation.metrics.values()))}."
    )
    return Table(title, pd.DataFrame(numbers), caption, layout)


def _tables(ablation: Ablation, metric: Metric) -> Iterator[Table]:
    for title, groups in _TABLES.items():
        chosen = [variant.group in ("reference", *groups) for variant in ablation.variants]
        notes = [_NOTES.get(variant.name) for variant in compress(ablation.variants, chosen)]
        if "text" in groups:
            text_model = ablation.setup.settings.get("text_model")
            notes.insert(0, f"The full model has {'no text' if text_model == 'none' else text_model}.")
        if sum(chosen) > 1:
            table = variants_table(ablation, title, metric)
            yield replace(table, numbers=table.numbers[chosen], caption=sentences(table.caption, *notes))


def comparison(ablation: Ablation, metric: Metric | None = None) -> list[Block]:
    usual = next(iter(ablation.metrics))
    metric = metric or usual
    effects = ablation.effects(metric)
    if not effects[0].scores:
        return [Blank("Scores", "The full model has no score, so there is nothing to compare."), *failures(ablation)]
    effects = [effect for effect in effects if effect.scores]
    noises = [run.noise for run in ablation.runs if run.noise and metric == usual]
    noise = float(np.mean(noises)) if noises else None
    caption = "Filled points are means, and rings are seeds."
    if noise:
        caption += f" The band is the full model's standard error over patients, {noise:.3f} either way."
    blocks: list[Block] = [_finding(effects)]
    if ablation.finished and not any(run.noise for run in ablation.runs):
        few = f"The {ablation.setup.scored_on} have too few outcomes for these scores to say much."
        blocks.append(Text(few, "caution"))
    blocks.append(Chart("Scores", _score_figure(effects, ablation.metrics[metric], noise), caption, half=True))
    if any(effect.d.value is not None for effect in effects):
        caption = "The difference from the full model in standard deviations over seeds, with its 95% interval."
        blocks.append(Chart("Effect sizes", _effect_figure(effects), caption, half=True))
    return [*blocks, *_tables(ablation, metric), _runs(ablation), *failures(ablation)]
