import pandas as pd
import pytest

from engine.terminology.drugs import drug_classes, drug_code
from engine.terminology.groups import groups
from engine.terminology.icd import has_twin, titles


@pytest.mark.parametrize(
    ("name", "route", "code", "classes"),
    [
        ("Furosemide 40 MG Oral Tablet", "", "furosemide", ["loop diuretic"]),
        ("LASIX 40mg", "PO", "furosemide", ["loop diuretic"]),
        ("Furosemid-ratiopharm", "", "furosemide/ratiopharm", ["loop diuretic"]),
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
        ("Trial drug 17", "", "trial drug 17", []),
    ],
)
def test_a_drug_is_its_ingredients(name, route, code, classes):
    assert drug_code(name.lower(), route) == code and list(drug_classes(code)) == classes


def codes(*rows, kind="diagnosis"):
    return pd.DataFrame([row.split(":") for row in rows], columns=["system", "code"]).assign(kind=kind, unit="")


def test_twins_and_drugs_of_one_class_share_a_group():
    nine = codes("ICD9:5849", "ICD9:42823", "ICD9:428", "ICD9:25000", "ICD9:V5861")
    ten = codes("ICD10:N179", "ICD10:I5023", "ICD10:I5013", "ICD10:E119", "ICD10:Z7901")
    assert all(a.equals(b) for a, b in zip(groups(nine, "standard"), groups(ten, "standard"), strict=True))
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
