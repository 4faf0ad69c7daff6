import hashlib
import json

import pandas as pd
import pytest

from engine.terminology.conditions import condition_named, conditions
from engine.terminology.drugs import drug_classes, drug_code
from engine.terminology.groups import groups
from engine.terminology.icd import has_twin, icd10_category, titles
from engine.terminology.tables import read_table


@pytest.mark.parametrize(
    ("name", "route", "code", "classes"),
    [
        ("Furosemide 40 MG Oral Tablet", "", "furosemide", ["loop diuretic"]),
        ("LASIX 40mg", "PO", "furosemide", ["loop diuretic"]),
        ("Furosemid-ratiopharm", "", "furosemide", ["loop diuretic"]),
        ("10 ML Furosemide 10 MG/ML IV Soln", "", "furosemide, intravenous", ["loop diuretic"]),
        ("24 HR Metoprolol Succinate XL", "", "metoprolol", ["beta blocker"]),
        ("Losartan Potassium", "", "losartan", ["ARB"]),
        ("Entresto 49/51", "", "sacubitril/valsartan", ["ARNI", "ARB"]),
        ("sacubitril 97 MG / valsartan 103 MG Oral Tablet", "", "sacubitril/valsartan", ["ARNI", "ARB"]),
        ("Lisinopril-HCTZ", "", "hydrochlorothiazide/lisinopril", ["ACE inhibitor", "thiazide"]),
        ("Jardiance (empagliflozin)", "", "empagliflozin", ["SGLT2 inhibitor"]),
        ("Heparin in 0.9% sodium chloride", "", "heparin", ["parenteral anticoagulant"]),
        ("Heparin Flush (10 units/ml)", "", "heparin flush", []),
        ("Betaxolol 0.25%", "OU", "betaxolol, topical", []),
        ("Zolpidem Tartrate 5 mg tablet", "", "zolpidem", []),
        ("Zinc Sulfate", "", "zinc sulfate", []),
        ("Metoprololsuccinat 47,5 mg", "", "metoprolol", ["beta blocker"]),
        ("Candesartancilexetil", "", "candesartan", ["ARB"]),
        ("Losartan-Kalium", "", "losartan", ["ARB"]),
        ("Furosemidum", "", "furosemide", ["loop diuretic"]),
        ("Carvedilol (hold for SBP < 90)", "", "carvedilol", ["beta blocker"]),
        ("Nifedipine PR 30 mg tablet", "", "nifedipine", ["calcium channel blocker"]),
        ("Digoxin oral drops", "", "digoxin", ["cardiac glycoside"]),
        ("Nitroglycerin 2% ointment", "TP", "nitroglycerin", ["nitrate"]),
        ("Potassium chloride 10%", "", "potassium chloride", ["electrolyte"]),
        ("Morphine, preservative-free", "central IV", "morphine, intravenous", ["opioid"]),
        ("Dexamethasone sodium phosphate", "", "dexamethasone", ["corticosteroid"]),
        ("Trial drug 17", "", "trial drug 17", []),
    ],
)
def test_a_drug_is_its_ingredients(name, route, code, classes):
    assert drug_code(name.lower(), route) == code and list(drug_classes(code)) == classes


@pytest.mark.parametrize(
    "order",
    [
        *("5-ASA", "Asacol (5-ASA)", "Digoxin Immune Fab", "DigiFab", "Aspirin-free", "Non-aspirin pain reliever"),
        *("Lidocaine with epinephrine", "Articaine epinephrine", "Epinephrine in lidocaine", "Racemic epinephrine"),
        *("Betaxolol 0.5% drops", "Betaxolol 0.5%", "Betaxolol|OS", "Diltiazem gel", "Nifedipine|PR", "Minoxidil foam"),
        *("Nitroglycerin 0.4% rectal ointment", "Sodium phosphate enema", "Phenylephrine 10 mg tablet"),
        *("Protamine (heparin reversal)", "Vitamin K for warfarin", "Heparin (flush)", "Heparin|dwell"),
        *("Furosemide (placebo)", "Hold lisinopril", "Insulin pen needle", "Insulin-like growth factor"),
    ],
)
def test_a_drug_that_is_only_mentioned_or_acts_locally_has_no_class(order):
    name, _, route = order.lower().partition("|")
    assert drug_classes(name, route) == drug_classes(drug_code(name, route)) == ()


@pytest.mark.parametrize(
    ("name", "condition"),
    [
        ("HFmrEF", "Heart failure with mildly reduced ejection fraction"),
        ("Acute on chronic systolic heart failure", "Heart failure with reduced ejection fraction"),
        ("Diabetes mellitus, type II", "Type 2 diabetes"),
        ("SEVERE ANEMIA (yes/no)", "Anaemia"),
        ("AF (Atrial Fibrillation)", "Atrial fibrillation"),
        ("Acute renal failure", "Acute kidney injury"),
        ("Chronic renal failure", "Chronic kidney disease"),
        ("h/o MI", "Old myocardial infarction"),
        ("History of hypertension", "Hypertension"),
        ("Carcinoma of prostate", "Prostate cancer"),
        *((name, "") for name in ("Family history of stroke", "No diabetes", "Suspected heart failure", "Prediabetes")),
        *((name, "") for name in ("Diabetes insipidus", "Portal hypertension", "History of pneumonia", "Stroke in 1y")),
    ],
)
def test_every_word_of_a_conditions_name_must_fit(name, condition):
    assert condition_named(name) == condition


def test_each_conditions_two_codes_agree_and_its_names_are_its_own():
    for name, condition in conditions().items():
        assert {condition_named(other) for other in (name, *condition.names)} == {name}
        assert condition.past in {"", *conditions()}
        assert icd10_category(condition.icd9) == condition.icd10[:3], name


@pytest.mark.parametrize(("table", "digest"), [("drugs", "30533e237408b3b2"), ("measurements", "276e310158cb0a31")])
def test_edition_1_is_still_the_tables_that_older_studies_were_trained_with(table, digest):
    """If this fails, undo the change to the table in edition-1.toml. Never change the digest."""
    assert hashlib.sha256(json.dumps(read_table(table, 1)).encode()).hexdigest().startswith(digest)


def test_edition_1_reads_drugs_and_conditions_as_it_did():
    names = ["5-asa", "metoprololsuccinat", "betaxolol 0.5%", "heparin (flush)"]
    assert [drug_code(name, edition=1) for name in names] == ["aspirin", "metoprololsuccinat", "betaxolol", "heparin"]
    assert drug_classes("epinephrine/lidocaine", edition=1) == ("vasopressor",)
    assert groups(codes("name:chf"), "standard", 1)[0][0] == "group|diagnosis|name|chf|"


def codes(*rows, kind="diagnosis"):
    table = pd.DataFrame([row.split(":") for row in rows], columns=["system", "code"])
    return table.assign(kind=kind, unit="", name=table["code"])


def test_twins_and_drugs_of_one_class_share_a_group():
    nine = codes("ICD9:5849", "ICD9:42823", "ICD9:428", "ICD9:25000", "ICD9:V5861")
    ten = codes("ICD10:N179", "ICD10:I5023", "ICD10:I5013", "ICD10:E119", "ICD10:Z7901")
    assert all(a.equals(b) for a, b in zip(groups(nine, "standard"), groups(ten, "standard"), strict=True))
    named = codes("name:aki", "name:hfpef", "SNOMED:84114007", "OMOP:201826")
    assert all(a.equals(b[:4]) for a, b in zip(groups(named, "standard"), groups(ten, "standard"), strict=True))
    assert not (groups(nine, "source")[0] == groups(ten, "source")[0]).any()
    drugs = codes("drug:furosemide, intravenous", "drug:bumetanide", "drug:warfarin", kind="medication")
    assert pd.factorize(groups(drugs, "standard")[0])[0].tolist() == [0, 0, 1]


def test_a_diagnosis_recoded_in_the_other_version_has_a_twin():
    before, now = codes("ICD9:5849", "ICD9:42731", "ICD9:4019"), codes("ICD10:N179", "ICD10:I480", "ICD10:I214")
    assert has_twin(now, before).tolist() == has_twin(before, now).tolist() == [True, True, False]
    assert not has_twin(now, now).any()


def test_shortened_and_national_codes_take_a_wider_title():
    assert titles("diagnosis", "ICD10", ["N179", "I5013", "I50", "XX0"]) == {
        "N179": "Acute kidney failure, unspecified",
        "I5013": "Left ventricular failure",
        "I50": "Heart failure",
    }
