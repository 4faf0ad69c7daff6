"""When each input counts as known, and whether the records say so or their mapping only declares it.

A declared time shows in the events themselves: all of an input's lie at one distance from the admission or discharge.
"""

import numpy as np
import pandas as pd

from engine.schema import BILLED_KINDS, counts_home_days
from engine.study.reader import Study
from engine.wording import elapsed

_RUNS, _STAYS_A_RUN = 10, 200
_FEWEST_STAYS, _NEARLY_ALL = 5, 0.95
_AT_ADMISSION, _AT_DISCHARGE, _OWN_TIME = "At admission", "At discharge", "When recorded"


def _sampled_events(study: Study) -> pd.DataFrame:
    """Return the events of some runs of stays, each with its time from the `admission` and from the `discharge`."""
    stride, timeline = max(_STAYS_A_RUN, len(study.stays) // _RUNS), study.timeline
    runs = (
        study.records.events(start, start + _STAYS_A_RUN, ["stay", "code_id", "known_time"]).to_pandas()
        for start in range(0, len(study.stays), stride)
    )
    events: pd.DataFrame = pd.concat(runs, ignore_index=True)
    stay, known = events["stay"].to_numpy(), events["known_time"].to_numpy("datetime64[us]")
    return events.assign(admission=known - timeline.admitted[stay], discharge=known - timeline.discharged[stay])


def _fixed_time(events: pd.DataFrame) -> str:
    """Return the one time in their stays at which nearly all of some events became known, in words, or else
    `_OWN_TIME`. A delay after the admission may be cut short by the discharge."""
    before_discharge = events["admission"].to_numpy()[events["discharge"].to_numpy() != np.timedelta64(0)]
    for start, delays in ("discharge", events["discharge"].to_numpy()), ("admission", before_discharge):
        distinct, counts = np.unique(delays, return_counts=True)
        delay = pd.Timedelta(distinct[counts.argmax()])
        if 1 - (len(delays) - counts.max()) / len(events) >= _NEARLY_ALL:
            side = "after" if delay > pd.Timedelta(0) else "before"
            return f"{elapsed(abs(delay)).capitalize()} {side} {start}" if delay else f"At {start}"
    return _OWN_TIME


def input_times(study: Study, input_of_code: np.ndarray, kinds: pd.Series) -> pd.DataFrame:
    """Return, for inputs of these kinds, when each is `known` in words, and whether that is only `declared`. One that
    is too rare to tell by is taken to be like the rest of its kind."""
    codes, events = study.codes, _sampled_events(study)
    events["input"] = input_of_code[events["code_id"]]
    events = events[(kinds != "outside").to_numpy()[events["input"]]]
    by_kind = {kind: _fixed_time(of_kind) for kind, of_kind in events.groupby(kinds.to_numpy()[events["input"]])}
    known = kinds.map(by_kind | {"outside": _OWN_TIME, "history": _AT_ADMISSION}).fillna(_OWN_TIME).astype(str)
    common = events[events.groupby("input")["stay"].transform("nunique") >= _FEWEST_STAYS]
    by_input = {number: _fixed_time(of_input) for number, of_input in common.groupby("input")}
    known.update(pd.Series(by_input, dtype=str))

    facts = (codes["system"] == "context").to_numpy()  # their times are the stay's own
    at_end = codes["code"].str.match("stay_days|destination:").to_numpy()
    times = np.select([counts_home_days(codes), at_end], ["Each morning", _AT_DISCHARGE], _AT_ADMISSION)
    known[input_of_code[facts]] = times[facts]
    by_rule = kinds.index.isin(input_of_code[facts]) | (kinds == "history")
    if study.manifest.provenance.is_registry:
        return pd.DataFrame({"known": "At baseline", "declared": ~by_rule})
    by_rule |= kinds.isin(BILLED_KINDS) & (known == _AT_DISCHARGE)
    declarable = (known != _OWN_TIME) & ~known.str.contains(" before ")  # a mapping counts only forwards
    return pd.DataFrame({"known": known, "declared": declarable & ~by_rule})
