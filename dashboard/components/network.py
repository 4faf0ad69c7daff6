"""Draw a `GraphLayout` with pyvis, in a page of our own: pyvis's loads outside files and leaves text unescaped."""

from dataclasses import asdict
from functools import cache
from importlib.resources import files

import streamlit as st
from jinja2 import Template
from pyvis.network import Network

from dashboard.components.text import plain, templates
from engine.clinic.graph_layout import GraphLayout
from engine.figures.theme import GREY, KIND_COLOURS

SHAPES = {
    "diagnosis": "diamond",
    "procedure": "triangle",
    "context": "hexagon",
    "lab": "dot",
    "medication": "square",
    "vital": "triangleDown",
    "outside": "star",
}
_SMALLEST, _LARGEST = 5, 13
_MARGIN = 30

LegendKey = tuple[str, str, bool]
"""A line of the legend: its words, the kind of node, and whether that is hollow."""


@cache
def _page() -> Template:
    library = (files("pyvis") / "lib/vis-9.1.2/vis-network.min.js").read_text(encoding="utf-8")
    return templates().get_template("network.html", globals={"library": library})


def network_html(layout: GraphLayout, legend: list[LegendKey]) -> str:
    network = Network(directed=True)  # undirected edges take quadratic time to add
    for node in layout.nodes:
        stay = node.kind == "stay"
        network.add_node(
            node.id,
            label=node.caption if stay else " ",
            shape="box" if stay else SHAPES[node.kind],
            size=float(_SMALLEST + (_LARGEST - _SMALLEST) * node.weight**0.5),
            **{name: value for name, value in asdict(node).items() if name not in ("id", "weight")},
        )
    for link in layout.links:
        network.add_edge(link.source, link.target, strength=float(link.strength))
    heights = [node.y for node in layout.nodes]
    frame = {"top": min(heights) - _MARGIN, "bottom": max(heights) + _MARGIN, "headings": layout.headings}
    look = {"colours": dict([*KIND_COLOURS.items(), ("stay", GREY)]), "shapes": SHAPES, "legend": legend}
    return _page().render(nodes=network.nodes, edges=network.edges, frame=frame, **look)


def show_network(layout: GraphLayout, legend: list[LegendKey], alt: str) -> None:
    st.iframe(network_html(layout, legend), alt=alt)
    st.caption(plain(" ".join(layout.notes)))
