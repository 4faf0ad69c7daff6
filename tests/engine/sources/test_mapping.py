import re
import shutil
import tomllib
from pathlib import Path

import pandas as pd
import pytest

from engine import api
from engine.cohort.outputs import in_condition, subtype_keys
from engine.config import load_settings
from engine.errors import HeartGraphError, SettingsError
from engine.pipeline.prepare import prepare
from engine.sources import fingerprint, read_records
from engine.sources.mapping.document import SourceMapping
from engine.sources.mapping.extracting import layout_of
from tests.engine.sources.hospital import TIDY, mimic4, read, save, table

DOCS = Path(__file__).parents[3] / "docs"
EXAMPLE = re.search(r"```toml\n(.*?)```", (DOCS / "guides" / "your-own-records.md").read_text(), re.DOTALL)[1]
STAYS = """
[stays]
file = "visits"
patient_id = "P"
stay_id = "V"
admit_time = "In"
discharge_time = "Out"
died = "Dead"
"""
VISITS = """
    P,V,In,Out,Dead,K,DM,Day,Clock
    a,1,2020-01-02 10:00,2020-01-06 12:00,0,4.5,1,2020-01-03,930
    b,2,2020-01-03 10:00,2020-01-03 12:00,1,ND,0,2020-01-03,11:15
    c,3,2020-01-04 10:00,,0,3.5,1,,"""


def mapped(folder, mapping, **tables):
    save({name: table(rows) if isinstance(rows, str) else rows for name, rows in tables.items()}, folder / "data")
    (folder / "data" / "mapping.toml").write_text(mapping)
    return read_records(folder / "data", folder / "events.parquet")


def events(records):
    """Each as its stay's id, its name, when it was known, and its value."""
    rows = records.scan().to_table().to_pandas().join(records.codes, on="code_id").join(records.stays, on="stay")
    rows = rows[rows["kind"] != "context"]
    values = rows["value"].astype(float).round(2).astype(object).where(rows["value"].notna(), None)
    return set(zip(rows["hadm_id"], rows["name"], rows["known_time"].dt.strftime("%d %H:%M"), values, strict=True))


def test_the_manuals_example_goes_from_a_draft_to_a_study(tmp_path):
    data = shutil.copytree(DOCS / "mapping-example", tmp_path / "cardiology")
    draft = api.map(data)
    text = draft.file.read_text()
    assert draft.found_by_itself
    assert '# sex = { column = "Sex", values = { 1 = "?", 2 = "?" } }' in text
    assert not re.search(r"H0\d|/202", text)
    drafted = api.inspect(data, task="mortality")
    assert {"BNP", "Creatinine"} <= set(drafted["unrecognised_tests"])
    with pytest.raises(SettingsError, match="--overwrite"):
        api.map(data)

    assert len(EXAMPLE.splitlines()) < 40
    draft.file.write_text(EXAMPLE)
    study = api.train(data, tmp_path / "study", model="logistic", members=2, text_model="none", jobs=1)
    counts = len(study.stays), study.stays["died"].sum(), study.timeline.heart_failure.sum()
    assert counts == (drafted["visits"], drafted["deaths"], drafted["heart_failure_visits"]) == (416, 47, 287)
    assert list(study.tasks) == ["mortality", "readmission", "heart-failure"]
    assert {"creatinine", "bnp", "ejection-fraction", "systolic-pressure"} <= set(study.codes["code"])


def test_a_warehouse_under_its_own_names_gives_the_clinics_records(tmp_path, tidy):
    stays, labs = TIDY["stays"], TIDY["labs"]
    tables = {
        "Enc'; --": stays.drop(columns="sex").rename(columns={"patient_id": 'PAT "ID"', "admit_time": "ADM"}),
        "people": stays[["patient_id", "sex"]].replace({"sex": {"F": "1.0", "M": "x'); DROP TABLE stays; --"}}),
        "dx": TIDY["diagnoses"].drop(columns=["patient_id", "icd_version"]),
        "px": TIDY["procedures"],
        "orders": pd.concat([TIDY["medications"], TIDY["medications"].assign(drug="Never given", route="none")]),
        "a/results": labs[:2].replace({"test": {"Potassium": "K+"}}),
        "b/results": labs[2:],
    }
    results = 'patient_id = "patient_id"\ntest = "test"\nvalue = "value"\nif_present = ["stay_id", "time", "unit"]'
    save(tables, tmp_path / "data")
    (tmp_path / "data" / "Mapping.toml").write_text(f"""
        [Stays]
        file = "enc'; --.csv"
        join = {{ file = "PEOPLE", on = {{ 'pat "id"' = "patient_id" }} }}
        Patient-ID = 'pat "id"'
        admit_time = "adm"
        discharge_time = "Discharge time"
        sex = {{ column = "sex", values = {{ 1 = "F", "X'); drop table stays; --" = "M" }} }}
        if_present = ["stay_id", "died", "age", "admission_type", "admission_source", "destination"]
        [diagnoses]
        file = "dx"
        stay_id = "stay_id"
        code = "icd_code"
        system = "ICD-9"
        [procedures]
        icd_version = "icd_version"
        icd_code = "icd_code"
        file = "px"
        stay_id = "stay_id"
        [medications]
        file = "orders"
        skip = {{ drug = "never given" }}
        drug = "drug"
        if_present = ["patient_id", "stay_id", "time", "route"]
        [[labs]]
        file = "a/results.csv"
        {results}
        [[labs]]
        file = 'b\\results'
        {results}
        [tests]
        "k+" = "Potassium"
        """)
    got = read(tmp_path / "data", tmp_path)
    pd.testing.assert_frame_equal(got.records.stays, tidy().records.stays)
    pd.testing.assert_frame_equal(got.records.codes, tidy().records.codes)
    assert got.records.scan().to_table().equals(tidy().records.scan().to_table())


def test_each_column_is_known_when_the_mapping_says_and_otherwise_at_discharge(tmp_path):
    wide = """
        [stays.labs]
        K = "Late"
        Early = { column = "K", known = "admission + 6h" }
        "It's $1 {x}" = { column = "Dead", known = { column = "Day", clock = "Clock" } }
        Short = { column = "Dead", known = "admission + 1d", values = { 0 = "" } }
        [stays.diagnoses]
        DM = "Heart failure"
        [stays.procedures]
        DM = { code = "5-377.1", system = "OPS", known = "admission" }
        [roster]
        file = "visits"
        patient_id = "P"
        bed = "V"
        """
    records = mapped(tmp_path, f'missing = "nd"\n{STAYS}{wide}', visits=VISITS)
    assert events(records) == {
        ("1", "Late", "06 12:00", 4.5),
        ("1", "Early", "02 16:00", 4.5),
        ("3", "Early", "04 16:00", 3.5),
        ("1", "It's $1 {x}", "03 09:30", 0),
        ("2", "It's $1 {x}", "03 11:15", 1),
        ("2", "Short", "03 12:00", 1),
        ("1", "Heart failure", "06 12:00", None),
        ("2", "None of the listed diagnoses", "03 12:00", None),
        ("1", "OPS 5-377.1", "02 10:00", None),
        ("3", "OPS 5-377.1", "04 10:00", None),
    }
    assert list(records.roster["bed"]) == ["1", "2", "3"]


def test_codes_without_a_stay_id_find_their_stay_and_wait_for_its_discharge(tmp_path):
    sections = """
        [[diagnoses]]
        file = "visits"
        patient_id = "P"
        name = { column = "DM", values = { 1 = "Diabetes", 0 = "" } }
        [[diagnoses]]
        file = "bills"
        patient_id = "P"
        time = "At"
        name = "What"
        """
    mapping = STAYS.replace('stay_id = "V"', "") + sections
    records = mapped(tmp_path, mapping, visits=VISITS, bills="P,At,What\na,2020-01-02 10:00,Shock")
    assert events(records) == {("a-20200102T100000", name, "06 12:00", None) for name in ("Diabetes", "Shock")}


def test_offsets_stand_in_for_dates(tmp_path):
    mapping = """
        [stays]
        file = "visits"
        patient_id = "P"
        stay_id = "V"
        admit_time = { column = "In", offset = "days", since = 1899-12-30 }
        discharge_time = { column = "Days", offset = "days", since = "admission" }
        destination = { column = "To", values = { 20 = "died" } }
        [diagnoses]
        file = "visits"
        stay_id = "V"
        code = ["DX1", "DX2"]
        system = "ICD"
        [wide]
        file = "chart"
        stay_id = "V"
        time = { column = "At", minus = "Zero", offset = "minutes", since = "admission" }
        vitals.HR = "Heart rate"
        """
    visits = "P,V,In,Days,To,DX1,DX2\na,1,43832.5,3,20,4280,V586\nb,2,43833.25,1.5,7,I10,"
    records = mapped(tmp_path, mapping, visits=visits, chart="V,At,Zero,HR\n1,30,-60,88\n9,0,0,70")
    assert list(records.stays["died"]) == [True, False]
    assert {event[::2] for event in events(records)} == {("1", "02 13:30"), ("1", "05 23:59"), ("2", "04 18:00")}
    assert {"ICD9", "ICD", "ICD10"} <= set(records.codes["system"])
    assert records.provenance.unmapped == ["Values of To that are kept as written: 7."]


def test_without_dates_no_stay_is_history_and_only_supported_tasks_are_trained(tmp_path):
    mapping = STAYS.replace('admit_time = "In"\n', "").replace(
        '"Out"', '{column="H", offset="hours", since="admission"}'
    )
    visits = "P,V,H,Dead\n" + "\n".join(f"{n // 2},{n},{30 + n},{int(n % 6 == 0)}" for n in range(120))
    data = save({"visits": table(visits)}, tmp_path / "data")
    (tmp_path / "m.toml").write_text(f'lacks = "dates"\n{mapping}')
    options = {"mapping": tmp_path / "m.toml", "population": "all", "text_model": "none"}
    prepared = prepare(data, load_settings(**options), tmp_path / "events.parquet")
    assert (list(prepared.built.examples), len(prepared.timeline), prepared.timeline.died.sum()) == (
        ["mortality"],
        120,
        20,
    )
    examples = prepared.built.examples["mortality"]
    assert (examples.lengths.max(), examples.graph.gap_days.max()) == (1, 0)  # each death is its patient's last stay
    with pytest.raises(HeartGraphError, match=r"readmission cannot be learnt\. These records have no dates"):
        api.train(data, tmp_path / "study", task="readmission", **options)


def test_aliases_apply_to_any_layout_and_count_among_the_fingerprints(tmp_path):
    data = save(mimic4(TIDY), tmp_path / "data")
    plain = fingerprint(data)
    (data / "mapping.toml").write_text('[tests]\n50983 = { name = "Salt", times = 0.5 }\npotassium = "K2"\ntypo = "x"')
    trained = pd.DataFrame({"kind": ["lab"], "system": "item", "code": "77", "name": "k2"})
    records = read_records(data, tmp_path / "events.parquet", trained=trained)
    assert ("21", "Salt", "04 09:00", 69.5) in events(records)
    assert "77" in set(records.codes["code"])
    assert records.provenance.unmapped == ["Tests in the mapping that the records do not have: typo."]
    assert plain != fingerprint(data) == records.provenance.fingerprints


def test_other_code_systems_keep_their_names_and_snomed_has_heart_failure(tmp_path):
    rows = "patient_id,stay_id,code,system\n1,12,443254009,SNOMED CT\n1,12,HF01,local\n1,11,428,Read v2"
    names = "code,system,name\nHF01,Local,Heart failure"
    procedures = "patient_id,stay_id,icd_code,icd_version\n1,12,93306,cpt4\n1,12,8-837.m0,OPS"
    stays = TIDY["stays"].replace({"sex": {"F": "1"}})
    overlay = '[stays]\nsex = { column = "sex", values = { 1 = "F" } }'
    records = mapped(tmp_path, overlay, stays=stays, diagnoses=rows, diagnosis_names=names, procedures=procedures)
    codes = records.codes[records.codes["kind"] != "context"]
    assert list(codes["name"]) == ["Heart failure", "READ V2 428", "SNOMED 443254009", "CPT 93306", "OPS 8-837.m0"]
    assert list(in_condition(codes, load_settings().heart_failure)) == [True, False, True, False, False]
    assert list(subtype_keys(codes)) == ["4289", "", "42821", "", ""]
    assert list(records.stays["sex"]) == ["F", "F", "M", "M"]


@pytest.mark.parametrize(
    ("mapping", "sentence"),
    [
        ("[stay]", "no key “stay” here. Did you mean stays"),
        (STAYS + "sex = “S”", r"not valid TOML.*line 9.*straight quotes"),
        (STAYS + 'sql = "SELECT 1"', "no key “sql” here. The choices are"),
        (STAYS + 'age = "?"', r"age under \[stays\] in m.toml: this is still undecided"),
        (STAYS + 'sex = { column = "S", values = { 1.0 = "F" } }', "put it in quotes"),
        (STAYS + 'death_time = { column = "D", offset = "days" }', "needs its unit and its start"),
        (STAYS + 'labs.K = { known = "soon" }', "“soon” should be"),
        (STAYS + '[labs]\nstay_id = "V"\ntest = "T"', "which column holds value"),
        (STAYS + '[diagnoses]\nstay_id = "V"\ncode = "C"', "give code and system"),
        (STAYS + 'age = ""', r"at age under \[stays\] in m.toml: this should not be empty"),
        (STAYS + 'labs.K = { known = { colum = "D" } }', r"at labs.K.known under \[stays\].*Did you mean column"),
        (STAYS + 'labs.K = { clock = "C" }', r"at labs.K under \[stays\].*only a time can have clock"),
        (STAYS + 'join = { file = "people" }', "a join needs its file and the column to match"),
        ("tests.k.times = 0", r"at k.times under \[tests\].*a number above zero"),
        ('sha256 = "0"', "no key “sha256” here"),
        (STAYS + '[medications]\ndrug = "D"', "whose each row is"),
        (STAYS.replace('"visits"', '"../visits.csv"'), "only what is inside DATA"),
        (STAYS.replace('"visits"', '"/srv/visits.csv"'), "only what is inside DATA"),
    ],
)
def test_each_mistake_in_the_file_gets_a_sentence(tmp_path, mapping, sentence):
    (tmp_path / "m.toml").write_text(mapping)
    with pytest.raises(SettingsError, match=sentence):
        layout_of(SourceMapping.read(tmp_path / "m.toml"))


@pytest.mark.parametrize(
    ("mapping", "sentence"),
    [
        (STAYS.replace('"visits"', '"visit"'), "no file or sheet named visit. Did you mean visits"),
        (STAYS.replace('"Dead"', '"Deda"'), r"named Deda. Did you mean Dead\?.*died under \[stays\]"),
        (STAYS.replace('died = "Dead"', ""), "say who died"),
        (
            STAYS + 'age = "Age"\njoin = { file = "people", on = "P" }',
            "people.csv has rows that share a key but differ",
        ),
        (STAYS + 'labs.K = { unit = "mmol/L", name = "Creatinine" }\n[tests]\ncreatinine.unit = "mg/dL"', "Drop unit"),
    ],
)
def test_a_mapping_that_does_not_fit_its_tables_gets_a_sentence(tmp_path, mapping, sentence):
    with pytest.raises(HeartGraphError, match=sentence):
        mapped(tmp_path, mapping, visits=VISITS, people="P,Age\na,50\na,60")


def test_a_draft_marks_its_doubts_and_copies_nobody(tmp_path):
    rows = range(1, 9)
    tables = {
        "ENC": {"PAT_ID": [f"MR{n}77" for n in rows], "MRN": "Z9", "ADM_DT": "01/02/2020", "DISCH_DT": "03/02/2020"}
        | {"Name": "Ada Placeholder", "Outcome": ["Expired"] * 4 + ["Z"] * 3 + ["Rang Ada"], "Readmitted": 1},
        "no header": {"MR177": ["MR277"], "Bo Placeholder": "Cy Placeholder", "01/02/1950": "02/02/1950"},
    }
    text = api.map(save({name: pd.DataFrame(each) for name, each in tables.items()}, tmp_path)).file.read_text()
    draft = tomllib.loads(text)
    assert (draft["date_order"], draft["stays"]["patient_id"]) == ("?", "?")
    assert draft["stays"]["died"]["values"] == {"Expired": True, "Z": "?"}
    assert "diagnoses" not in draft["stays"]
    assert '"Readmitted"' in text
    assert not re.search("Placeholder|Ada|MR1|Z9|1950", text)


def test_eicu_is_read_with_its_hospitals_as_sites(real):
    records = real("eicu-demo").records
    stays = records.stays
    assert (stays["subject_id"].nunique(), stays["site"].nunique()) == (1841, 186)
    assert (records.provenance.source, records.provenance.dates) == ("eICU", "absent")
    assert set(records.codes["kind"]) == {"context", "diagnosis", "lab", "medication", "procedure", "vital"}
