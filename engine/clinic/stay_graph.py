"""Choose and place the nodes of a patient's graph: stays down the middle in time order, concepts on both sides."""

from collections.abc import Collection, Hashable
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd

from engine.clinic.calendar import Calendar
from engine.clinic.focus import Focus
from engine.clinic.graph_layout import ROW, GraphLayout, Link, Node, Side, caption, column
from engine.clinic.heart_failure import classes_of
from engine.clinic.measured import effects_at_hand
from engine.clinic.patient import seen_by
from engine.clinic.record import stay_sentence
from engine.schema import as_in_stay
from engine.wording import counted, points
from engine.wording.plain import KIND_NAMES, diagnosis_code, merged_brackets, results

MOST_LATE = 8
_TOOLTIP_STAYS = 6
_STAY_ROW = 36

LinkRow = dict[Hashable, Any]
"""A row of `GraphInput.links`. Filtering the table for each concept would take most of the page's time."""


@dataclass(frozen=True)
class GraphInput:
    """What one prediction looked at."""

    stays: pd.DataFrame
    """The stays as known at the prediction time. The last is the current one."""
    links: pd.DataFrame
    """One row a concept and stay, with its `result`, `drug_class`, the stay's `number`, and any measured `effect`.
    `usual_kind`, `usual_system` and `usual_name` are what a concept from between stays would have inside one."""
    late: pd.DataFrame
    """The current stay's concepts that were first recorded after the prediction time; none without hindsight."""
    notes: list[str]
    calendar: Calendar


def seen_graph(focus: Focus, all_stays: bool) -> GraphInput:
    """Return what the model saw of the current stay, or of `all_stays` that it read."""
    study, task, row, stays, current = focus.study, focus.task, focus.row, focus.stays_then, focus.stay
    events = seen_by(study, task, row)
    usual = as_in_stay(events)
    events = events.join(usual[["kind", "system", "name"]].add_prefix("usual_")).assign(
        name=events["name"].map(merged_brackets),
        drug_class=classes_of(usual).map(", ".join).reindex(events.index, fill_value="").astype(str),
    )
    events = events if all_stays else events[events["stay"] == current]
    stays = stays[stays.index.isin([current, *events["stay"].unique()])]
    links = events[events["linked"]].merge(effects_at_hand(study, task, row), how="left", on=["stay", "code_id"])
    in_stay = events[(events["stay"] == current) & (events["kind"] != "outside")]
    late = in_stay[~in_stay["key"].isin(in_stay["key"][in_stay["known"]]) & focus.hindsight].drop_duplicates("key")
    links, late = (table.assign(result=results(table)).join(stays["number"], on="stay") for table in (links, late))
    unread = current - focus.stays.start + 1 - len(stays) if all_stays and focus.calendar.dated else 0
    notes = [f"Also left out: {counted(unread, 'earlier stay')} that the model did not read."] if unread else []
    return GraphInput(stays, links, late, notes, focus.calendar)


def _chosen(links: pd.DataFrame, most: int) -> pd.DataFrame:
    """Return one row for each of `most` concepts. Two thirds have the largest effects. The rest are of each kind in
    turn, so that labs cannot crowd out every drug: the strongest first, and then the shared and abnormal."""
    grouped = links.assign(size=links["effect"].abs()).groupby("key")
    table = links.drop_duplicates("key", keep="last").set_index("key")
    table = table.assign(influence=grouped["size"].max(), stays=grouped.size(), centre=grouped["number"].mean())
    table = table.sort_values(["influence", "stays", "abnormal", "known_time"], ascending=False, kind="stable")
    table["turn"] = table.groupby("kind").cumcount().mask(table["kind"] == "context", len(table))
    is_strongest = (np.arange(len(table)) < 2 * most // 3) & (table["influence"] > 0)
    return table.assign(turn=table["turn"].mask(is_strongest, -1)).sort_values("turn", kind="stable").head(most)


def _size(link: LinkRow) -> float:
    return -1.0 if np.isnan(link["effect"]) else float(abs(link["effect"]))


def _tooltip(links: list[LinkRow], seen: GraphInput) -> str:
    first = links[0]
    coded = first["usual_kind"] == "diagnosis" and first["usual_system"].startswith("ICD")
    code = diagnosis_code(first["usual_system"], first["code"]) if coded else first["name"]
    lines = [code if code == first["name"] else f"{first['name']} · {code}"]
    if first["drug_class"]:
        lines.append(f"Class: {first['drug_class']}")
    shown = sorted(links, key=lambda link: (_size(link), link["stay"]))[-_TOOLTIP_STAYS:]
    for link in sorted(shown, key=itemgetter("stay")):
        effect = "" if np.isnan(link["effect"]) else f"moves the risk by {points(link['effect'])} in 100"
        stay = f"Stay {link['number']}" if len(seen.stays) > 1 else ""
        parts = [stay, link["result"], seen.calendar.moment(link["known_time"]), effect]
        lines.append(" · ".join(filter(None, parts)))
    if len(links) > _TOOLTIP_STAYS:
        lines.append(f"and {counted(len(links) - _TOOLTIP_STAYS, 'other stay')}")
    return "\n".join(lines)


def _beside(link: LinkRow) -> str:
    """Return what follows a concept's name: a result, or a drug's class unless that is its name, as with insulin."""
    if link["usual_kind"] == "medication":
        is_telling = link["drug_class"] and not link["usual_name"].lower().startswith(link["drug_class"])
        return f"({link['drug_class']})" if is_telling else ""
    return str(link["result"])


def _halves(table: pd.DataFrame) -> list[tuple[Side, int, pd.DataFrame]]:
    middle = (len(table) + 1) // 2
    return [("left", -1, table.iloc[:middle]), ("right", 1, table.iloc[middle:])]


def _concept_nodes(chosen: pd.DataFrame, links: pd.DataFrame, seen: GraphInput) -> list[Node]:
    order = chosen["kind"].map({kind: place for place, kind in enumerate(KIND_NAMES)})
    nodes, largest = [], chosen["influence"].max()
    link_rows = links.to_dict("records")
    for side, sign, half in _halves(
        chosen.assign(order=order).sort_values(["order", "drug_class", "centre"], kind="stable")
    ):
        for y, (key, concept) in zip(column(len(half)), half.iterrows(), strict=True):
            concept_links = [link for link in link_rows if link["key"] == key]
            strongest, stays = max(concept_links, key=_size), len(concept_links)
            name = caption(concept["usual_name"], f"×{stays}" if stays > 1 else _beside(strongest))
            x = sign * (200 - 50 * (2 * y / (ROW * len(half))) ** 2)
            node = Node(f"concept {key}", concept["kind"], name, _tooltip(concept_links, seen), x, y, side)
            if concept["influence"] > 0:
                node = replace(node, weight=concept["influence"] / largest, effect=points(strongest["effect"]))
            nodes.append(node)
    return nodes


def _late_nodes(late: pd.DataFrame, top: float, calendar: Calendar) -> list[Node]:
    nodes = []
    for side, sign, half in _halves(late):
        for step, (key, concept) in enumerate(half.iterrows(), 1):
            name = caption(concept["name"], _beside(concept.to_dict()))
            lines = [concept["name"], concept["result"], f"First known: {calendar.moment(concept['known_time'])}"]
            tooltip = "\n".join(filter(None, lines))
            nodes.append(
                Node(f"late {key}", concept["kind"], name, tooltip, sign * 30, top + ROW * step, side, 0, True)
            )
    return nodes


def draw(seen: GraphInput, kinds: Collection[str], most: int) -> GraphLayout:
    """Lay out at most `most` concepts of these kinds and, set apart below, a few of any that came too late."""
    links = seen.links[seen.links["kind"].isin(kinds)]
    chosen = _chosen(links, most)
    links = links[links["key"].isin(chosen.index)]
    nodes = _concept_nodes(chosen, links, seen)
    step = max(_STAY_ROW, min(90, ROW * len(chosen) / 2 / len(seen.stays)))
    for y, (at, stay) in zip(column(len(seen.stays), step), seen.stays.iterrows(), strict=True):
        month = f" · {stay['admit_time']:%b %Y}" if seen.calendar.dated else ""
        name, tooltip = seen.calendar.stay(stay["number"]) + month, stay_sentence(stay, seen.calendar)
        nodes.append(Node(f"stay {at}", "stay", name, tooltip, 0, y, "centre", hollow=at != seen.stays.index[-1]))

    # The more stays share a concept, the further its links fade, unless they have a large effect.
    faint = 0.35 / np.sqrt(links["key"].map(chosen["stays"]))
    size = links["effect"].abs().astype(float)
    strength = faint + (1 - faint) * (size / size.max()).fillna(0)
    lines = list(map(Link, "concept " + links["key"], "stay " + links["stay"].astype(str), strength))
    stays = [f"stay {stay}" for stay in seen.stays.index]
    lines += map(Link, stays, stays[1:], [1.0] * (len(stays) - 1))

    total = seen.links["key"].nunique()
    left_out = seen.links[~seen.links["key"].isin(chosen.index)].drop_duplicates("key")["kind"].value_counts()
    counts = ", ".join(f"{name.lower()} {left_out[kind]}" for kind, name in KIND_NAMES.items() if kind in left_out)
    notes = [f"Showing {len(chosen)} of {counted(total, 'concept')}."]
    if counts:
        notes.append(f"Left out: {counts}.")
    late, headings = seen.late[seen.late["kind"].isin(kinds)], []
    if len(late):
        shown = _chosen(late.assign(effect=np.nan), MOST_LATE)
        top = max(node.y for node in nodes) + 2 * ROW
        nodes += _late_nodes(shown, top, seen.calendar)
        headings = [(f"Not yet known at the prediction time ({len(shown)} of {len(late)})", top)]
    return GraphLayout(nodes, lines, headings, notes + seen.notes)
