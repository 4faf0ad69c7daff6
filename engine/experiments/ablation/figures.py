"""Figures of an ablation. Their `effects` begin with the full model's, and each has a score."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from engine.experiments.ablation.effects import Effect
from engine.figures.categories import forest
from engine.figures.theme import GREY, tint


def scores(effects: list[Effect], metric: str, noise: float | None) -> go.Figure:
    """Each variant's seeds around their mean, against the full model's mean and its standard error over patients."""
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


def effect_sizes(effects: list[Effect]) -> go.Figure:
    sizes = pd.DataFrame([dict(effect.d) for effect in effects], columns=["value", "low", "high"])
    titles = [effect.variant.title for effect in effects]
    return forest(titles, sizes.astype(float), {"title": "Cohen's d", "hoverformat": ".2f"}, 0)
