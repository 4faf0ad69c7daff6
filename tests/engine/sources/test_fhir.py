"""FHIR R4, as its specification has it, and as MIMIC and Synthea write it."""

import gzip
import json
import zipfile

import pandas as pd
import pytest

from engine import api
from engine.errors import DataError
from engine.schema import as_in_stay
from engine.sources import Conventions
from tests.engine.sources.hospital import read

IN_UTC = {"terminology": "standard", "conventions": Conventions(time_zone="UTC")}
SERVER = "https://records.example/r4"
ICD10, LOINC, UCUM = "http://hl7.org/fhir/sid/icd-10-cm", "http://loinc.org", "http://unitsofmeasure.org"


def concept(code, system=None, display=None):
    return {"coding": [{"system": system, "code": code, "display": display}]}


def ref(target):
    return {"reference": target}


def resource(kind, id, patient="Patient/a", of="Encounter/one", **elements):
    return {"resourceType": kind, "id": id, "subject": ref(patient), "encounter": of and ref(of), **elements}


def patient(id, **elements):
    return {"resourceType": "Patient", "id": id, "gender": "female", "birthDate": "1950-06-15", **elements}


def encounter(id, start, end, kind="IMP", status="finished", to=None, **elements):
    period = {"start": f"2020-{start}", "end": end and f"2020-{end}"}
    stay = {"class": {"code": kind}, "hospitalization": to and {"dischargeDisposition": concept(to)}}
    return resource("Encounter", id, of=None, status=status, period=period, **stay, **elements)


def condition(code, verified="confirmed", **elements):
    return resource("Condition", code, code=concept(code, ICD10), verificationStatus=concept(verified), **elements)


def potassium(id, value, time="2020-01-03T06:00:00Z", status="final", comparator=None, **elements):
    quantity = {"value": value, "comparator": comparator, "unit": "millimole", "system": UCUM, "code": "mmol/L"}
    result = {"code": concept("2823-3", LOINC), "valueQuantity": quantity, "effectiveDateTime": time}
    return resource("Observation", id, status=status, **result, **elements)


def order(id, drug, status="active", intent="order", **elements):
    named = {"medicationReference": ref(drug)} if drug[0] in "#M" else {"medicationCodeableConcept": {"text": drug}}
    given = {"status": status, "intent": intent, "authoredOn": "2020-01-03T08:00:00Z"}
    return resource("MedicationRequest", id, **given, **named, **elements)


def pressure(code, value):
    return {"code": concept(code, LOINC), "valueQuantity": {"value": value, "system": UCUM, "code": "mm[Hg]"}}


EXPORT = [
    patient("a", identifier=[{"system": "urn:mrn", "value": "77"}]),
    patient("old-a", link=[{"type": "replaced-by", "other": ref("Patient/a")}]),
    patient("b", birthDate="1940", deceasedDateTime="2020-03-20"),
    patient("c", deceasedBoolean=True),
    encounter(
        "one",
        "01-02T05:00:00-05:00",
        "01-06T13:00:00+01:00",
        to="hosp",
        diagnosis=[{"condition": ref("Condition/N18.3")}],
    ),
    encounter("ward", "01-03T10:00:00Z", "01-05T10:00:00Z", "ACUTE", partOf=ref("Encounter/one")),
    encounter("bed", "01-04T10:00:00Z", "01-05T10:00:00Z", "AMB", partOf=ref("Encounter/ward")),
    encounter("door", "01-02T07:00:00Z", "01-02T10:00:00Z", "EMER", partOf=ref("Encounter/one")),
    encounter("boarded", "01-15T07:00:00Z", "01-17T10:00:00Z", "EMER", to="home"),
    encounter("clinic", "01-20T07:00:00Z", "01-20T08:00:00Z", "AMB"),
    encounter("void", "01-22T07:00:00Z", "01-24T08:00:00Z", status="entered-in-error"),
    encounter("off", "01-25T07:00:00Z", "01-26T08:00:00Z", status="cancelled"),
    encounter("soon", "04-25T07:00:00Z", None, status="planned"),
    encounter("vague", "02", "02"),
    encounter("now", "03-20T07:00:00Z", "03-30T07:00:00Z", status="in-progress", patient="Patient/old-a"),
    encounter("b1", "03-01T07:00:00Z", None, status="in-progress", patient="Patient/b", meta={"versionId": "9"}),
    encounter("b1", "03-01T07:00:00Z", "03-05", patient="Patient/b", meta={"versionId": "10"}, priority=concept("EL")),
    encounter("c1", "02-01T07:00:00Z", "02-05T07:00:00Z", patient="Patient/c", partOf=ref("Encounter/one")),
    encounter("d1", "03-01T07:00:00Z", "03-05T07:00:00Z", patient="Patient/d", to="exp"),
    encounter("e1", "03-19T07:00:00Z", None, patient="Patient/e"),
    condition("I50.23", of=f"{SERVER}/Encounter/bed/_history/2"),
    condition("N18.3", of=None),
    condition("R07.9", of="Encounter/door"),
    condition("E11.9", of=None, onsetDateTime="2001", recordedDate="2020-02"),
    condition("J18.9", "refuted"),
    condition("J44.9", "entered-in-error"),
    condition("I21.4", "differential"),
    condition("I48.0", of="Encounter/void"),
    resource(
        "Procedure", "p", status="completed", code=concept("33208", "http://www.ama-assn.org/go/cpt", "Pacemaker")
    ),
    resource("Procedure", "q", status="completed", code=concept("x1", "http://clinic.example/codes/theatre")),
    resource("Procedure", "r", status="not-done", code={"text": "Dialysis"}),
    potassium("k1", 3.1, "2020-01-03T01:00:00-05:00", issued="2020-01-03T07:30:00Z", interpretation=[concept("L")]),
    potassium("k2", 9, comparator=">=", referenceRange=[{"high": {"value": 5.1}}], of="urn:uuid:ward"),
    potassium("k3", 4.3, "2020-01-04", of=None, patient="Patient?identifier=urn:mrn|77"),
    potassium("k4", 4.4, meta={"lastUpdated": "2020-01-03T09:00:00+02:00"}),
    potassium("k4", 4.5, status="corrected", meta={"lastUpdated": "2020-01-03T08:00:00Z"}),
    potassium("k5", 5.5, status="entered-in-error"),
    potassium("k6", 5.6, status="cancelled"),
    potassium("k7", 5.7, modifierExtension=[{"url": "urn:doubt"}]),
    potassium("k8", 5.8, of="Encounter/void"),
    resource(
        "Observation",
        "bp",
        status="final",
        effectivePeriod={"end": "2020-01-02T08:00:00Z"},
        of="Encounter/door",
        code=concept("85354-9", LOINC),
        component=[pressure("8480-6", 92), pressure("8462-4", 60)],
    ),
    {"resourceType": "Medication", "id": "m", "code": concept("197361", "rxnorm", "Amlodipine 5 MG Oral Tablet")},
    order("o1", "Medication/m"),
    order("o2", "#m", contained=[{"resourceType": "Medication", "id": "m", "code": {"text": "Furosemide"}}]),
    order("o3", "#m", "stopped", contained=[{"resourceType": "Medication", "id": "m", "code": {"text": "Aspirin"}}]),
    order("o4", "digoxin", "cancelled"),
    order("o5", "warfarin", intent="proposal"),
    order("o6", "heparin", doNotPerform=True),
]


def without_nulls(value):
    if isinstance(value, dict):
        return {key: without_nulls(each) for key, each in value.items() if each is not None}
    return list(map(without_nulls, value)) if isinstance(value, list) else value


def ndjson(resources):
    return "".join(json.dumps(without_nulls(each)) + "\n" for each in resources).encode()


def bundle(resources, server=SERVER, *more):
    entries = [{"fullUrl": f"{server}/{each['resourceType']}/{each['id']}", "resource": each} for each in resources]
    return json.dumps(without_nulls({"entry": [*entries, *more], "resourceType": "Bundle"}), indent=1)


@pytest.fixture(scope="module")
def bulk(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bulk")
    for kind in {each["resourceType"] for each in EXPORT}:
        lines = ndjson(each for each in EXPORT if each["resourceType"] == kind)
        (folder / f"1.{kind}.ndjson.gz").write_bytes(gzip.compress(lines))
    (folder / "Binary.ndjson").write_bytes(ndjson([{"resourceType": "Binary"}]))
    (folder / "manifest.json").write_text('{"output": []}')
    return read(folder, **IN_UTC)


def test_only_inpatient_encounters_that_happened_are_stays(bulk):
    stays = bulk.stays.set_index("hadm_id")
    assert stays["subject_id"].to_dict() == {"one": "a", "now": "a", "b1": "b", "c1": "c", "d1": "d", "e1": "e"}
    assert stays.loc["one", ["admit_time", "discharge_time", "destination", "age", "sex"]].tolist() == [
        pd.Timestamp("2020-01-02 10:00"), pd.Timestamp("2020-01-06 12:00"), "hospice", 69, "F",
    ]  # fmt: skip
    assert stays.index[stays["discharge_time"].isna()].tolist() == ["now"]
    assert stays.index[stays["discharge_missing"]].tolist() == ["e1"]
    assert stays.loc[["one", "b1", "c1"], "unplanned"].tolist() == [True, False, pd.NA]
    visits = bulk.events.query("system == 'context visit'")
    assert visits[["hadm_id", "code"]].to_numpy().tolist() == [["now", "clinic"], ["now", "emergency"]]
    assert bulk.records.provenance.ignored_files == ["Binary.ndjson"]


def test_a_death_comes_from_the_disposition_or_the_patient_and_one_without_a_date_ends_follow_up(bulk):
    stays = bulk.stays.set_index("hadm_id")
    assert stays.index[stays["died"]].tolist() == ["d1"]
    assert stays.loc["b1", "patient_death"] == pd.Timestamp("2020-03-20 23:59:59")
    assert stays.loc["c1", "deaths_known_until"] == stays.loc["c1", "discharge_time"]


def test_conditions_and_procedures_are_those_that_stand(bulk):
    assert bulk.of("one", "diagnosis")["code"].tolist() == ["I5023", "N183"]
    assert bulk.of("one", "procedure")[["system", "code"]].to_numpy().tolist() == [["CPT", "33208"], ["THEATRE", "x1"]]
    history = bulk.events.query("system == 'diagnosis ICD10'").set_index("code")["known_time"].astype(str)
    assert history.to_dict() == {"R079": "2020-01-02 10:00:00", "E119": "2020-02-29 23:59:59"}


def test_results_keep_their_bounds_flags_and_times_and_panels_give_their_parts(bulk):
    labs = bulk.of("one", "lab").sort_values("value")
    assert labs["value"].tolist() == pytest.approx([3.1, 4.3, 4.5, 9])
    assert labs["known_time"].dt.strftime("%d %H:%M").tolist() == ["03 07:30", "04 23:59", "03 06:00", "03 06:00"]
    assert (labs["bound"].tolist(), labs["abnormal"].tolist()) == ([0, 0, 0, 1], [True, False, False, True])
    assert dict(bulk.of("one", "vital")[["code", "value"]].to_numpy()) == {
        "systolic-pressure": 92,
        "diastolic-pressure": 60,
    }


def test_orders_are_named_by_their_own_medication(bulk):
    assert bulk.of("one", "medication")["code"].tolist() == ["amlodipine", "aspirin", "furosemide"]


def test_bundles_in_an_archive_read_as_bulk_files_do(bulk, tmp_path):
    elsewhere = potassium("k9", 6.9, of=None, patient="https://other.example/r4/Patient/a")
    deleted = {"request": {"method": "DELETE", "url": "Observation/k10"}}
    with zipfile.ZipFile(tmp_path / "export.zip", "w") as archive:
        archive.writestr("1.json", bundle([*EXPORT[:25], elsewhere, potassium("k10", 7)]).encode("utf-16"))
        archive.writestr("2.json.gz", gzip.compress(bundle(EXPORT[20:], SERVER, deleted).encode("utf-8-sig")))
    read(tmp_path / "export.zip", tmp_path, **IN_UTC).assert_same(bulk)


def test_bulk_files_in_windows_1252_are_read_as_tables_are(tmp_path):
    lines = (json.dumps(without_nulls(item), ensure_ascii=False) for item in [*STAY, order("o", "Théophylline")])
    (tmp_path / "x.ndjson").write_text("\n".join(lines), encoding="cp1252")
    assert read(tmp_path).of("one", "medication")["code"].tolist() == ["théophylline"]


STAY = [EXPORT[0], EXPORT[4]]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("x.ndjson", ndjson(STAY) + b'{"id": "secret", \n' + ndjson(STAY), "Line 3 of x.ndjson is not one whole"),
        ("x.ndjson.gz", gzip.compress(ndjson(STAY))[:-6], "x.ndjson.gz is damaged"),
        ("x.json", bundle(STAY).replace('"female"', "secret").encode(), "x.json is not FHIR's JSON on line 8"),
        (
            "x.ndjson",
            ndjson([*STAY, encounter("e", "secret", None)]),
            "in x.ndjson, on line 3, has a value that is not a date",
        ),
        ("x.ndjson", ndjson(STAY[:1]), "no Encounter"),
        ("x.ndjson", ndjson([resource("Encounter", "e", actualPeriod={"start": "2020"})]), "not those of FHIR R4"),
        ("x.json", (bundle(STAY) + bundle(STAY, "https://other.example")).encode(), "several servers"),
    ],
    ids=["line", "gzip", "bundle", "time", "no stays", "R5", "two servers"],
)
def test_what_cannot_be_read_is_refused_without_quoting_it(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(DataError, match=message) as error:
        read(tmp_path)
    assert "secret" not in str(error.value)


def test_the_demo_on_fhir_has_the_demos_stays_and_labels(real_data):
    fhir, tables = (api.inspect(real_data / name, population="all") for name in ("mimic4-demo-fhir", "mimic4-demo"))
    assert [fhir[key] for key in ("patients", "visits", "deaths", "heart_failure_visits")] == [100, 275, 15, 61]
    for task in "mortality", "readmission", "death-or-readmission", "ward-round":
        split_by_id = dict.fromkeys(["test_rows", "test_positives"])  # the two forms give patients other ids
        assert fhir["tasks"][task] | split_by_id == tables["tasks"][task] | split_by_id


def test_synthea_has_the_heart_failure_panels_measurements(real_data, tmp_path):
    codes = as_in_stay(read(real_data / "synthea-fhir", tmp_path, terminology="standard").records.codes)
    shared = set(codes.query("system == 'measure'")["code"])
    assert {"ejection-fraction", "systolic-pressure", "diastolic-pressure", "nt-probnp", "weight"} <= shared
