"""Figures of a grid search. Their `trials` are rows of `Search.trials` that have a score, best first."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from engine.config import Value
from engine.experiments.search.trials import Search
from engine.figures.theme import BLUE, GREY, PALETTE, VERMILION, label, named_hover, styled, tint
from engine.wording import rounded

Grid = Mapping[str, list[Value]]

_SYMBOLS = ["circle", "square", "diamond", "triangle-up", "cross", "x", "pentagon"]
_CURVES = 6


def words(setting: str) -> str:
    return setting.replace("_", " ")


def _best(trial: int) -> str:
    return f"Best: trial {trial}"


def _about(trials: pd.DataFrame, search: Search) -> list[str]:
    return [
        "<br>".join(
            [
                f"Trial {trial['candidate']}, round {trial['step'] + 1}",
                f"{search.score_name} {rounded(trial['score'])}",
                *(label(f"{words(name)} {trial[name]}") for name in search.grid),
            ]
        )
        for trial in trials.to_dict("records")
    ]


def scatter(
    trials: pd.DataFrame, search: Search, x: pd.Series, x_axis: dict[str, str], noise: float | None
) -> go.Figure:
    """A point a trial, larger the more rounds it lasted, over the band within `noise` of the best."""
    grid = search.grid
    few = [name for name, values in grid.items() if 1 < len(values) <= len(PALETTE)]
    by = "encoder" if "encoder" in few else next(iter(few), None)
    groups = {f"{words(by)} {value}".removeprefix("encoder "): trials[by] == value for value in grid[by]} if by else {}
    figure, first = go.Figure(), trials["step"].max() == 0
    for (name, in_group), colour, symbol in zip(
        (groups or {"Trials": x.notna()}).items(), PALETTE, _SYMBOLS, strict=False
    ):
        sizes = np.full(in_group.sum(), 7) if first else 5 + 2 * trials.loc[in_group, "step"].clip(upper=4).to_numpy()
        marker = {"color": colour, "symbol": symbol, "size": sizes, "opacity": 0.75, "line": {"width": 0}}
        figure.add_scatter(
            x=x[in_group],
            y=trials.loc[in_group, "score"],
            name=label(name),
            text=_about(trials[in_group], search),
            marker=marker,
        )
    best = trials["score"].iloc[0]
    ring = {"symbol": "circle-open", "size": 22, "color": VERMILION, "line": {"width": 2}}
    figure.add_scatter(
        x=x.iloc[:1],
        y=[best],
        name=_best(trials["candidate"].iloc[0]),
        text=_about(trials.head(1), search),
        marker=ring,
    )
    figure.update_traces(mode="markers", hoverinfo="text")
    if noise:
        figure.add_hrect(best - noise, best, fillcolor=tint(GREY), line_width=0, layer="below")
    axis = {**x_axis, "zeroline": False}
    return styled(
        figure,
        400,
        xaxis=axis,
        yaxis={"title": search.score_name, "zeroline": False},
        legend_itemsizing="constant",
        uirevision="kept",
    )


def parallel_coordinates(trials: pd.DataFrame, search: Search, best: int) -> go.Figure:
    """A line a trial through its settings to its score. Lines are spread a little, or they would hide each other.

    `best` is the search's best trial, which need not have been the highest in the round that is drawn.
    """
    grid = search.grid
    names = [name for name, values in grid.items() if len(values) > 1]
    scores, spread = trials["score"].to_numpy(), np.random.default_rng(0).uniform(-0.035, 0.035, len(trials))
    places = [pd.Index(grid[name]).get_indexer(pd.Index(trials[name])) / (len(grid[name]) - 1) for name in names]
    level = (scores - scores.min()) / (np.ptp(scores) or 1)
    heights = np.column_stack([*(place + spread for place in places), level, np.full(len(trials), np.nan)]).round(3)
    tenth, figure = max(len(trials) // 10, 1), go.Figure()
    for name, lines, line in [
        ("Others", heights[tenth:], {"color": tint(GREY, 0.2), "width": 0.7}),
        ("Top tenth in this round", heights[:tenth], {"color": tint(BLUE, 0.6), "width": 1}),
        (_best(best), heights[trials["candidate"] == best], {"color": VERMILION, "width": 3}),
    ]:
        across = np.tile(np.arange(len(names) + 2), len(lines))
        figure.add_scatter(x=across, y=lines.ravel(), name=name, mode="lines", line=line, hoverinfo="skip")
    ticks = [*([str(value) for value in grid[name]] for name in names), [f"{scores.min():.2f}", f"{scores.max():.2f}"]]
    for axis, texts in enumerate(ticks):
        for height, text in zip(np.linspace(0, 1, len(texts)), texts, strict=True):
            tag = {"bgcolor": "#4b5059", "font": {"color": "white", "size": 11}, "showarrow": False}
            figure.add_annotation(x=axis, y=height, text=label(text), **tag)
    titles = [*(label(words(name), 10) for name in names), search.score_name]
    x = {"tickvals": list(range(len(titles))), "ticktext": titles, "range": [-0.3, len(names) + 0.3], "showgrid": True}
    return styled(figure, 420, xaxis=x | {"zeroline": False}, yaxis={"visible": False})


def heat_map(trials: pd.DataFrame, grid: Grid, down: str, across: str) -> go.Figure:
    """The mean score for each pair of two settings' values."""
    means = trials.groupby([down, across])["score"].mean().unstack().reindex(index=grid[down], columns=grid[across])
    heat = go.Heatmap(
        z=means.to_numpy(),
        x=[label(value) for value in means.columns],
        y=[label(value) for value in means.index],
        text=means.map(lambda mean: "" if np.isnan(mean) else f"{mean:.3f}").to_numpy(),
        texttemplate="%{text}",
        textfont={"color": "#101418", "size": 13},
        colorscale=["#eef4fa", "#5aa5e0"],
        showscale=False,
        hoverinfo="skip",
        xgap=2,
        ygap=2,
    )
    x, y = ({"title": label(words(name)), "type": "category", "showgrid": False} for name in (across, down))
    return styled(go.Figure(heat), 300, xaxis=x, yaxis=y | {"autorange": "reversed"}, margin_t=8)


def importance(table: pd.DataFrame) -> go.Figure:
    """A bar for each line of `setting_importance`."""
    names = [label(words(name)) for name in table["setting"]]
    figure = go.Figure(go.Bar(x=table["share"], y=names, orientation="h", name="Explained", marker_color=BLUE))
    tick = {"symbol": "line-ns-open", "size": 22, "color": VERMILION, "line": {"width": 2}}
    figure.add_scatter(x=table["chance_share"], y=names, mode="markers", name="Expected by chance", marker=tick)
    x = {
        "title": "Share of the variance in the score",
        "tickformat": ".0%",
        "hoverformat": ".1%",
        "rangemode": "tozero",
    }
    figure.update_traces(hovertemplate=named_hover("%{x}"))
    return styled(figure, 120 + 34 * len(table), xaxis=x, yaxis={"autorange": "reversed"})


def learning_curves(trials: pd.DataFrame, search: Search) -> go.Figure:
    figure, shown = go.Figure(), trials.head(_CURVES)
    for trial, about, symbol in zip(shown.to_dict("records"), _about(shown, search), _SYMBOLS, strict=False):
        figure.add_scatter(
            x=np.arange(trial["epochs"]) + 1,
            y=trial["curve"],
            name=f"Trial {trial['candidate']}",
            text=about,
            hoverinfo="text",
            mode="lines+markers",
            marker_symbol=symbol,
        )
    epochs = {"title": "Epoch", "dtick": int(shown["epochs"].max()) // 12 + 1}
    return styled(figure, 400, xaxis=epochs, yaxis={"title": "Mean of AUROC and AUPRC"}, showlegend=True)
