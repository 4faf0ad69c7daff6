"""The sections on one grid search. Each needs at least one trial with a score."""

import pandas as pd

from engine.experiments.search.trials import Search
from engine.experiments.statistics import setting_importance
from engine.research import search_figures as figures
from engine.research.blocks import Blank, Block, Card, Cards, Chart, Table, Text, Writer, formatted
from engine.research.search_figures import noise_of, setting_name
from engine.wording import NOTHING, count, counted, duration, rounded

_PAIRS = {"Encoder by decoder": ("encoder", "decoder"), "Depth by depth": ("encoder_layers", "decoder_layers")}
_CHANCE = 0.05
BEST_FIRST = "Best first"


def _scored(search: Search, round: int | None = None) -> pd.DataFrame:
    return search.trials(round).dropna(subset="score")


def _near(search: Search, trials: pd.DataFrame) -> tuple[int | str, Text]:
    """How many trials are within one standard error of the best, and a sentence on what that means."""
    if noise := noise_of(search):
        near = int(trials["near"].sum())
        verdict = "The tuning patients cannot tell them apart." if near > 1 else "That is the best trial alone."
        return near, Text(
            f"Within one standard error ({noise:.3f}) of the best: {near:,} of {len(trials):,} trials. {verdict} "
            "The best of many scores is flattered by luck, so expect less from it on new patients.",
            "finding",
        )
    if search.finished:
        return NOTHING, Text("The tuning patients have too few outcomes to tell any trial from the best.", "caution")
    return NOTHING, Text("The noise in the scores is estimated in the last round.", "note")


def _columns(search: Search) -> dict[str, str]:
    varied = {name: setting_name(name).capitalize() for name in search.grid}
    sized = {"parameters": "Parameters"} if any(run.parameters for run in search.runs) else {}
    return {
        "candidate": "Trial",
        **search.figures,
        **varied,
        **sized,
        "step": "Round",
        "epochs": "Epochs",
        "seconds": "Seconds",
    }


def orders(search: Search) -> list[str]:
    """What the trials can be sorted by."""
    return [BEST_FIRST, *_columns(search).values()]


def trials_table(search: Search, order: str) -> Table:
    trials, columns = search.trials(), _columns(search)
    columns |= {"near": "Within noise"} if noise_of(search) else {}
    columns |= {"failure": "Failure"} if trials["failure"].notna().any() else {}
    trials = trials.assign(step=trials["step"] + 1, near=trials["near"].map({True: "Yes", False: "No"}))
    table, scores = trials[list(columns)].rename(columns=columns), list(search.figures.values())
    if order != BEST_FIRST:
        table = table.sort_values(order, ascending=order not in scores, kind="stable")
    formats: dict[str, Writer] = {**dict.fromkeys(scores, rounded), "Seconds": "{:.1f}".format}
    if "parameters" in columns:
        formats["Parameters"] = count
    return Table("Trials", table, "Each trial's latest round.", formatted(formats))


def every_trial(search: Search) -> list[Block]:
    trials, scored = search.trials(), _scored(search)
    best, (near, finding), halving = scored.iloc[0], _near(search, trials), len(search.rounds) > 1
    best_name = f"{search.score_name}, {'best' if search.finished else 'best so far'}"
    cards = [
        Card("Trials", search.rounds[0].trials, ",.0f", "by successive halving" if halving else "each trained in full"),
        Card(best_name, best["score"], note=f"trial {best['candidate']}"),
        Card("Within noise of the best", near, ",.0f"),
        Card("Training time", duration(sum(run.seconds for run in search.runs)), note="summed over all runs"),
    ]
    notes = [] if search.setup.task.ranked else ["MMA is the best epoch's mean of AUROC and AUPRC."]
    if noise_of(search):
        notes.append("The band is within one standard error of the best.")
    if halving:
        notes.append("Larger points lasted more rounds. Small ones were trained briefly, and might have caught up.")
    figure = figures.scatter(scored, search, scored["candidate"], {"title": "Trial"})
    return [Cards(cards), finding, Chart("Every trial", figure, " ".join(notes))]


def settings(search: Search) -> list[Block]:
    """Which settings matter, judged on the first round alone, where every trial had the same training."""
    trials, grid, first = _scored(search, 0), search.grid, search.rounds[0]
    best = int(_scored(search)["candidate"].iloc[0])
    table = setting_importance(trials[list(grid)], trials["score"])
    blocks: list[Block] = []
    if table.empty:
        blocks.append(Blank("Which settings matter", "Too few trials have a score to compare settings."))
    else:
        significant = table[table["p_value"] < _CHANCE / len(table)].to_dict("records")
        named = [f"{setting_name(row['setting'])} ({row['share']:.0%}, best at {row['best']})" for row in significant]
        finding = f"These explain more of the scores' variance than chance would: {'; '.join(named)}."
        blocks.append(Text(finding if named else "No setting moves the score more than chance would.", "finding"))
        caption = "One-way analysis of variance, which does not see settings that matter only together."
        blocks.append(Chart("Which settings matter", figures.importance(table), caption))
    for title, pair in _PAIRS.items():
        if all(len(grid.get(name, [])) > 1 for name in pair):
            caption = "The mean score over the other settings."
            blocks.append(Chart(title, figures.heat_map(trials, grid, *pair), caption, half=True))
    figure = figures.parallel_coordinates(trials, search, best)
    blocks.append(Chart("Parallel coordinates", figure, "One line a trial."))
    if len(search.rounds) > 1:
        brief = f"{counted(first.epochs, 'epoch')} on {first.share:.0%} of the training patients"
        note = f"These figures use the first round, in which every trial had {brief}. That favours quick learners."
        blocks.insert(0, Text(note, "note"))
    return blocks


def training(search: Search) -> list[Block]:
    trials, runs = _scored(search), search.table()
    axis = {"title": "Seconds an epoch", "type": "log", "tickformat": "~g", "dtick": "D2"}
    shares = trials["step"].map(lambda step: search.rounds[step].share)
    pace = (trials["seconds"] / trials["epochs"].clip(lower=1) / shares).clip(lower=0.001)
    rounds = []
    for step, planned in enumerate(search.rounds):
        done = runs[runs["step"] == step]
        trials_run, time = f"{len(done):,} of {planned.trials:,}", duration(done["seconds"].sum())
        rounds.append((step + 1, trials_run, planned.epochs, planned.share, done["score"].max(), time))
    columns = ["Round", "Trials run", "Most epochs", "Training patients", "Highest score", "Time"]
    layout = formatted({"Training patients": "{:.0%}".format, "Highest score": rounded})
    curves: Block = Blank("Learning curves", "These trials were scored once, when they had been fitted.", half=True)
    if trials["curve"].iloc[0]:
        curves = Chart("Learning curves", figures.learning_curves(trials, search), "The leading trials.", half=True)
    figure = figures.scatter(trials, search, pace, axis)
    caption = "Time is scaled to an epoch on all the training patients, and includes setting the network up."
    return [
        Chart("Score against training time", figure, caption, half=True),
        curves,
        Table("Rounds", pd.DataFrame(rounds, columns=columns), "Each round trains its trials from the start.", layout),
    ]
