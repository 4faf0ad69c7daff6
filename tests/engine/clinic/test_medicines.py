import pandas as pd
import pytest

from engine.clinic.medicines import medicines
from engine.clinic.record import PatientRecord
from tests.engine.sources.hospital import read, save, table

STAYS = table("""
    patient_id,stay_id,admit_time,discharge_time,died
    1,a,2026-03-01 10:00,2026-03-08 12:00,0
    1,b,2026-04-20 10:00,,0""")
HOME_LIST = """
    02-10 09:00,Furosemide,40 mg,oral
    02-10 09:00,Ibuprofen,400 mg,oral
    02-10 09:00,Bisoprolol,5 mg,oral"""
FIRST_DAY = """
    03-01 12:00,Furosemide,80 mg,IV
    03-01 12:00,Bisoprolol,5.0 MG,PO
    03-01 12:00,Ramipril,5 mg,PO
    03-01 12:00,Amlodipine,5 mg,PO
    03-01 12:00,Ceftriaxone,1 g,IV"""
LATER = """
    03-04 09:00,Dapagliflozin,10 mg,PO
    03-04 09:00,Furosemide,80 mg,PO"""
AT_DISCHARGE = """
    03-08 09:00,Dapagliflozin,10 mg,PO
    03-08 09:00,Furosemide,80 mg,PO
    03-08 09:00,Bisoprolol,5mg,PO
    03-08 09:00,Ramipril,5 mg,PO"""
SINCE = """
    03-15 09:00,Spironolactone,25 mg,PO
    03-15 09:00,Bisoprolol,7.5 mg,PO
    03-15 09:00,Ramipril,0 mg,PO
    03-15 09:00,Furosemide,80 mg,PO"""
NEXT_STAY = """
    04-20 12:00,Digoxin,125 mcg,PO"""


def followed(tmp_path, orders, cut=None):
    drugs = table(f"time,drug,dose,route{orders}").assign(patient_id="1", time=lambda rows: "2026-" + rows["time"])
    records = read(save({"stays": STAYS, "medications": drugs}, tmp_path), terminology="standard").records
    record = PatientRecord(records.stays, records.events(0, 2).to_pandas().join(records.codes, on="code_id"))
    drugs = medicines(record.known_at(pd.Timestamp(cut)) if cut else record, 0)
    return {drug.name: (drug.change_in_stay, drug.change_since) for drug in drugs.listed}, " ".join(drugs.gaps)


def test_full_records_tell_what_was_started_stopped_and_changed_in_the_stay_and_since(tmp_path):
    assert followed(tmp_path, HOME_LIST + FIRST_DAY + LATER + AT_DISCHARGE + SINCE + NEXT_STAY) == (
        {
            "Furosemide": ("Changed", "Continued"),
            "Bisoprolol": ("Continued", "Changed"),
            "Ramipril": ("Possibly started", "Stopped"),
            "Dapagliflozin": ("Started", "Possibly stopped"),
            "Spironolactone": ("", "Started"),
            "Ibuprofen": ("Possibly stopped", ""),
            "Amlodipine": ("Possibly stopped", ""),
            "Ceftriaxone": ("In hospital only", ""),
        },
        "",
    )


def test_where_each_order_is_recorded_once_no_drug_is_said_to_have_stopped(tmp_path):
    changes, gaps = followed(tmp_path, FIRST_DAY + LATER)
    told = {drug: change for drug, (change, _) in changes.items() if change}
    assert told == {"Furosemide": "Changed", "Dapagliflozin": "Started", "Ceftriaxone": "In hospital only"}
    assert all(gap in gaps for gap in ("from before this stay", "when an order ends", "since discharge"))


@pytest.mark.parametrize(("orders", "gap"), [(AT_DISCHARGE, "what was started"), (SINCE, "what it changed")])
def test_with_nothing_earlier_on_record_no_drug_is_said_to_have_started(tmp_path, orders, gap):
    changes, gaps = followed(tmp_path, orders)
    assert "Started" not in str(changes) and gap in gaps


def test_a_record_cut_during_the_stay_has_nothing_later_and_nothing_stopped(tmp_path):
    changes, _ = followed(tmp_path, HOME_LIST + FIRST_DAY + LATER + AT_DISCHARGE + SINCE, cut="2026-03-03")
    assert not {"Dapagliflozin", "Spironolactone"} & set(changes) and "stopped" not in str(changes).lower()
    assert followed(tmp_path, NEXT_STAY, cut="2026-03-03")[0] == {}
