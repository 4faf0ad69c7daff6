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


def setting_name(setting: str) -> str:
    return setting.replace("_", " ")


def noise_of(search: Search) -> float | None:
    """The standard error of the best trial's score, if it has been estimated."""
    return search.best.noise if search.best else None


def _best_name(trial: int) -> str:
    return f"Best: trial {trial}"


def _hover_texts(trials: pd.DataFrame, search: Search) -> list[str]:
    return [
        "<br>".join(
            [
                f"Trial {trial['candidate']}, round {trial['step'] + 1}",
                f"{search.score_name} {rounded(trial['score'])}",
                *(label(f"{setting_name(name)} {trial[name]}") for name in search.grid),
            ]
        )
        for trial in trials.to_dict("records")
    ]


def scatter(trials: pd.DataFrame, search: Search, x: pd.Series, x_axis: dict[str, str]) -> go.Figure:
    """A point a trial, larger the more rounds it lasted, over the band within one standard error of the best."""
    grid = search.grid
    few = [name for name, values in grid.items() if 1 < len(values) <= len(PALETTE)]
    by = "encoder" if "encoder" in few else next(iter(few), None)
    groups = {"Trials": x.notna()}
    if by:
        groups = {f"{setting_name(by)} {value}".removeprefix("encoder "): trials[by] == value for value in grid[by]}
    figure, one_round = go.Figure(), trials["step"].max() == 0
    sizes = np.full(len(trials), 7) if one_round else 5 + 2 * trials["step"].clip(upper=4).to_numpy()

    def add(name: str, rows: pd.Series | slice, marker: dict[str, object]) -> None:
        points = {"x": x[rows], "y": trials["score"][rows], "text": _hover_texts(trials[rows], search)}
        figure.add_scatter(**points, name=name, marker=marker, mode="markers", hoverinfo="text")

    for (name, rows), colour, symbol in zip(groups.items(), PALETTE, _SYMBOLS, strict=False):
        marker = {"color": colour, "symbol": symbol, "size": sizes[rows], "opacity": 0.75, "line": {"width": 0}}
        add(label(name), rows, marker)
    ring = {"symbol": "circle-open", "size": 22, "color": VERMILION, "line": {"width": 2}}
    add(_best_name(trials["candidate"].iloc[0]), slice(1), ring)
    if noise := noise_of(search):
        best = trials["score"].iloc[0]
        figure.add_hrect(best - noise, best, fillcolor=tint(GREY), line_width=0, layer="below")
    axes = {"xaxis": {**x_axis, "zeroline": False}, "yaxis": {"title": search.score_name, "zeroline": False}}
    return styled(figure, 400, **axes, legend_itemsizing="constant", uirevision="kept")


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
        (_best_name(best), heights[trials["candidate"] == best], {"color": VERMILION, "width": 3}),
    ]:
        across = np.tile(np.arange(len(names) + 2), len(lines))
        figure.add_scatter(x=across, y=lines.ravel(), name=name, mode="lines", line=line, hoverinfo="skip")
    ticks = [*([str(value) for value in grid[name]] for name in names), [f"{scores.min():.2f}", f"{scores.max():.2f}"]]
    for axis, texts in enumerate(ticks):
        for height, text in zip(np.linspace(0, 1, len(texts)), texts, strict=True):
            tag = {"bgcolor": "#4b5059", "font": {"color": "white", "size": 11}, "showarrow": False}
            figure.add_annotation(x=axis, y=height, text=label(text), **tag)
    titles = [*(label(setting_name(name), 10) for name in names), search.score_name]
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
    x, y = ({"title": label(setting_name(name)), "type": "category", "showgrid": False} for name in (across, down))
    return styled(go.Figure(heat), 300, xaxis=x, yaxis=y | {"autorange": "reversed"}, margin_t=8)


def importance(table: pd.DataFrame) -> go.Figure:
    """A bar for each line of `setting_importance`."""
    names = [label(setting_name(name)) for name in table["setting"]]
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
    for trial, about, symbol in zip(shown.to_dict("records"), _hover_texts(shown, search), _SYMBOLS, strict=False):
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
