import math

import pandas as pd
import pytest

from engine.terminology.measurements import identify, possible_range
from engine.terminology.words import read_table


@pytest.mark.parametrize(
    ("name", "unit", "given", "code", "value"),
    [
        ("CREAT", "µmol/L", 88.4, "creatinine", 1),
        ("S-Creatinine", "UMOL/L", 88.4, "creatinine", 1),
        ("Creatinine, serum (mg/dL)", "", 1, "creatinine", 1),
        ("creatinine_mg/dl", "", 1, "creatinine", 1),
        ("2160-0", "mg/L", 10, "creatinine", 1),
        ("Creatinine [Moles/volume] in Serum or Plasma", "umol/L", 88.4, "creatinine", 1),
        ("Na+", "mmol/l", 140, "sodium", 140),
        ("Sodium, S", "mM", 140, "sodium", 140),
        ("K", "", 4, "potassium", 4),
        ("NT pro-BNP", "ng/L", 900, "nt-probnp", 900),
        ("NT-proBNP", "pmol/L", 100, "nt-probnp", 845.7),
        ("BNP", "pg/mL", 400, "bnp", 400),
        ("Blood urea nitrogen (BUN)", "mmol/L", 10, "urea-nitrogen", 28),
        ("Urea", "mg/dL", 60, "urea-nitrogen", 28),
        ("Haemoglobin", "g/L", 120, "hemoglobin", 12),
        ("Hb", "mmol/L", 7.45, "hemoglobin", 12),
        ("HbA1c", "mmol/mol", 53, "hba1c", 7),
        ("Hct", "L/L", 0.4, "hematocrit", 40),
        ("WBC", "×10⁹/L", 7, "white-cells", 7),
        ("Platelet count", "/mm3", 250_000, "platelets", 250),
        ("Lymphocytes", "%", 20, "lymphocyte-share", 20),
        ("Lymphocytes", "10*3/uL", 2, "lymphocytes", 2),
        ("Magnesium", "mEq/L", 2, "magnesium", 2.43),
        ("hs-TnT", "ng/L", 50, "troponin-t", 0.05),
        ("ALT (SGPT)", "µkat/L", 1, "alt", 60),
        ("paO2", "kPa", 10, "po2", 75),
        ("Weight (Lbs)", "", 220.46, "weight", 100),
        ("Temp", "[degF]", 98.6, "temperature", 37),
        ("blood pressure systolic", "mm[Hg]", 92, "systolic-pressure", 92),
        ("Pulse", "{beats}/min", 70, "heart-rate", 70),
        ("Sodium (venous)", "millimole per liter", 140, "sodium", 140),
        ("Leukozyten", "x10(3)/mcL", 7, "white-cells", 7),
        ("WBC", "E9/l", 7, "white-cells", 7),
        ("Pulse", "beats per minute", 70, "heart-rate", 70),
        ("LVEF", "%", 35, "ejection-fraction", 35),
    ],
)
def test_usual_names_and_units_lead_to_one_identity(name, unit, given, code, value):
    found = identify("test", name.lower(), unit)
    ((scale, offset),) = found.conversions
    assert found.measurement.code == code and given * scale + offset == pytest.approx(value, rel=2e-3)


@pytest.mark.parametrize(
    "name",
    [
        *(
            "Urine sodium",
            "U-Creatinine",
            "Creatinine (urine)",
            "Creatinine, Ur",
            "Creatinine clearance",
            "CSF glucose",
        ),
        *("Glucose [Mass/volume] in Urine by Test strip", "Albumin, pleural fluid", "Albumin/creatinine ratio", "pH"),
        *("Venous oxygen saturation", "pO2 (venous)"),
        *("Vitamin K", "CA 125", "Sodium, U", "Potassium (dialysate)", "Ideal body weight", "Hemoglobin S", "Serum"),
    ],
)
def test_another_fluid_or_test_is_never_taken_for_a_known_one(name):
    assert all(identify("test", name.lower(), unit) is None for unit in ("mg/dL", "mmol/L", ""))


@pytest.mark.parametrize(("name", "unit"), [("creatinine", ""), ("weight", ""), ("creatinine", "g/24h"), ("bnp", "%")])
def test_a_unit_that_is_missing_or_foreign_is_not_guessed(name, unit):
    assert identify("test", name, unit).conversions == []


def test_the_possible_range_is_in_the_codes_own_unit():
    assert possible_range("measure", "creatinine", "mg/dL") == (0, 150)
    assert possible_range("test", "creatinine", "umol/L") == pytest.approx((0, 13_260), rel=1e-3)
    assert possible_range("context", "age", "") == (0, 120)
    assert possible_range("item", "1", "") == (-math.inf, math.inf)


def test_item_numbers_agree_with_mimics_own_labels_and_fluids(real_data):
    items = pd.read_csv(real_data / "mimic4-demo/hosp/d_labitems.csv.gz").dropna(subset="label").set_index("itemid")
    entries = [(code, entry) for code, entry in read_table("measurements")["lab"].items()]
    listed = {item: (code, entry) for code, entry in entries for item in entry.get("items", []) if item < 200_000}
    assert set(items["fluid"][list(listed)]) == {"Blood"}
    named = {item: identify("test", items["label"][item].lower(), entry["unit"]) for item, (_, entry) in listed.items()}
    differing = {item for item, found in named.items() if not found or found.measurement.code != listed[item][0]}
    # A blood gas's "pH" and "Oxygen Saturation", a misspelt GGT, and a longer label for eGFR.
    assert differing == {50820, 50817, 53093, 50920, 52026}


def test_loinc_codes_and_concept_ids_agree_with_omops_vocabulary(real_data):
    (file,) = (real_data / "synthea-omop").glob("[cC][oO][nN][cC][eE][pP][tT].*")
    concepts = pd.read_csv(file, dtype=str).rename(columns=str.lower).query("vocabulary_id == 'LOINC'")
    pairs = [
        (identify("OMOP", each.concept_id, ""), identify("LOINC", each.concept_code, ""))
        for each in concepts.itertuples()
    ]
    assert sum(one is not None for one, _ in pairs) > 45 and all(one == other for one, other in pairs if one)
