"""What must hold of any tables and figures that are published."""

import re

from engine.figures.printing import PrintableFigure
from engine.reporting.latex import table_tex
from engine.research.blocks import Chart, Table

COUNTS = re.compile(r"patients|predictions|(rows|events)( removed)?|stays|with the outcome|links", re.I)


def small_counts(table):
    counts = table.frame[[name for name in table.frame if COUNTS.fullmatch(name)]].select_dtypes("number")
    if "Characteristic" in table.frame:  # in Table 1 a count has a share beside it, and the other numbers are medians
        shares = table.frame.filter(like=" share").rename(columns=lambda name: name.removesuffix(" share"))
        counts = table.frame[shares.columns].where(shares.notna())
    return int(((counts > 0) & (counts < 11)).sum().sum())


def assert_publishable(exhibits):
    """Gives the figures' titles. Each is drawn, which raises if it has anything that the export would leave out."""
    for named in (named for named in exhibits if isinstance(named.block, Table)):
        assert not small_counts(named.block), named.name
        assert not re.search(r"\b(nan|inf|NA)\b", table_tex(named.block, named.name)), named.name
    charts = {named.block.title: named.block for named in exhibits if isinstance(named.block, Chart)}
    for chart in charts.values():
        PrintableFigure.of(chart.figure).files(forms=())
    return set(charts)
