"""One patient over time: stays, risks and labs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from engine.clinic.calendar import Calendar
from engine.clinic.contacts import CALL
from engine.clinic.episode import DIED, READMITTED, Episode
from engine.clinic.record import stay_sentence
from engine.clinic.risks import Risk
from engine.config.tasks import ROUND_HOUR, Task
from engine.figures.theme import AXIS, EVENT, GREEN, GREY, LAYOUT, RISK, label, tint
from engine.wording import per_100, span

Part = dict[str, Any]
"""A trace, shape or annotation, as Plotly takes it. Building these as objects would triple a page's time."""

_TITLE, _MOST_DAYS = 34, 6
_DAY_MARGIN = pd.Timedelta(hours=8)
# Fixed margins, because Plotly draws a figure again for each one that it has to widen.
_AXIS, _MARGIN = AXIS | {"automargin": False}, {"l": 46, "r": 20, "t": 42, "b": 44}
_HOVER = {"hovertemplate": "%{text}<extra></extra>", "showlegend": False}
_MARKS = {
    "Risk": {"color": RISK, "symbol": "circle", "size": 9},
    "At discharge": {"color": RISK, "symbol": "square", "size": 11},
    "It happened": {"color": EVENT, "symbol": "diamond", "size": 12},
    "It did not happen": {"color": RISK, "symbol": "circle-open", "size": 9, "line": {"width": 2}},
}
_CONTACTS = {
    "Emergency visit": ("▲", "triangle-up", EVENT, "Emergency"),
    CALL: ("○", "circle-open", GREEN, "Call"),
    READMITTED: ("◆", "diamond", EVENT, READMITTED),
    DIED: ("×", "x", EVENT, DIED),
}
"""Each kind's sign in a title, its symbol and colour, and its short name. Any other kind is a visit."""


@dataclass(frozen=True)
class Trend:
    title: str
    history: pd.DataFrame
    """The rows of a `risk_history`. Where `label` is NaN no outcome is drawn."""
    typical: float | None
    band: str
    """The band's name."""


@dataclass(frozen=True)
class _Panel:
    title: str
    height: int
    traces: list[Part]
    axis: Part


def _stacked(panels: Sequence[_Panel], calendar: Calendar | None, **layout: Any) -> go.Figure:
    """Return a figure of panels one above another on one time axis. Their titles must be escaped already."""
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
    if calendar and not calendar.dated:
        time |= {"type": "linear", "zeroline": False, "title": {"text": "Days from admission", "standoff": 4}}
    legend = {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom", "itemclick": False, "itemdoubleclick": False}
    axes["xaxis"] = _AXIS | time | {"fixedrange": True} | layout.pop("xaxis", {})
    layout = LAYOUT | axes | layout | {"annotations": titles, "legend": legend, "margin": _MARGIN}
    layout["height"] = height + _MARGIN["t"] + _MARGIN["b"]
    # Plotly's checks would be a third of the page's time, so the tests make them instead.
    return go.Figure(traces, layout, _validate=False)


def _death(stays: pd.DataFrame, calendar: Calendar) -> pd.Timestamp:
    """Return when the patient died, or NaT. Without dates, only a death in the stay shown can be placed."""
    death: pd.Timestamp = stays["patient_death"].where(stays["died"] | calendar.dated).iloc[-1]
    return death


def _stay_panel(stays: pd.DataFrame, ends: pd.Series, calendar: Calendar) -> _Panel:
    x = [time for pair in zip(stays["admit_time"], ends, strict=True) for time in (*map(calendar.position, pair), None)]
    text = [text for _, stay in stays.iterrows() for text in [label(stay_sentence(stay, calendar), 28)] * 3]
    look = {"line": {"color": GREY, "width": 14}, "marker": {"symbol": "line-ns", "size": 10}}
    look["marker"]["line"] = {"color": GREY, "width": 3}
    traces = [{"x": x, "y": [0] * len(x), "text": text, "mode": "lines+markers", **look, **_HOVER}]
    if pd.notna(death := _death(stays, calendar)):
        cross = {"mode": "markers", "marker": {"symbol": "x", "size": 13, "color": EVENT}, "name": "Died"}
        point = {"x": [calendar.position(death)], "y": [0], "text": [f"Died: {calendar.day(death)}"]}
        traces.append({**point, **cross, **_HOVER, "showlegend": True})
    return _Panel("Stays", 22, traces, {"visible": False})


def _risk_panel(
    trend: Trend, limits: list[pd.Timestamp | float], listed: set[str], calendar: Calendar, mark: str = "Risk"
) -> _Panel:
    """Return one task's risks as a panel. `listed` gathers the names that are in the legend already."""

    def named(name: str) -> Part:
        first = name not in listed
        listed.add(name)
        return {"name": name, "showlegend": first}

    history = trend.history
    x = np.array([calendar.position(time) for time in history["prediction_time"]], object)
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
    outcome = np.select([happened == 1, happened == 0], ["It happened", "It did not happen"], mark)

    def tooltip(risk: float, low: float, high: float, time: pd.Timestamp, outcome: str) -> str:
        figure = f"<b>{per_100(risk)} in 100</b>" + (f" ({span(low, high)})" if trend.band else "")
        return "<br>".join([figure, calendar.moment(time), "" if outcome == "Risk" else outcome])

    columns = (history[name] for name in ("risk", "low", "high", "prediction_time"))
    text = np.array(list(map(tooltip, *columns, outcome)))
    for name in np.unique(outcome).tolist():
        marked = outcome == name
        marks = {"mode": "markers", "marker": _MARKS[name], "text": text[marked].tolist(), "cliponaxis": False}
        traces.append({"x": list(x[marked]), "y": risk[marked], **marks, **_HOVER, **named(name)})
    ceiling = min(102, 1.2 * max(high.max(), 100 * (trend.typical or 0), 5))
    return _Panel(f"{label(trend.title)}, in 100", 84, traces, {"range": [0, ceiling]})


def _line_at(time: pd.Timestamp | float) -> Part:
    look = {"layer": "below", "line": {"color": tint(GREY, 0.5), "width": 1}}
    return {"type": "line", "x0": time, "x1": time, "y0": 0, "y1": 1, "yref": "paper", **look}


def timeline(stays: pd.DataFrame, trends: Sequence[Trend], now: pd.Timestamp, calendar: Calendar) -> go.Figure:
    """Draw the stays and each task's risks, with a line at `now`, where a stay in progress ends."""
    ends = stays["discharge_time"].fillna(stays["admit_time"].where(stays["admit_time"] > now, now))
    first = stays["admit_time"].min()
    latest = [trend.history["prediction_time"].max() for trend in trends]
    last = max(filter(pd.notna, [ends.max(), now, _death(stays, calendar), *latest]))
    margin = max((last - first) / 30, pd.Timedelta(hours=12))
    limits, listed = [calendar.position(first - margin), calendar.position(last + margin)], set[str]()
    panels = [_stay_panel(stays, ends, calendar), *(_risk_panel(trend, limits, listed, calendar) for trend in trends)]
    return _stacked(panels, calendar, xaxis={"range": limits}, shapes=[_line_at(calendar.position(now))])


def _day_axis(episode: Episode, first: pd.Timestamp, calendar: Calendar) -> Part:
    """Return an axis from `first` that names some mornings by their day of the stay or at home, the last always."""
    last = episode.end
    days = pd.date_range(first.normalize(), last.normalize(), unit="us")
    days = days[::-1][:: -(-len(days) // _MOST_DAYS)][::-1]
    times, ticks = [min(max(day + pd.Timedelta(hours=ROUND_HOUR), first), last) for day in days], []
    for day in days:
        is_home = day > episode.discharged
        number = (
            (day - episode.discharged.normalize()).days if is_home else (day - episode.admitted.normalize()).days + 1
        )
        ticks.append(f"{'Home' if is_home else 'Day'} {number}" + (f"<br>{day.day} {day:%b}" if calendar.dated else ""))
    margin = max(_DAY_MARGIN, (last - first) / 40)
    limits, positions = (list(map(calendar.position, moments)) for moments in ([first - margin, last + margin], times))
    return {"range": limits, "tickvals": positions, "ticktext": ticks, "tickangle": 0, "title": None}


def _contact_panel(marks: pd.DataFrame, calendar: Calendar) -> _Panel:
    """Return the contacts at home, and any readmission or death. The panel's title is their legend."""
    traces, legend = [], {}
    for kind, times in marks.groupby("kind", sort=False)["time"]:
        sign, symbol, colour, name = _CONTACTS.get(str(kind), ("●", "circle", GREEN, "Visit"))
        legend[name] = f"{sign} {name}"
        text = [f"{kind}<br>{calendar.moment(time)}" for time in times]
        look = {"mode": "markers", "marker": {"symbol": symbol, "color": colour, "size": 11}, "cliponaxis": False}
        traces.append({"x": list(map(calendar.position, times)), "y": [0] * len(text), "text": text, **look, **_HOVER})
    return _Panel("  ".join(legend.values()), 18, traces, {"visible": False})


def day_by_day(episode: Episode, trends: Mapping[Task, Trend], now: pd.Timestamp, calendar: Calendar) -> go.Figure:
    """Draw a stay's risks through its discharge and the days at home, with a line at the prediction that the page is
    about. The typical risk is drawn only for a lone task in hospital, since at home it falls from day to day."""
    has_left, start = (
        pd.notna(episode.discharged),
        min(rows["prediction_time"].min() for rows in episode.risks.values()),
    )
    axis, listed, parts = _day_axis(episode, episode.admitted if has_left else start, calendar), set[str](), []
    for task, trend in trends.items():
        trend = replace(trend, typical=None) if task.at_home or len(trends) > 1 else trend
        parts.append(_risk_panel(trend, axis["range"], listed, calendar, "Risk" if task.daily else "At discharge"))
    traces, tallest = [trace for part in parts for trace in part.traces], max(part.axis["range"] for part in parts)
    title = "In hospital and at home, in 100" if has_left else "Day by day in this stay, in 100"
    panels, shapes = [_Panel(title, 170, traces, {"range": tallest})], [_line_at(calendar.position(now))]
    if has_left:
        stay = {"x0": calendar.position(episode.admitted), "x1": calendar.position(episode.discharged)}
        shapes.append(shapes[0] | stay | {"type": "rect", "fillcolor": tint(GREY, 0.13), "line": {"width": 0}})
    if len(episode.marks):
        panels.append(_contact_panel(episode.marks, calendar))
    return _stacked(panels, calendar, xaxis=axis, shapes=shapes)


def risk_curve(curve: Sequence[Risk], chosen_days: int | None) -> go.Figure:
    """Draw one prediction's risk and band at each horizon, beside the typical risk, with a line at the chosen one."""
    task, band, days = curve[0].task, curve[0].band.name, [risk.task.days or 0 for risk in curve]
    origin = [] if task.before_discharge else [0]  # before discharge, some of the risk has passed by day 0
    x, quiet = [*origin, *days], {"mode": "lines", "hoverinfo": "skip", "showlegend": True}
    figures = np.array([[point.risk, point.low, point.high, point.typical] for point in curve], float)
    risk, low, high, typical = (np.r_[origin, 100 * column] for column in figures.T)
    traces: list[Part] = []
    if band:
        shaded = {"fill": "toself", "fillcolor": tint(RISK), "line": {"width": 0}, "name": label(band)}
        traces.append({"x": [*x, *x[::-1]], "y": [*high, *low[::-1]], **quiet, **shaded})
    if not np.isnan(figures[:, 3]).all():
        dots = {"line": {"color": GREY, "dash": "dot", "width": 1.5}, "name": "Typical risk", "connectgaps": True}
        traces.append({"x": x, "y": typical, **quiet, **dots})
    traces.append({"x": x, "y": risk, "line": {"color": RISK, "width": 1.5}, **quiet, "showlegend": False})
    text = [f"<b>{per_100(point.risk)} in 100</b><br>{label(point.task.title, 28)}" for point in curve]
    marks = {"mode": "markers", "marker": _MARKS["Risk"], "text": text, "cliponaxis": False, "name": "This patient"}
    traces.append({"x": days, "y": risk[len(origin) :], **marks, **_HOVER, "showlegend": True})
    ceiling = min(102, 1.15 * np.nanmax([*high, *typical, 5]))
    panel = _Panel(f"{label(task.stem_title)}, in 100", 170, traces, {"range": [0, ceiling]})
    title = {"text": f"Days after {'baseline' if task.from_baseline else 'discharge'}", "standoff": 4}
    axis = {"type": "linear", "range": [0, 1.03 * days[-1]], "tickvals": days, "title": title, "zeroline": False}
    return _stacked([panel], None, xaxis=axis, shapes=[_line_at(chosen_days)] if chosen_days else [])


def lab_trends(labs: Mapping[str, pd.DataFrame], calendar: Calendar) -> go.Figure:
    """Draw each lab's `lab_results` under its name, over the reference range that came with each result. Those from
    between stays are hollow."""
    panels: list[_Panel] = []
    for name, results in labs.items():
        x = list(map(calendar.position, results["taken_time"]))
        value, low, high = results[["value", "low", "high"]].to_numpy(float).T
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
            f"<b>{label(result, 28)}</b><br>{calendar.moment(time)}{', between stays' if apart else ''}"
            for result, time, apart in zip(results["result"], results["taken_time"], between, strict=True)
        ]
        line = {"mode": "lines+markers", "line": {"color": tint(RISK, 0.5), "width": 1.5}, "cliponaxis": False}
        values = {"x": x, "y": value, "text": text, "marker": marker, **line, **_HOVER}
        panels.append(_Panel(label(name), 76, [band, values], {}))
    return _stacked(panels, calendar)
