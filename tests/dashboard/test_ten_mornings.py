"""Ten mornings in a row, as a hospital runs them, with a nurse's call list left open in a browser."""

import io

import pandas as pd
import pytest
from playwright.sync_api import expect

from engine import api
from engine.clinic.episode import episode_of
from engine.clinic.focus import Focus
from engine.errors import DataError
from engine.study.reader import Study
from engine.wording import day, per_100, trend
from tests.dashboard.driving import open_list, require_inert
from tests.dashboard.test_ward import printed
from tests.engine.mornings import HOME, WARD, tables_of
from tests.engine.sources.hospital import save, table

AT_HOME, NURSE, FAILS = "home-round", "Nurse Example", pd.Timestamp("2026-06-01 06:00")
MORNINGS, DAY = pd.date_range("2026-05-27 06:00", periods=10), pd.Timedelta(days=1)
CODING = 3 * DAY
PLANTED = {
    "stays": """
        patient_id,stay_id,admit_time,discharge_time
        dies,d1,05-20 10:00,05-24 12:00
        returns,r1,05-15 10:00,05-21 12:00
        returns,r2,05-30 10:00,06-02 12:00
        leaves,l1,05-24 10:00,05-28 12:00""",
    "deaths": "patient_id,death_time\ndies,05-29 15:00",
    "encounters": "patient_id,time,setting\nreturns,05-30 04:00,emergency\nleaves,06-03 10:00,clinic",
    "medications": """
        patient_id,time,drug,dose,unit
        leaves,05-24 12:00,Furosemide,40,mg
        leaves,06-03 10:00,Furosemide,80,mg""",
}


def whole_records(mornings):
    """The simulated hospital's tables on the last morning, with three patients whose stories are known."""
    tables = tables_of(mornings, MORNINGS[-1])
    planted = {name: table(text) for name, text in PLANTED.items()}
    for rows in planted.values():
        for column in rows.filter(like="time"):
            rows[column] = pd.to_datetime("2026-" + rows[column])
    planted["stays"] = planted["stays"].assign(
        died="0", age="81", sex="F", admission_type="EMERGENCY", destination="HOME"
    )
    planted["diagnoses"] = planted["stays"][["patient_id", "stay_id"]].assign(icd_code="42823", icd_version="9")
    planted["roster"] = pd.DataFrame({"patient_id": ["dies", "returns", "leaves"], "clinician": NURSE})
    planted["roster"]["telephone"] = "02079460001", "+44 7700 900002", "02079460003"
    tables["roster"] = pd.read_csv(mornings / f"{MORNINGS[-1]:%F}" / "export" / "roster.csv.gz", dtype=str)
    return {name: pd.concat([rows, planted.get(name)], ignore_index=True) for name, rows in tables.items()}


def export_at(tables, now):
    """What an export holds on one morning. A stay's codes come three days after its discharge, without a date."""
    stays = tables["stays"][tables["stays"]["admit_time"] <= now].copy()
    stays.loc[~(stays["discharge_time"] <= now), ["discharge_time", "destination", "died"]] = pd.NaT, None, "0"
    coded, export = stays["stay_id"][stays["discharge_time"] + CODING <= now], {"stays": stays}
    for name, rows in ((name, rows) for name, rows in tables.items() if name != "stays"):
        known = rows.filter(like="time").max(axis=1) if name not in ("procedures", "roster") else None
        billed = rows["stay_id"].isin(coded) if name in ("diagnoses", "procedures") else name == "roster"
        export[name] = rows[
            rows["patient_id"].isin(stays["patient_id"]) & (billed | (known is not None and known <= now))
        ]
    return export


def due_a_call(export, now):
    """The nurse's living patients whose last stay ended within 30 days."""
    last = export["stays"].sort_values("admit_time").drop_duplicates("patient_id", keep="last")
    is_home = (now.normalize() - last["discharge_time"].dt.normalize()).dt.days <= 30
    theirs = export["roster"].query("clinician == @NURSE")["patient_id"]
    return (set(last["patient_id"][is_home]) & set(theirs)) - set(export["deaths"]["patient_id"])


def on_screen(page):
    """Each listed patient's cells, by heading."""
    rows = page.locator(".listing tbody tr").evaluate_all("""rows => rows.map(row => Object.fromEntries([
        ["id", row.dataset.patient],
        ...[...row.querySelectorAll("td")].map(td => [td.dataset.heading, td.innerText])]))""")
    return pd.DataFrame(rows).set_index("id").map(lambda cell: " ".join(cell.split()))


def set_up_the_list(page):
    page.get_by_role("radio", name="Recently home").click()
    expect(page.get_by_role("button", name="Last contact")).to_be_visible()
    page.get_by_role("button", name="Filters").click()
    open_list(page.get_by_role("combobox", name="Clinician"))
    page.get_by_role("option", name=NURSE).click()
    page.locator("h1").click()
    page.keyboard.press("Escape")
    expect(page.get_by_text("by clinician")).to_be_visible()
    page.get_by_test_id("stPopoverButton").filter(has_text="Threshold").click()
    page.get_by_role("spinbutton").fill("3")
    page.keyboard.press("Enter")
    page.locator("h1").click()
    expect(page.get_by_text("3 in the top 3")).to_be_visible()


def test_a_call_list_that_is_left_open_follows_ten_mornings(tab, studies, mornings, once, tmp_path):
    records, ward, out = whole_records(mornings), studies / "calls", tmp_path / "risks.csv"

    def train(path):
        options = {"model": "logistic", "population": "all", "members": 2, "text_model": "none", "jobs": 1}
        earlier = save(export_at(records, MORNINGS[0] - 14 * DAY), tmp_path / "earlier")
        api.train(earlier, path, task=[WARD, HOME, AT_HOME], **options)

    study, page, seen, risks = once("calls-study", train), tab.page, {}, pd.Series(dtype=float)
    for now in MORNINGS:
        export = export_at(records, now)
        if now == FAILS:
            broken = save(export | {"labs": export["labs"][:0]}, tmp_path / "export")
            with pytest.raises(DataError, match="labs"):
                api.predict(study, broken, out, as_of=now, browse=ward, jobs=1)
            assert Study(ward).manifest.as_of.time == now - DAY
            pd.testing.assert_frame_equal(on_screen(tab.wait()), seen[now - DAY])
            continue
        api.predict(study, save(export, tmp_path / "export"), out, as_of=now, browse=ward, jobs=1)
        if not seen:
            set_up_the_list(tab.open("worklist", "calls"))
        expect(page.get_by_text(f"as of {day(now)}, 06:00")).to_be_visible()  # with no click
        listed = seen[now] = on_screen(tab.wait())
        written = pd.read_csv(out, dtype={"subject_id": str}).query("task == @AT_HOME")
        before, risks = risks, written.set_index("subject_id")["risk"]

        assert set(listed.index) == due_a_call(export, now)
        scored = risks[risks.index.isin(listed.index)].sort_values(ascending=False)
        assert listed["Risk in 100"][scored.index].tolist() == list(map(per_100, scored))
        assert set(listed.index[listed["Threshold"] == "▲ Top 3"]) == set(scored.index[:3])
        if now - DAY in seen:  # late codes too show as a change, although they have no date
            again = scored.index.intersection(before.index)
            assert listed["Since yesterday"][again].tolist() == list(map(trend, before[again], scored[again]))

    def story(patient, heading):
        return {now.day: rows[heading][patient] for now, rows in seen.items() if patient in rows.index}

    assert list(story("dies", "Days home")) == [27, 28, 29]
    assert story("returns", "Days home") == {27: "6", 28: "7", 29: "8", 30: "9", 3: "1", 4: "2", 5: "3"}
    contacts = story("returns", "Last contact")
    assert [contacts[28], contacts[29], contacts[3]] == ["None", "None Not seen within 7 days", "None"]
    assert "Now in an emergency department" in contacts[30] and story("returns", "Risk in 100")[30] == "No risk here"
    assert [day for day, marks in story("leaves", "Caution").items() if "Not yet coded" in marks] == [29, 30, 31]
    assert story("leaves", "Last contact")[5] == "Clinic visit 3 Jun 2026"

    saved = pd.read_csv(io.StringIO(tab.download("Download CSV")), dtype=str).set_index("subject_id")
    assert saved["telephone"][["returns", "leaves"]].tolist() == ["'+44 7700 900002", "'02079460003"]
    assert "example" not in tab.saved_as.lower()
    with printed(tab, "Printable list") as paper:
        assert all(part in paper.inner_text("body") for part in (NURSE, "+44 7700 900002", "02079460003", "The top 3"))
    page.set_viewport_size({"width": 390, "height": 800})
    expect(page.locator(".listing tbody tr").first).to_have_css("display", "flex")
    assert page.locator(".listing").evaluate("list => list.scrollWidth == list.clientWidth")
    page.set_viewport_size({"width": 1440, "height": 1000})

    page.locator("tr[data-patient='leaves'] button").click()
    expect(page.locator(".card.chosen")).to_contain_text(f"As of {day(MORNINGS[-1])}")
    require_inert(tab.wait())
    assert "02079460003" in tab.text and "Changed 80 mg" in " ".join(
        page.locator(".medicines").first.inner_text().split()
    )
    episode = episode_of(Focus.on(Study(ward), "leaves", AT_HOME))
    assert {task.name: len(rows) for task, rows in episode.risks.items()} == {WARD: 4, HOME: 1, AT_HOME: 8}
    assert episode.marks["kind"].tolist() == ["Clinic visit"]
