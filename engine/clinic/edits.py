"""What can be changed in a what-if."""

from dataclasses import dataclass

import pandas as pd

from engine.clinic.patient import seen_by
from engine.graph.vocabulary import code_keys
from engine.study.reader import Study, remembered
from engine.wording.plain import KIND_NAMES, results


@dataclass(frozen=True)
class Choices:
    """Names by concept key, for the current stay."""

    removable: dict[str, str]
    addable: dict[str, str]
    measurable: dict[str, str]
    values: dict[str, float]
    """For each of `measurable`: the stay's result, or else a typical one."""


def _titles(codes: pd.DataFrame, detail: pd.Series) -> pd.Series:
    coded = (codes["system"] + " " + codes["code"]).where(codes["system"].str.startswith("ICD"), detail)
    titles = codes["name"] + (" (" + coded + ")").where(coded != "", "")
    return titles.mask(titles.duplicated(keep=False), titles + " [" + codes["code"] + "]")


@remembered
def _vocabulary(study: Study) -> pd.DataFrame:
    codes, levels = study.vocabulary.codes, study.vocabulary.levels
    typical = levels.dropna(subset="upper").groupby("key")["typical"].median()
    table = codes.assign(key=code_keys(codes), title=_titles(codes, codes["unit"])).join(typical, on="key")
    return table.set_index("key").sort_values("title")


def choices(study: Study, task: str, row: int) -> Choices:
    at, events, known = study.rows(task).iloc[row], seen_by(study, task, row), _vocabulary(study)
    now = events[events["linked"] & (events["stay"] == at["stay"])].set_index("key")
    now = now.sort_values("kind", key=lambda kinds: kinds.map(list(KIND_NAMES).index), kind="stable")
    present, measured = known.index.isin(now.index), known["typical"].notna()
    # Before discharge no stay has a diagnosis, so the model's answer to one would mean nothing.
    discharged = study.timeline.discharged[at["stay"]] <= at["prediction_time"]
    addable = known[~present & ~measured & known["kind"].isin(["medication", "procedure", *["diagnosis"] * discharged])]
    measurable = pd.concat([known[measured & present], known[measured & ~present & (known["kind"] == "lab")]])
    values = now["value"].reindex(measurable.index).fillna(measurable["typical"])

    def by_key(column: pd.Series) -> dict[str, str]:
        return dict(zip(column.index, column, strict=True))

    return Choices(
        removable=by_key(_titles(now, results(now).where(now["kind"] != "medication", ""))),
        addable=by_key(addable["title"]),
        measurable=by_key(measurable["title"]),
        values=dict(zip(values.index, values, strict=True)),
    )
