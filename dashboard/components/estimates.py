"""Figures that may be missing for want of data, shown with the reason."""

import streamlit as st

from dashboard.components.text import plain
from engine.evaluation.estimate import LEVEL, Curve, Estimate


def estimate_text(estimate: Estimate, form: str = ".2f") -> str:
    """Such as "0.74 (0.70 to 0.78)", or the reason that there is no figure."""
    if estimate.value is None:
        return estimate.reason or "Not estimable."
    interval = "" if estimate.low is None else f" ({estimate.low:{form}} to {estimate.high:{form}})"
    return f"{estimate.value:{form}}{interval}"


def show_estimate(label: str, estimate: Estimate, form: str = ".2f", help: str | None = None) -> None:
    """A card with the figure, its interval and any caution."""
    with st.container(border=True, gap=None, height="stretch"):
        st.metric(plain(label), "–" if estimate.value is None else f"{estimate.value:{form}}", help=help)
        interval = (
            "" if estimate.low is None else f"{LEVEL:.0%} interval {estimate.low:{form}} to {estimate.high:{form}}."
        )
        st.caption(plain(" ".join(filter(None, [interval, estimate.reason, estimate.caution]))))


def drawable(curve: Curve) -> bool:
    """Whether a curve has points. Shows the reason if not, and its caution if so."""
    if curve.reason:
        st.info(plain(curve.reason))
    elif curve.caution:
        st.caption(plain(curve.caution))
    return not curve.reason
