"""One patient over time: stays, risks and labs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from engine.clinic.record import stay_sentence
from engine.figures.theme import AXIS, EVENT, GREEN, GREY, LAYOUT, RISK, label, tint
from engine.wording import day, moment, per_100, span

Part = dict[str, Any]
"""A trace, shape or annotation, as Plotly takes it. Building these as objects would triple a page's time."""

_TITLE, _MOST_DAYS = 34, 7
# Fixed margins, because Plotly draws a figure again for each one that it has to widen.
_AXIS, _MARGIN = AXIS | {"automargin": False}, {"l": 46, "r": 20, "t": 42, "b": 44}
_HOVER = {"hovertemplate": "%{text}<extra></extra>", "showlegend": False}
_MARKS = {
    "Risk": {"color": RISK, "symbol": "circle", "size": 9},
    "It happened": {"color": EVENT, "symbol": "diamond", "size": 12},
    "It did not": {"color": RISK, "symbol": "circle-open", "size": 9, "line": {"width": 2}},
}


@dataclass(frozen=True)
class Trend:
    title: str
    history: pd.DataFrame
    """As from `risk_history`. Where `label` is NaN no outcome is drawn."""
    typical: float | None
    band: str
    """Its name."""


@dataclass(frozen=True)
class _Panel:
    title: str
    height: int
    traces: list[Part]
    axis: Part


def _stacked(panels: Sequence[_Panel], **layout: Any) -> go.Figure:
    """Panels one above another on one time axis. `title` must be safe already."""
    height = top = sum(panel.height + _TITLE for panel in panels)
    traces, titles, axes = [], [], {}
    for place, panel in enumerate(panels, 1):
        number, top = place if place > 1 else "", top - _TITLE
        traces += [{"type": "scatter", **trace, "yaxis": f"y{number}"} for trace in panel.traces]
        at = {"x": 0, "xanchor": "left", "xref": "paper", "y": top / height, "yanchor": "bottom", "yref": "paper"}
        titles.append({"text": f"<b>{panel.title}</b>", "showarrow": False, "font": {"size": 13}, **at})
        domain = [(top - panel.height) / height, top / height]
        axes[f"yaxis{number}"] = {"domain": domain, "fixedrange": True, "zeroline": False, "nticks": 4}
        axes[f"yaxis{number}"] |= _AXIS | panel.axis
        top -= panel.height
    time = {"type": "date", "anchor": "free", "position": 0, "ticks": "outside", "tickcolor": tint(GREY, 0.5)}
    legend = {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom", "itemclick": False, "itemdoubleclick": False}
    axes["xaxis"] = _AXIS | time | {"fixedrange": True} | layout.pop("xaxis", {})
    layout = LAYOUT | axes | layout | {"annotations": titles, "legend": legend, "margin": _MARGIN}
    layout["dragmode"] = False  # a chart that zooms would swallow a swipe, and a phone could not scroll past it
    layout["height"] = height + _MARGIN["t"] + _MARGIN["b"]
    # Plotly's checks would be a third of the page's time, so the tests make them instead.
    return go.Figure(traces, layout, _validate=False)


def _stay_panel(stays: pd.DataFrame, ends: pd.Series) -> _Panel:
    x = [time for pair in zip(stays["admit_time"], ends, strict=True) for time in (*pair, None)]
    text = [text for _, stay in stays.iterrows() for text in [label(stay_sentence(stay), 28)] * 3]
    look = {"line": {"color": GREY, "width": 14}, "marker": {"symbol": "line-ns", "size": 10}}
    look["marker"]["line"] = {"color": GREY, "width": 3}
    traces = [{"x": x, "y": [0] * len(x), "text": text, "mode": "lines+markers", **look, **_HOVER}]
    if pd.notna(death := stays["patient_death"].iloc[-1]):
        cross = {"mode": "markers", "marker": {"symbol": "x", "size": 13, "color": EVENT}, "name": "Died"}
        traces.append({"x": [death], "y": [0], "text": [f"Died {day(death)}"], **cross, **_HOVER, "showlegend": True})
    return _Panel("Stays", 22, traces, {"visible": False})


def _risk_panel(trend: Trend, limits: list[pd.Timestamp], listed: set[str]) -> _Panel:
    """`listed` gathers the names that are in the legend already."""

    def named(name: str) -> Part:
        first = name not in listed
        listed.add(name)
        return {"name": name, "showlegend": first}

    history = trend.history
    x = history["prediction_time"].to_numpy(object)
    risk, low, high = (100 * history[name].to_numpy() for name in ("risk", "low", "high"))
    quiet = {"mode": "lines", "hoverinfo": "skip", "showlegend": False}
    traces: list[Part] = []
    if trend.typical is not None:
        dashes = {"color": GREY, "dash": "dot", "width": 1.5}
        traces.append({"x": limits, "y": [100 * trend.typical] * 2, "line": dashes, **quiet, **named("Typical risk")})
    if trend.band:
        band = {"fill": "toself", "fillcolor": tint(RISK), "line": {"width": 0}, **named(label(trend.band))}
        traces.append({"x": [*x, *x[::-1]], "y": [*high, *low[::-1]], **quiet, **band})
    whiskers = {"array": high - risk, "arrayminus": risk - low, "color": tint(RISK, 0.4), "thickness": 5, "width": 0}
    traces.append({"x": list(x), "y": risk, "line": {"color": RISK, "width": 1.5}, "error_y": whiskers, **quiet})
    happened = history["label"].to_numpy()
    outcome = np.select([happened == 1, happened == 0], ["It happened", "It did not"], "Risk")
    told = np.where(outcome == "Risk", "", outcome)
    said = zip(*(history[name] for name in ("risk", "low", "high", "prediction_time")), told, strict=True)
    text = np.array([f"<b>{per_100(r)} in 100</b> ({span(a, b)})<br>{moment(t)}<br>{end}" for r, a, b, t, end in said])
    for name in np.unique(outcome).tolist():
        own = outcome == name
        marks = {"mode": "markers", "marker": _MARKS[name], "text": text[own].tolist(), "cliponaxis": False}
        traces.append({"x": list(x[own]), "y": risk[own], **marks, **_HOVER, **named(name)})
    ceiling = min(102, 1.2 * max(high.max(), 100 * (trend.typical or 0), 5))
    return _Panel(f"{label(trend.title)}, in 100", 84, traces, {"range": [0, ceiling]})


def _line_at(time: pd.Timestamp) -> Part:
    look = {"layer": "below", "line": {"color": tint(GREY, 0.5), "width": 1}}
    return {"type": "line", "x0": time, "x1": time, "y0": 0, "y1": 1, "yref": "paper", **look}


def timeline(stays: pd.DataFrame, trends: Sequence[Trend], now: pd.Timestamp) -> go.Figure:
    """The stays and each task's risks, with a line at `now`, where a stay in progress ends."""
    ends = stays["discharge_time"].fillna(stays["admit_time"].where(stays["admit_time"] > now, now))
    first = stays["admit_time"].min()
    last = max(
        ends.max(), now, *stays["patient_death"].dropna(), *(trend.history["prediction_time"].max() for trend in trends)
    )
    margin = max((last - first) / 30, pd.Timedelta(hours=12))
    limits, listed = [first - margin, last + margin], set[str]()
    panels = [_stay_panel(stays, ends), *(_risk_panel(trend, limits, listed) for trend in trends)]
    return _stacked(panels, xaxis={"range": limits}, shapes=[_line_at(now)])


def day_by_day(trend: Trend, now: pd.Timestamp) -> go.Figure:
    """One stay's risks on each `day`, with a line at the prediction that the page is about."""
    times, days = trend.history["prediction_time"], trend.history["day"]
    limits = [times.min() - pd.Timedelta(hours=8), times.max() + pd.Timedelta(hours=8)]
    named = slice((len(times) - 1) % (step := -(-len(times) // _MOST_DAYS)), None, step)  # the last is always named
    ticks = [f"Day {number}<br>{time.day} {time:%b}" for number, time in zip(days, times, strict=True)]
    axis = {"range": limits, "tickvals": list(times)[named], "ticktext": ticks[named], "tickangle": 0}
    panel = replace(_risk_panel(trend, limits, set()), title="Day by day in this stay, in 100", height=170)
    return _stacked([panel], xaxis=axis, shapes=[_line_at(now)])


def lab_trends(labs: Mapping[str, pd.DataFrame]) -> go.Figure:
    """Each lab's `lab_results` by its name, over the reference range that came with each result. Those from between
    stays are hollow."""
    panels: list[_Panel] = []
    for name, results in labs.items():
        x, (value, low, high) = list(results["taken_time"]), results[["value", "low", "high"]].to_numpy(float).T
        ranged, outside = ~np.isnan(low + high), [value < low, value > high]
        times = list(compress(x, ranged))
        band = {
            "x": [*times, *times[::-1]],
            "y": [*high[ranged], *low[ranged][::-1]],
            "mode": "lines",
            "fill": "toself",
            "fillcolor": tint(GREEN, 0.14),
            "line": {"color": tint(GREEN, 0.14), "width": 6 if len(set(times)) == 1 else 0},
            "name": "Reference range",
            "showlegend": bool(times) and not any(panel.traces[0]["showlegend"] for panel in panels),
            "hoverinfo": "skip",
        }
        shapes, between = np.select(outside, ["triangle-down", "triangle-up"], "circle"), results["outside"]
        marker = {
            "symbol": np.char.add(shapes, np.where(between, "-open", "")).tolist(),
            "color": np.select(outside, [EVENT, EVENT], RISK).tolist(),
            "size": np.select(outside, [9, 9], 6).tolist(),
            "line": {"width": np.where(between, 1.5, 0).tolist()},
            "opacity": 1,
        }
        text = [
            f"<b>{label(result, 28)}</b><br>{moment(time)}{', between stays' * apart}"
            for result, time, apart in zip(results["result"], x, between, strict=True)
        ]
        line = {"mode": "lines+markers", "line": {"color": tint(RISK, 0.5), "width": 1.5}, "cliponaxis": False}
        values = {"x": x, "y": value, "text": text, "marker": marker, **line, **_HOVER}
        panels.append(_Panel(label(name), 76, [band, values], {}))
    return _stacked(panels)
