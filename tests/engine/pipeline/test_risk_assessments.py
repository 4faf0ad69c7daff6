import json

import pandas as pd
import pytest
from fhir.resources.R4B.riskassessment import RiskAssessment as StrictAssessment
from fhirclient.models.riskassessment import RiskAssessment

from engine import api
from engine.errors import SettingsError
from engine.pipeline.prediction_files import check_destination, write_predictions
from tests.engine.mornings import DAYS, HOME


def checked(file):
    """fhirclient has R4's own structures. fhir.resources, at R4B, adds the patterns of ids and times."""
    resources = [json.loads(line) for line in file.read_text().splitlines()]
    for resource in resources:
        assert RiskAssessment(resource, strict=True).as_json() == resource
        StrictAssessment.model_validate(resource)
        for prediction in resource["prediction"]:
            assert prediction["whenPeriod"]["start"] == resource["occurrenceDateTime"]
            assert prediction["qualitativeRisk"]["text"] == f"{prediction['probabilityDecimal']:g}%"
    return resources


def test_a_mornings_risks_are_valid_r4_in_per_cent_and_name_nobody(mornings, tmp_path):
    data, out = mornings / f"{DAYS[0]:%F}" / "export", tmp_path / "risks.ndjson"
    table = api.predict(mornings / "study", data, out, as_of=DAYS[0], jobs=1).table
    found = {(each["code"]["text"], each["encounter"]["reference"]): each for each in checked(out)}
    assert len({each["id"] for each in found.values()}) == len(table)
    for row in table.itertuples():
        resource = found[row.task, f"Encounter/{row.hadm_id}"]
        (prediction,) = resource["prediction"]
        assert resource["subject"]["reference"] == f"Patient/{row.subject_id}"
        assert prediction["probabilityDecimal"] == pytest.approx(100 * row.risk, abs=1e-4)
        assert pd.Timestamp(resource["occurrenceDateTime"]).tz_localize(None) == row.prediction_time
        assert ("end" in prediction["whenPeriod"]) == (row.task == HOME) and row.warning in str(resource["note"])
    roster, text = pd.read_csv(data / "roster.csv.gz", dtype=str), out.read_text()
    assert not any(word in text for word in [*roster["name"], *roster["record_number"]])

    check_destination(out, overwrite=False)
    out.write_text(text + '{"resourceType": "Patient"}\n')
    with pytest.raises(SettingsError, match="holds something else"):
        check_destination(out, overwrite=False)


def test_odd_ids_stay_identifiers_and_a_tasks_codes_share_one_resource(past_study, tmp_path):
    row = {"subject_id": 'A/1 "x"', "hadm_id": "é_2", "prediction_time": pd.Timestamp("2150-01-02 03:04"), "study": "s"}
    row |= {"risk": 0.008, "low": 0.2, "high": 0.3, "warning": "", "in_population": True, "calibrated": True}
    outputs = [("drr", "ICD9:428"), ("drr", "ICD9:250"), ("repeat", "ICD9:428")]
    table = pd.DataFrame([row | {"task": "next-diagnoses", "model": model, "code": code} for model, code in outputs])
    write_predictions(table, past_study, tmp_path / "risks.ndjson")
    (resource,) = checked(tmp_path / "risks.ndjson")
    assert resource["subject"] == {"type": "Patient", "identifier": {"value": row["subject_id"]}}
    assert [each["outcome"]["text"] for each in resource["prediction"]] == ["ICD9:428", "ICD9:250"]
    assert resource["prediction"][0]["rationale"].startswith("An estimated 0.8% of such patients have this diagnosis")
    assert "synthetic" in resource["note"][0]["text"]
