"""From format 1 to format 2."""

import pandas as pd

from engine.study import files
from engine.study.migrations.step import Json, Step
from engine.study.migrations.to2 import members, records

_TABLES = {files.STAYS: records.stays}


def _manifest(old: Json) -> Json:
    return records.manifest(old)


def _experiment(old: Json) -> Json:
    return {"setup" if key == "basis" else key: value for key, value in old.items()}


def _table(name: str, old: pd.DataFrame) -> pd.DataFrame:
    table = old.rename(columns={"visit": "stay"})
    return _TABLES[name](table) if name in _TABLES else table


TO_2 = Step(_manifest, _experiment, {files.STAYS: "records/visits.parquet"}, _table, members.state, records.EVENTS)
