"""The canonical tables."""

import pandas as pd
import pyarrow.compute as pc

EVENTS = {"stay": pc.field("visit")}


def stays(old: pd.DataFrame) -> pd.DataFrame:
    return old
