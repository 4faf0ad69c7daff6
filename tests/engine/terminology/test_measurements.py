import math

import pandas as pd
import pytest

from engine.terminology.measurements import identify, is_specimen_note, possible_range, readable_name
from engine.terminology.tables import read_table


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
        ("Lactate, arterial", "mmol/L", 2, "lactate", 2),
        *((code, "mL/min/{1.73_m2}", 45, "egfr", 45) for code in ("77147-7", "48642-3")),
        ("18043-0", "%", 35, "ejection-fraction", 35),
        ("32717-1", "mmol/L", 140, "sodium", 140),
        ("32713-0", "mmol/L", 4, "potassium", 4),
        ("2518-9", "mmol/L", 2, "lactate", 2),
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
    assert possible_range("measure", "creatinine", "mg/dL") == (0.05, 80)
    assert possible_range("test", "creatinine", "umol/L") == pytest.approx((4.42, 7072), rel=1e-3)
    assert possible_range("context", "age", "") == (0, 120)
    assert possible_range("item", "1", "") == (-math.inf, math.inf)


@pytest.mark.parametrize(
    ("system", "name", "unit", "typical", "impossible"),
    [
        ("measure", "sodium", "mEq/L", 139, [14, 1400]),
        ("test", "K", "", 4.2, [0, 42]),
        ("test", "pH", "", 7.38, [74, 4]),
        ("test", "pH (urine)", "units", 6, [74, 0]),
        ("test", "Creatinine", "", 90, [0, 90_000]),
        ("test", "Hct", "", 38, [0.38, 380]),
        ("test", "Blood pressure standing (1 min) systolic", "mmHg", 120, [1, 1200]),
        ("item", "Calculated Total CO2", "mEq/L", 25, [0, 250]),
        ("item", "Temperature", "", 37, [3.7, 98.6]),
        ("test", "VBG pH", "", 7.35, [4, 9.9]),
        ("test", "pH (temp corrected)", "", 7.4, [4, 9.9]),
        ("test", "Sodium (ISE)", "mmol/L", 138, [14, 1400]),
        ("test", "CMP Potassium", "mmol/L", 4, [0, 42]),
        ("test", "VBG pCO2", "mmHg", 45, [0, 4500]),
        ("item", "Sodium, Urine", "mEq/L", 40, [4000]),
        ("item", "Bands", "%", 5, [150]),
        ("item", "PEEP", "", 8, [80]),
    ],
)
def test_a_common_test_has_a_living_patients_limits_under_any_name(system, name, unit, typical, impossible):
    least, most = possible_range(system, name, unit, name, typical)
    assert least < 0.9 * typical < 1.1 * typical < most
    assert not any(least <= value <= most for value in impossible)


def test_a_listed_limit_holds_only_for_the_unit_and_size_that_it_was_written_for():
    assert possible_range("item", "1", "", "Specific Gravity (urine)", 1.017) == (1, 1.1)
    assert possible_range("item", "1", "", "Specific Gravity (urine)", 1017) == (-math.inf, math.inf)
    assert possible_range("item", "1", "umol/L", "Vancomycin", 10) == (-math.inf, math.inf)
    assert possible_range("item", "1", "", "pH (urine)", 7.2) == (1, 10)


def test_held_tubes_and_quality_indices_are_told_from_results():
    notes = ["Light Green Top Hold", "Extra lavender tube", "Hold for blood bank", "Haemolysis index", "Lipemia", "I"]
    results = ["Troponin I", "CK-MB Index", "Breath hold time", "Hemolytic complement", "Threshold", "Chest tube"]
    notes += ["Blue top tube", "Citrate hold", "Hold - Lavender", "Hemolyzed specimen", "Hemolysis, Serum", "QNS"]
    notes += ["Degree of hemolysis", "Serum Index H", "Índice de hemólisis", "Indice ictérique", "Hämolyse"]
    results += ["Potassium, green top", "Neural Tube Defect Risk", "Inspiratory hold", "Heparin level"]
    assert [name for name in notes + results if is_specimen_note("test", name.lower(), "")] == notes
    assert is_specimen_note("item", "50947", "") and is_specimen_note("LOINC", "46424-8", "")
    assert not is_specimen_note("test", "h", "cm")


def test_a_name_gives_its_specimen_once():
    names = ["Creatinine, Urine (urine)", "Glucose, CSF (cerebrospinal fluid)", "Glucose (urine)"]
    assert [readable_name(name) for name in names] == ["Creatinine, Urine", "Glucose, CSF", "Glucose (urine)"]
    assert readable_name("Glucose (urine)", before_a_bracket=True) == "Glucose, urine"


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
