"""The pages on searches and ablations."""

import io
import shutil
import tomllib
from datetime import UTC, datetime

import pandas as pd
import pytest
from playwright.sync_api import expect

from engine.experiments.ablation.effects import Ablation, Variant
from engine.experiments.logbook import Logbook, Untrained, logbooks
from engine.experiments.runs import Run, Setup, VariedModel
from engine.experiments.search.trials import Round, Search, configurations
from engine.hashing import digest
from engine.serving import studies_to_open
from engine.study.reader import Study
from engine.wording import rounded
from tests.dashboard.driving import checked, open_list, words

GRID = {"encoder": ["gin", "gcn"], "decoder": ["gru", "lstm"], "dim": [8, 16]}
MARKUP = "<img src=x> *NF*"


def setup(study, **changes):
    fields = {
        "task": study.task("readmission").task,
        "started": datetime.now(UTC),
        "data": digest(study.manifest.provenance.fingerprints),
        "synthetic": True,
        "settings": study.settings.model_dump(mode="json", exclude={"seqgnn", "drr"}),
        "local": [],
        "model": VariedModel(
            name="seqgnn", title="SeqGNN", table="seqgnn", settings={"hidden": 16}, changed=["hidden"]
        ),
        "training_patients": 100,
        "scored_on": "tuning patients",
        "scored_patients": 20,
        "prevalence": 0.2,
    }
    return Setup(**fields | changes)


def run(candidate, score, step=0, **fields):
    return Run(
        candidate=candidate, step=step, seconds=1, auroc=score, auprc=score, epochs=2, curve=[0.1, score or 0], **fields
    )


def record(folder, experiment, runs, finish=True):
    book = Logbook.of(folder, type(experiment), "readmission", {"started": str(experiment.setup.started)})
    book.begin(experiment)
    for run in runs:
        book.add(run)
    if finish:
        book.finish()
    return book


def planned_search(study, **changes):
    return Search(setup=setup(study, **changes), grid=GRID, rounds=[Round(trials=8, epochs=2, share=1)])


@pytest.fixture
def bare(past_study, tmp_path):
    """A study without its experiments."""
    return Study(shutil.copytree(past_study.folder, tmp_path / "bare", ignore=shutil.ignore_patterns("experiments")))


def test_home_leads_a_reader_of_the_paper_to_its_tasks_its_calibration_and_its_search(tab, demo_study):
    auroc = rounded(demo_study.model("readmission", "seqgnn").summary["auroc"].value)
    for link, title, task in [
        (f"30-day readmission: {auroc}", "Model comparison", "30-day readmission"),
        ("Calibration", "Calibration", "Heart failure within a year"),
        ("Grid search", "Grid search", "Heart failure within a year"),
    ]:
        page = tab.open("overview", "demo")
        page.get_by_text("Find the SeqGNN paper's results").click()
        page.get_by_test_id("stExpander").get_by_role("link", name=link).click()
        expect(page.locator("h1")).to_have_text(title)
        expect(tab.wait().get_by_role("combobox", name="Prediction")).to_have_value(task)
        assert page.get_by_test_id("stPlotlyChart").count()


def test_the_demos_search_shows_every_section_and_gives_its_choice_as_a_config(tab, demo_study):
    searches = [book.read() for book in logbooks(demo_study.folder, Search)]
    search = min(searches, key=lambda experiment: experiment.setup.started)
    page = tab.open("grid_search", "demo")
    assert f"{search.best.score:.3f}" in tab.text
    assert "narrower than" in tab.text
    assert page.locator(".scatterlayer .point").count() == search.trials()["score"].count() + 1 == 577
    best = f"Best: trial {search.best.candidate}"
    assert search.trials(0)["candidate"][0] != search.best.candidate
    open_list(page.get_by_role("combobox", name="Sort the trials by"))
    page.get_by_role("option", name="Trial", exact=True).click()
    expect(page.locator("tbody th").first).to_have_text("0")
    tab.wait().get_by_role("table").hover()
    saved = pd.read_csv(io.StringIO(tab.download("Download CSV")))
    assert saved["Trial"].astype(str).tolist() == page.locator("tbody th").all_text_contents()
    for name, title, charts in [("Settings", "Depth by depth", 4), ("Training", "Learning curves", 2)]:
        page.get_by_role("tab", name=name).click()
        page.get_by_text(title).wait_for()
        assert tab.wait().get_by_test_id("stPlotlyChart").count() == charts
        assert page.locator(".legendtext", has_text="Best").all_text_contents() == [best]
    page.get_by_role("tab", name="Chosen trial").click()
    page.get_by_text("--out NEW_STUDY").wait_for()
    page.reload()
    page.get_by_text("--out NEW_STUDY").wait_for()
    tab.wait()
    config = tomllib.loads(tab.download("Download chosen-trial.toml"))
    assert config["seqgnn"].items() >= configurations(search.grid)[search.best.candidate].items()
    assert "epochs" not in config


def test_the_demos_ablation_shows_each_variant_with_its_effect_size(tab, demo_study):
    books = logbooks(demo_study.folder, Ablation)
    ablation = min((book.read() for book in books), key=lambda experiment: experiment.setup.started)
    page = tab.open("ablations", "demo")
    assert page.get_by_test_id("stPlotlyChart").count() == 2
    for effect in ablation.effects()[1:]:
        row = page.get_by_role("row").filter(has=page.get_by_text(effect.variant.title, exact=True))
        assert rounded(effect.d.value, ".2f") in row.first.inner_text()


def test_a_study_without_experiments_says_how_to_run_them_and_notices_the_first(tab, bare, studies):
    for view, command in [("ablations", "ablate"), ("grid_search", "search")]:
        page = tab.open(view, bare)
        assert f"heartgraph {command} DATA" in tab.text
    record(studies / bare.name, planned_search(bare), [run(0, 0.654)], finish=False)
    page.get_by_text("1 of 8 runs").wait_for()


def test_a_running_search_is_followed_to_its_end_before_any_study_is_trained(tab, studies, past_study):
    book = record(studies / "running", planned_search(past_study), [], finish=False)
    page = tab.open("grid_search", "running")
    assert "0 of 8 runs" in tab.text
    book.add(run(3, 0.61))
    page.get_by_text("1 of 8 runs").wait_for()
    page.get_by_text("0.610").first.wait_for()
    book.add(run(5, 0.72))
    book.finish()
    page.get_by_text("too few outcomes to tell any trial from the best").wait_for()
    page.get_by_text("of 8 runs").wait_for(state="detached")


def test_an_untrained_folder_can_be_served_and_its_other_pages_say_what_is_missing(app, past_study, tmp_path):
    record(tmp_path / "new", planned_search(past_study), [])
    assert studies_to_open(tmp_path / "new") == tmp_path / "new"
    assert "no trained study yet" in words(app("data_quality", tmp_path / "new"))
    assert Untrained.at(tmp_path / "new").synthetic
    record(tmp_path / "new", planned_search(past_study, synthetic=False), [])
    assert not Untrained.at(tmp_path / "new").synthetic


def test_trials_within_noise_are_counted_and_failures_are_listed(app, bare):
    scores = [run(0, 0.70, noise=0.03), run(1, 0.68), run(2, 0.66), run(3, None, failure=MARKUP)]
    record(bare.folder, planned_search(bare), scores)
    page = words(app("grid_search", bare))
    assert "Within one standard error (0.030) of the best: 2 of 4 trials" in page
    assert MARKUP in page
    assert "This was run on" not in page


def test_a_trial_that_fails_in_a_later_round_is_not_chosen(app, bare):
    rounds = [Round(trials=8, epochs=1, share=1), Round(trials=1, epochs=2, share=1)]
    runs = [run(0, 0.7), run(1, 0.6), run(0, None, step=1, failure="It diverged.")]
    record(bare.folder, planned_search(bare).model_copy(update={"rounds": rounds}), runs)
    assert "Trial 1 is the choice" in words(app("grid_search", bare))


def test_one_scored_trial_is_enough_for_every_section(app, bare):
    record(bare.folder, planned_search(bare), [run(2, 0.6)])
    page = app("grid_search", bare)
    for section, title in ("Settings", "Parallel coordinates"), ("Training", "Learning curves"):
        page.session_state["place"].choices["search section"] = section
        assert title in words(checked(page.run()))


@pytest.mark.parametrize(
    ("change", "warning"),
    [({"data": "0"}, "other data"), ({"seed": 99}, "another split"), ({"population": "?"}, "another cohort")],
)
def test_an_experiment_on_other_patients_says_so(app, bare, change, warning):
    changes = change if "data" in change else {"settings": setup(bare).settings | change}
    record(bare.folder, planned_search(bare, **changes), [run(0, 0.6)])
    assert warning in words(app("grid_search", bare))


def test_a_damaged_search_gives_a_sentence_and_hides_no_other(app, bare):
    record(bare.folder, planned_search(bare), [run(0, 0.6)])
    next((bare.folder / "experiments").iterdir()).write_text("{")
    record(bare.folder, planned_search(bare), [run(0, 0.654)])
    page = words(app("grid_search", bare))
    assert "is damaged" in page
    assert "0.654" in page


def test_an_ablation_too_small_to_estimate_anything_says_so(tab, bare, studies):
    variants = [Variant(group="reference", name="full", title="Full"), Variant(group="encoder", name="a", title=MARKUP)]
    shutil.copytree(bare.folder, studies / "small")
    record(studies / "small", Ablation(setup=setup(bare), variants=variants, seeds=[7]), [run(0, 0.6), run(1, 0.5)])
    page = tab.open("ablations", "small")
    assert "fewer than 3 seeds" in tab.text
    assert "too few outcomes" in tab.text
    assert MARKUP in page.get_by_role("table").first.inner_text()
