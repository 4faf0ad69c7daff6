"""Exports that say something unclearly give the clean export's labels, fewer labels, or a refusal with the way on."""

import copy
import json
import re
from datetime import datetime

import numpy as np
import pandas as pd
import pytest

from engine import api
from engine.cohort.active_predictions import active_predictions
from engine.cohort.catalogue import offered_tasks
from engine.config import load_settings
from engine.errors import DataError, SettingsError
from engine.sources import Cutoff
from tests.engine.sources.eventful import (
    DAY,
    HL7,
    HOUR,
    ICD10,
    LOINC,
    as_fhir,
    concept,
    eventful_tables,
    labels_of,
    of_type,
    read_timeline,
    save_fhir,
)
from tests.engine.sources.hospital import Read, meds, omop, save

TABLES = eventful_tables()
STAYS = TABLES["stays"]
END = datetime.fromisoformat(STAYS["discharge_time"].max())
EPIC = "urn:oid:1.2.840.114350.1.13.0.1.7.10.698084."


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return labels_of(read_timeline(save(TABLES, tmp_path_factory.mktemp("clean"))))


def with_stays(stays, folder):
    return save(TABLES | {"stays": stays}, folder)


def count(timeline, issue):
    return Read(timeline.records).count(issue)


def settled(refusal, meanings):
    """The lines of mapping that a refusal prints, filled in."""
    lines = str(refusal.value).partition("\n\n")[2]
    return re.sub(r'"(.*)" = "\?"', lambda line: f'"{line[1]}" = "{meanings[line[1]]}"', lines)


def died(encounter):
    return "'exp'" in str(encounter["hospitalization"])


def as_epic(resources):
    for stay in of_type(resources, "Encounter"):
        urgency = {"EM": "Emergency", "EL": "Elective"}[stay.pop("priority")["coding"][0]["code"]]
        stay["class"] = {"system": "urn:oid:1.2.840.114350.1.72.1.7.7.10.696784.13260", "code": "4", "display": "HOV"}
        kinds = ("30", "Hospital Encounter"), ("18875", urgency), ("10110", "Inpatient")
        stay["type"] = [concept((EPIC + system, "1", display)) for system, display in kinds]


def as_oracle(resources):
    for stay in of_type(resources, "Encounter"):
        stay["class"] = {"system": f"{HL7}v3-NullFlavor", "code": "UNK"}
        stay["type"] = [concept(("https://fhir.cerner.com/x/codeSet/71", "309308", "Inpatient"))]
        stay["priority"]["coding"].insert(0, {"system": "urn:local", "code": "A", "display": "Direct"})
        stay["hospitalization"]["dischargeDisposition"]["coding"].insert(0, {"system": "urn:local", "code": "9"})
    for condition in of_type(resources, "Condition"):
        condition["code"]["coding"].insert(0, {"system": ICD10, "code": "Z79.01"})


def merged_every_way(resources):
    for number, stay in enumerate(stay for stay in of_type(resources, "Encounter") if stay["id"].endswith("-1")):
        patient = stay["subject"]["reference"].removeprefix("Patient/")
        old, stay["subject"] = resources[patient] | {"id": f"z{patient}"}, {"reference": f"Patient/z{patient}"}
        if number % 3 == 0:
            resources[old["id"]] = old | {
                "link": [{"type": "replaced-by", "other": {"reference": f"Patient/{patient}"}}]
            }
        else:
            resources[patient]["link"] = [{"type": "replaces", "other": stay["subject"]}]
            resources |= {old["id"]: old} if number % 3 == 1 else {}


def never_closed(resources):
    for stay in of_type(resources, "Encounter")[::5]:
        stay["status"] = "in-progress"


def split_under_a_missing_parent(resources):
    for stay in of_type(resources, "Encounter")[::7]:
        start, stay["partOf"] = (
            datetime.fromisoformat(stay["period"]["start"]),
            {"reference": f"Encounter/no-{stay['id']}"},
        )
        later = {"id": f"{stay['id']}b", "period": stay["period"] | {"start": (start + 30 * HOUR).isoformat()}}
        resources[later["id"]] = stay | later
        stay["period"]["end"] = (start + 20 * HOUR).isoformat()
        del stay["hospitalization"]


@pytest.mark.parametrize("change", [as_epic, as_oracle, merged_every_way, never_closed, split_under_a_missing_parent])
def test_fhir_as_servers_write_it_gives_the_clean_labels(change, clean, tmp_path):
    change(resources := as_fhir(TABLES))
    timeline = read_timeline(save_fhir(tmp_path, resources))
    assert labels_of(timeline) == clean
    assert (len(timeline), timeline.patient.max() + 1) == (len(STAYS), 90)
    assert bool(count(timeline, "Part of an encounter that the export lacks")) == (
        change is split_under_a_missing_parent
    )


@pytest.mark.parametrize("told_by", ["disposition", "date"])
def test_a_finished_stay_without_an_end_keeps_its_death(told_by, clean, tmp_path):
    resources = as_fhir(TABLES)
    for stay in filter(died, of_type(resources, "Encounter")[:-3]):
        end = stay["period"].pop("end")
        if told_by == "date":
            del stay["hospitalization"]
            resources[stay["subject"]["reference"].removeprefix("Patient/")]["deceasedDateTime"] = end
    timeline = read_timeline(save_fhir(tmp_path, resources), cutoff=Cutoff(END))
    assert timeline.finished.all() and timeline.died.sum() == (STAYS["died"] == "1").sum()
    deaths = {key for key, label in clean.items() if key[0] == "mortality" and label}
    assert deaths == {key for key, label in labels_of(timeline).items() if key[0] == "mortality" and label}


def test_of_two_copies_without_meta_the_further_one_counts_and_every_coding_is_read(tmp_path):
    first = as_fhir(TABLES)
    result, links = first["s0-0-K"], {key: first["s0-0-K"][key] for key in ("subject", "encounter")}
    result["code"] = concept((LOINC, "51990-0", "Basic metabolic"), (LOINC, "2823-3"))
    later = {"stay": first["s1-0"] | {"id": "extra", "status": "cancelled"}, "result": result | {"status": "corrected"}}
    first["s0-0-K"] = result | {"status": "preliminary", "valueQuantity": {"value": 7.5, "unit": "mEq/L"}}
    first["extra"] = later["stay"] | {"status": "in-progress", "period": {"start": "2024-02-20T10:00:00Z"}}
    first["home"] = links | {"resourceType": "MedicationRequest", "id": "home", "status": "active", "intent": "plan"}
    first["home"] |= {"authoredOn": result["effectiveDateTime"], "medicationCodeableConcept": {"text": "Bisoprolol"}}
    got = Read(read_timeline(save_fhir(tmp_path, later, first)).records)
    assert len(got.stays) == len(STAYS)
    assert got.of("s0-0", "lab")[["code", "value"]].to_numpy().tolist() == [["potassium", 4.25]]
    assert got.of("s0-0", "medication")["code"].tolist() == ["bisoprolol"]


@pytest.mark.parametrize(
    ("severity", "code", "refused"),
    [("error", "exception", True), ("warning", "too-costly", True), ("warning", "processing", False)],
)
def test_an_export_that_reports_a_loss_is_refused(severity, code, refused, tmp_path):
    outcome = {"resourceType": "OperationOutcome", "issue": [{"severity": severity, "code": code}]}
    folder = save_fhir(tmp_path, as_fhir(TABLES), {"outcome": outcome})
    if refused:
        with pytest.raises(DataError, match="says that it is incomplete"):
            read_timeline(folder)
    else:
        assert len(read_timeline(folder)) == len(STAYS)


def page(resources, **links):
    return {
        "resourceType": "Bundle",
        "link": [{"relation": relation, "url": f"https://fhir.example/{url}"} for relation, url in links.items()],
        "entry": [{"resource": resource} for resource in resources],
    }


def test_an_export_that_lacks_a_page_or_what_its_manifest_lists_is_refused(clean, tmp_path):
    resources = list(as_fhir(TABLES).values())
    (tmp_path / "1.json").write_text(json.dumps(page(resources[:-40], self="1", next="2")))
    with pytest.raises(DataError, match="leads to 1 page that it lacks"):
        read_timeline(tmp_path)
    (tmp_path / "2.json").write_text(json.dumps(page(resources[-40:], self="2")))
    manifest = {"transactionTime": str(END), "output": [{"type": "Encounter", "count": len(STAYS)}], "error": []}
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    assert labels_of(read_timeline(tmp_path)) == clean
    for change, cause in (
        ({"output": manifest["output"] * 2}, f"lists {2 * len(STAYS)} Encounter"),
        ({"error": [{"type": "OperationOutcome"}]}, "a file of errors"),
    ):
        (tmp_path / "manifest.json").write_text(json.dumps(manifest | change))
        with pytest.raises(DataError, match=cause):
            read_timeline(tmp_path)


@pytest.mark.parametrize(("code", "meaning"), [("EMER", "emergency"), ("AMB", "clinic")])
def test_a_visit_that_lasts_for_days_is_a_visit_only_if_the_mapping_says_so(code, meaning, clean, tmp_path):
    resources = as_fhir(TABLES)
    for stay in (changed := of_type(resources, "Encounter")[::4]):
        stay["class"] = {"system": f"{HL7}v3-ActCode", "code": code}
    with pytest.raises(DataError, match="a visit does not last for days") as refusal:
        read_timeline(save_fhir(tmp_path, resources))
    assert labels_of(read_timeline(tmp_path, settled(refusal, {meaning: "inpatient"}))) == clean
    assert len(read_timeline(tmp_path, settled(refusal, {meaning: meaning}))) == len(STAYS) - len(changed)


def test_a_death_at_home_in_the_destination_leaves_no_negative_label(clean, tmp_path):
    stays = STAYS.replace({"destination": {"hospice": "Expired at home"}})
    labels = labels_of(read_timeline(save(TABLES | {"stays": stays, "deaths": TABLES["deaths"][::2]}, tmp_path)))
    assert labels.items() < clean.items()


def test_an_unknown_code_after_which_patients_are_soon_back_is_no_readmission(clean, tmp_path):
    stays = STAYS.replace({"destination": {"leave of absence": "K9"}})
    assert labels_of(read_timeline(with_stays(stays, tmp_path))).items() < clean.items()


@pytest.mark.parametrize(
    ("mapping", "cause"),
    [
        ('[codes.destination]\nRIP = "deid"', "“deid” should be died, home"),
        ('[codes.died]\n"" = "died"', "every stay with that field empty"),
        ('[codes.died]\nD = "died"\nassume = ["adults"]', "to the top of the file"),
    ],
)
def test_a_meaning_that_cannot_be_meant_is_refused(mapping, cause, tmp_path):
    with pytest.raises(SettingsError, match=cause):
        read_timeline(with_stays(STAYS, tmp_path), mapping)


def test_local_fhir_codes_are_refused_with_the_lines_that_settle_them(clean, tmp_path):
    resources = as_fhir(TABLES)
    for stay in of_type(resources, "Encounter"):
        stay["class"] = {"system": "urn:local", "code": "17"}
        if died(stay):
            stay["hospitalization"] = {"dischargeDisposition": concept(("urn:local", "99", "CTB"))}
    with pytest.raises(DataError, match=r"The class in .* whether \d+ encounters are stays.*“17”") as classes:
        read_timeline(save_fhir(tmp_path, resources))
    mapping = settled(classes, {"17": "inpatient"})
    with pytest.raises(DataError, match=r"dischargeDisposition .* ended in death.*“CTB”") as outcomes:
        read_timeline(tmp_path, mapping)
    assert labels_of(read_timeline(tmp_path, f"{mapping}\n{settled(outcomes, {'CTB': 'died'})}")) == clean


@pytest.mark.parametrize(
    ("stays", "sentence", "meanings"),
    [
        (STAYS.drop(columns="died").replace({"died": "RIP"}), "Column destination.*“RIP”", {"RIP": "died"}),
        (STAYS.replace({"died": {"1": "D", "0": "A"}}), "Column died.*“A”.*“D”", {"A": "alive", "D": "died"}),
        (STAYS.replace({"died": {"0": ""}, "destination": {"home": ""}}), "Column died.*empty", {"": "alive"}),
    ],
    ids=["destination", "mark", "empty"],
)
def test_outcomes_that_are_not_understood_are_refused_with_the_lines_that_settle_them(
    stays, sentence, meanings, clean, tmp_path
):
    with pytest.raises(DataError, match=sentence) as refusal:
        read_timeline(with_stays(stays, tmp_path))
    assert labels_of(read_timeline(tmp_path, settled(refusal, meanings))) == clean


@pytest.mark.parametrize("layout", [omop, meds])
def test_every_layout_refuses_outcomes_that_it_does_not_understand(layout, tmp_path):
    stays = STAYS.assign(died="0").replace({"destination": {"died": "RIP"}})
    with pytest.raises(DataError, match=r"ended in death.*“RIP”"):
        read_timeline(save(layout(TABLES | {"stays": stays}), tmp_path))


def test_a_refusal_counts_stays_in_progress_on_both_sides(tmp_path):
    stays = STAYS.assign(died="perhaps")
    stays.loc[stays["admit_time"].idxmax(), ["discharge_time", "destination"]] = ""
    with pytest.raises(DataError, match=rf"whether {len(stays):,} of {len(stays):,} stays"):
        read_timeline(with_stays(stays, tmp_path))


def test_a_rare_value_is_never_quoted_and_costs_only_its_own_labels(clean, tmp_path):
    stays = STAYS.drop(columns="died")
    fatal = stays.index[stays["destination"] == "died"]
    stays.loc[fatal[0], "destination"] = "ask Dr Secret"
    timeline = read_timeline(with_stays(stays, tmp_path))
    assert labels_of(timeline).items() < clean.items()
    assert timeline.records.stays["unclear"].dropna().unique().tolist() == ["outcome of the stay unknown"]
    stays.loc[fatal[1:4], "destination"] = "RIP"
    with pytest.raises(DataError, match=r"“RIP” \(3\) and rarer values \(1\)") as refusal:
        read_timeline(with_stays(stays, tmp_path))
    assert "Secret" not in str(refusal.value)


def test_unknown_admission_types_and_diagnoses_refuse_only_the_tasks_that_rest_on_them(tmp_path):
    stays = STAYS.replace({"admission_type": {"emergency": "K1", "elective": "K2"}})
    save(TABLES | {"stays": stays, "diagnoses": TABLES["diagnoses"].replace({"I509": ""})}, tmp_path)
    tasks = api.inspect(tmp_path, population="all")["tasks"]
    assert tasks["readmission"]["rows"] and not tasks["readmission"]["refused"]
    assert '"K1" = "?"' in tasks["death-or-readmission"]["refused"]
    assert 'assume = ["other-diagnoses"]' in tasks["next-heart-failure"]["refused"]


def test_icd_codes_under_a_system_that_is_not_understood_are_not_taken_for_other_conditions(tmp_path):
    save(TABLES | {"diagnoses": TABLES["diagnoses"].assign(icd_version="Current list")}, tmp_path)
    assert "unknown system" in api.inspect(tmp_path, population="all")["tasks"]["next-heart-failure"]["refused"]


def test_diagnoses_of_many_missing_stays_are_refused_and_of_one_cost_its_patients_labels(clean, tmp_path):
    returns = STAYS.index[STAYS["stay_id"].str.endswith("-1")]
    with pytest.raises(DataError, match=rf"diagnoses of {len(returns)} stays that stays.csv lacks") as refusal:
        read_timeline(with_stays(STAYS.drop(returns), tmp_path))
    assert labels_of(read_timeline(with_stays(STAYS.drop(returns[:1]), tmp_path))).items() < clean.items()
    assert len(read_timeline(with_stays(STAYS.drop(returns), tmp_path), settled(refusal, {}))) < len(STAYS)


def test_hundreds_of_stays_without_a_death_give_no_task_about_death(tmp_path):
    stays = eventful_tables(patients=130)["stays"].assign(died=0).replace({"died": "home"})
    tasks = api.inspect(save({"stays": stays}, tmp_path), population="all")["tasks"]
    assert [
        name for name in ("mortality", "readmission", "ward-round") if "Nobody dies" in str(tasks[name]["refused"])
    ] == ["mortality", "ward-round"]


def test_infants_are_no_adults_and_many_stays_without_an_age_are_refused(clean, tmp_path):
    babies = STAYS[STAYS["stay_id"].str.endswith("-0") & (STAYS["destination"] == "home")][:8]
    babies = babies.assign(
        patient_id="b" + babies["patient_id"], age=["3 days", "<1", "6 wks", "11 months", "", "", "0", "2y"]
    )
    babies["admission_type"] = np.where(babies["age"] == "", "Newborn", "emergency")
    timeline = read_timeline(with_stays(pd.concat([STAYS, babies]), tmp_path))
    assert labels_of(timeline) == clean and sorted(timeline.records.stays["age"][:8]) == [0] * 7 + [2]
    ageless = STAYS.assign(age=STAYS["age"].mask(STAYS["patient_id"].str.endswith("7")))
    with pytest.raises(DataError, match="gives no age for") as refusal:
        read_timeline(with_stays(ageless, tmp_path))
    assert labels_of(read_timeline(tmp_path, settled(refusal, {}))) == clean


def admissions(times, kind):
    ids = [f"new{number}" for number in range(len(times))]
    return pd.DataFrame({"patient_id": ids, "stay_id": ids, "admit_time": times, "admission_type": kind, "age": 70})


@pytest.mark.parametrize(("kind", "expected_end"), [("elective", False), ("", False), ("elective", True)])
def test_booked_admissions_are_no_stays_and_move_no_end(kind, expected_end, clean, tmp_path):
    booked = admissions([END + 5 * HOUR + 9 * number * DAY for number in range(15)], kind)
    if expected_end:
        booked = booked.assign(discharge_time=booked["admit_time"] + 2 * DAY, died=0)
    timeline = read_timeline(with_stays(pd.concat([STAYS, booked]), tmp_path))
    assert (labels_of(timeline), timeline.follow_up_end, count(timeline, "Admission that is only booked")) == (
        clean,
        END,
        15,
    )


def test_a_planned_admission_is_real_as_far_as_results_go(tmp_path):
    planned = admissions([END + 3 * DAY, END + 20 * DAY], "elective")
    result = TABLES["labs"][:1].assign(patient_id="new0", stay_id="new0", time=END + 3 * DAY + HOUR)
    tables = TABLES | {"stays": pd.concat([STAYS, planned]), "labs": pd.concat([TABLES["labs"], result])}
    timeline = read_timeline(save(tables, tmp_path))
    assert timeline.records.stays["hadm_id"][~timeline.finished].tolist() == ["new0"]


def test_readmissions_are_followed_only_to_the_last_admission_of_an_export_chosen_by_admission_date(clean, tmp_path):
    chosen = STAYS[STAYS["admit_time"] < "2024-08-01"]
    long_stay = admissions([datetime(2024, 7, 30)] * 5, "emergency").assign(died=0)
    long_stay["discharge_time"] = [datetime(2024, 8, 10) + 4 * number * DAY for number in range(5)]
    labels = labels_of(read_timeline(save({"stays": pd.concat([chosen, long_stay])}, tmp_path)))
    returns = {key: label for key, label in labels.items() if key[0] == "readmission"}
    assert returns.items() <= clean.items() and max(time for _, _, time in returns) <= datetime(2024, 7, 2)


@pytest.mark.parametrize("date", ["", "2031-03-04", "2025-09-20", "2019-09-20"])
def test_a_death_with_an_empty_or_mistyped_date_takes_its_patient_off_the_list(date, tmp_path):
    latest = STAYS[STAYS["destination"] == "home"].sort_values("discharge_time")["patient_id"].iloc[-1]
    deaths = pd.concat([TABLES["deaths"], pd.DataFrame({"patient_id": [latest], "death_time": date})])
    task = offered_tasks(load_settings())["readmission"]
    for folder, tables in {"alive": TABLES, "dead": TABLES | {"deaths": deaths}}.items():
        timeline = read_timeline(save(tables, tmp_path / folder), cutoff=Cutoff(END))
        listed = timeline.records.stays["subject_id"][active_predictions(timeline, task)]
        assert (latest in set(listed)) == (folder == "alive")


def test_a_later_row_corrects_withdraws_or_finalises_a_result(tmp_path):
    revisions = {"s0-0": "F C", "s1-0": "P F", "s2-0": "F W", "s3-0": "X F", "s4-0": "F F", "s5-0": "F revu"}
    rows = [
        row._asdict()
        | {"status": status, "value": value, "result_time": datetime.fromisoformat(row.time) + value * HOUR}
        for row in TABLES["labs"].itertuples(index=False)
        for value, status in zip((3, 5), revisions.get(row.stay_id, "").split(), strict=False)
    ]
    labs = Read(read_timeline(save(TABLES | {"labs": pd.DataFrame(rows)}, tmp_path)).records).events.query(
        "kind == 'lab'"
    )
    assert labs.groupby("hadm_id")["value"].agg(list).to_dict() == {
        "s0-0": [5],
        "s1-0": [5],
        "s3-0": [5],
        "s4-0": [3, 5],
        "s5-0": [5],
    }
    assert ((labs["known_time"] - labs["taken_time"]) / HOUR == labs["value"]).all()


def test_dates_in_both_orders_are_settled_by_a_month_and_a_length_of_stay(tmp_path):
    times = STAYS[["admit_time", "discharge_time"]].apply(pd.to_datetime)
    mixed = {
        name: np.where(times.index % 2, column.dt.strftime("%d/%m/%Y %H:%M"), column.dt.strftime("%m/%d/%Y %H:%M"))
        for name, column in times.items()
    }
    length = (times["discharge_time"] - times["admit_time"]).dt.days + 1
    with_stays(STAYS.assign(**mixed, period=times["admit_time"].dt.strftime("%b-%y"), los=length), tmp_path)
    with pytest.raises(DataError, match="days_in_hospital"):
        read_timeline(tmp_path)
    mapping = """[stays]
        admit_time = { column = "admit_time", month = "period" }
        discharge_time = { column = "discharge_time", days_in_hospital = "los" }"""
    stays = read_timeline(tmp_path, mapping).records.stays.set_index("hadm_id").loc[STAYS["stay_id"]]
    np.testing.assert_array_equal(stays[list(times)], times)
    with_stays(STAYS.assign(**mixed, period=times["admit_time"].dt.strftime("%Y%m"), los=""), tmp_path)
    with pytest.raises(DataError, match=r"neither the day nor the month first.*discharge_time"):
        read_timeline(tmp_path)


def test_signs_of_two_people_under_one_id_or_one_under_two_are_findings(tmp_path):
    stays, returns = STAYS.copy(), STAYS.index[STAYS["stay_id"].str.endswith("-1")]
    stays.loc[returns[0], "sex"], stays.loc[returns[1], "age"] = "M", "41"
    roster = pd.DataFrame({"patient_id": ["p1", "p2", "p3"], "record_number": ["77", "77", "78"]})
    timeline = read_timeline(save(TABLES | {"stays": stays, "roster": roster}, tmp_path / "tables"))
    issues = "Patient with two sexes", "Age that runs backwards", "One record number under two ids"
    assert [count(timeline, issue) for issue in issues] == [1, 1, 2]
    resources = copy.deepcopy(as_fhir(TABLES))
    resources["p1"]["identifier"] = resources["p2"]["identifier"] = [{"system": "urn:mrn", "value": "77"}]
    assert count(read_timeline(save_fhir(tmp_path / "fhir", resources)), issues[2]) == 2


def test_with_dates_alone_the_task_states_its_rule_and_counts_the_deaths_that_it_removes(tmp_path):
    stays = STAYS[STAYS["stay_id"].str.endswith("-0")].assign(
        admit_time=STAYS["admit_time"].str[:10], died=0, destination="home"
    )
    nights = np.where(stays.index % 3, 4, 1)
    stays["discharge_time"] = (pd.to_datetime(stays["admit_time"]) + nights * np.timedelta64(1, "D")).dt.date
    stays = stays.assign(died=1 - stays.index % 2).drop(columns="destination")
    task = api.inspect(save({"stays": stays}, tmp_path), population="all")["tasks"]["mortality"]
    assert "still in hospital at the end of the day after admission" in task["event"]
    (step,) = [step for step in task["steps"] if step["events_removed"]]
    assert step["rule"] == "Still in hospital at the end of the day after admission"
    assert (step["events_removed"], task["positives"]) == (
        stays["died"][nights == 1].sum(),
        stays["died"][nights > 1].sum(),
    )


def test_eicus_blank_outcomes_have_no_label_and_its_nameless_drugs_are_named_by_their_codes(real):
    got = real("eicu-demo")
    assert got.count("Stay that may or may not have ended in death") == 25
    nameless = [
        f.rows for f in got.records.provenance.findings if (f.table, f.issue) == ("medication", "No code or name")
    ]
    assert nameless == [29_547 - 20_272]  # the other codes stand for several drugs, or are named by a single row


def test_a_common_code_never_takes_a_name_that_was_written_for_one_patient(tmp_path):
    resources = as_fhir(TABLES)
    for number, condition in enumerate(of_type(resources, "Condition")):
        pressure = condition["id"].endswith("I10")
        condition["code"]["text"] = "High pressure" if pressure and number else f"A note of Dr Secret's, {number}"
    names = read_timeline(save_fhir(tmp_path, resources)).records.codes["name"]
    assert "High pressure" in set(names) and not names.str.contains("Secret").any()
