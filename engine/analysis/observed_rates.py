"""Predicted risks against observed rates: by calibration method, by subtype, and for the next stay's listed codes."""

import numpy as np
import pandas as pd

from engine.analysis.groupings import subtype_name
from engine.analysis.held_out import development, held_out, held_out_by_output, patients_of
from engine.analysis.reference_risks import output_names
from engine.analysis.stored_tables import stored
from engine.analysis.view import View
from engine.evaluation.calibration import Method, fit_calibrator
from engine.evaluation.estimate import Curve, estimate_table
from engine.evaluation.masking import is_small, pooled
from engine.evaluation.reliability import binned_reliability, compare_calibrators
from engine.evaluation.sample import rate
from engine.study.reader import Study

_RISK_EDGES = np.array([0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9])
_CODES_OF_A_KIND = 6


@stored("model", "output")
def calibration_methods(study: Study, view: View) -> pd.DataFrame:
    """An estimate table by `method` and `metric`: each is fitted on the calibration rows and judged on the held-out."""
    fitting, judged = development(study, view, "calibration"), held_out(study, view)
    arrays = fitting.scores.mean_logit, fitting.labels, judged.scores.mean_logit, judged.labels, judged.patients
    return compare_calibrators(*arrays, fitting.patients.weights)


def reliability_under(study: Study, view: View, method: Method) -> Curve:
    """The binned reliability that the held-out predictions would have if `method` calibrated them."""
    fitting, judged = development(study, view, "calibration"), held_out(study, view)
    calibrator = fit_calibrator(fitting.scores.mean_logit, fitting.labels, method, fitting.patients.weights)
    if calibrator.reason:
        return Curve(reason=calibrator.reason)
    risks = calibrator.risks(judged.scores.mean_logit)
    return binned_reliability(judged.labels, risks, judged.patients, masked=study.masked)


def rates_by_subtype(study: Study, view: View) -> pd.DataFrame:
    """The observed rate of each estimable `code`, with its mean `predicted` risk and whether that is `calibrated`."""
    rows = []
    for code, predictions in zip(study.task(view.task).outputs, held_out_by_output(study, view), strict=True):
        if not (predictions.sample.reason or (study.masked and predictions.has_small_count)):
            scores, observed = predictions.scores, rate(predictions.labels, predictions.patients)
            keys = {"code": subtype_name(code), "predicted": scores.risk.mean(), "calibrated": scores.calibrated}
            rows.append(({**keys, "metric": "rate"}, observed))
    return estimate_table(rows, ["code", "predicted", "calibrated", "metric"])


def listed_codes(study: Study, view: View) -> pd.DataFrame | None:
    """Each code that a held-out prediction lists, with its `kind` and `patient`. None if the study stores none.

    Only these are judged. The other codes' risks are nearly all close to 0, and would flatter any model.
    """
    ranked = study.tested_ranked(view.task, view.model)
    if "risk" not in ranked:
        return None
    kind = np.where(ranked["recurring"], "Recurring", "New")
    return ranked.assign(kind=kind, patient=patients_of(study, view.task, ranked["row"].to_numpy()).index)


def listed_rates(listed: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """How often `listed_codes` came, beside their mean `predicted` risk, in the groups with enough of both outcomes."""
    rows = []
    for values, group in listed.groupby(by):
        patients = group.groupby("happened")["patient"].nunique()
        if len(patients) == 2 and not is_small(patients).any():
            about = {"predicted": group["risk"].astype(float).mean(), "listed": len(group), "metric": "rate"}
            observed = rate(group["happened"].to_numpy(), group["patient"].to_numpy())
            rows.append((dict(zip(by, values, strict=True)) | about, observed))
    return estimate_table(rows, [*by, "predicted", "listed", "metric"])


def listed_rates_by_risk(listed: pd.DataFrame) -> pd.DataFrame:
    """`listed_rates` by `kind` and `bin` of risk. Neighbouring bins are pooled until they hold enough patients."""
    listed = listed.assign(bin=np.searchsorted(_RISK_EDGES, listed["risk"]))
    for _, of_kind in listed.groupby("kind"):
        bins, happened, patients = (of_kind[column].to_numpy() for column in ("bin", "happened", "patient"))
        listed.loc[of_kind.index, "bin"] = pooled(bins, happened, patients)[bins]
    return listed_rates(listed, ["kind", "bin"])


def listed_rates_by_code(study: Study, task: str, listed: pd.DataFrame) -> pd.DataFrame:
    """`listed_rates` of the codes of each `kind` that came most often, with their keys as `code`, and their `name`."""
    commonest = listed[listed["happened"]].value_counts(["kind", "output"]).groupby("kind").head(_CODES_OF_A_KIND)
    rates = listed_rates(listed.merge(commonest.reset_index()[["kind", "output"]]), ["kind", "output"])
    keys = [study.task(task).outputs[output] for output in rates.pop("output")]
    names = output_names(study, task).set_index("key")["name"].reindex(keys).fillna("")
    return rates.assign(code=keys, name=names.to_numpy())
