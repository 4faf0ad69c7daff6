"""Commands that compare many networks. Their results go into a study, whether or not it is trained yet."""

from pathlib import Path
from typing import Annotated

from typer import Context, Option

from engine.cli import options as o

Out = Annotated[Path, Option(help="The study to keep the results in. It need not be trained yet.")]
Again = Annotated[bool, Option("--overwrite", help="Discard the results of this very command, and run it again.")]
Varied = Annotated[str | None, Option(help="The model to vary, such as drr or a plug-in's. Default: seqgnn.")]
_LISTED = 5


def search(
    context: Context,
    data: o.Data,
    out: Out,
    task: o.Tasks = None,
    model: Varied = None,
    labels: o.Labels = None,
    exhaustive: Annotated[bool | None, Option("--exhaustive/--halving", help="Train every trial in full.")] = None,
    epochs: o.Epochs = None,
    preset: Annotated[str | None, Option(help="Take the settings outside the grid from a paper preset.")] = None,
    population: o.Population = None,
    protocol: o.Protocol = None,
    sample: o.Sample = None,
    data_end: o.DataEnd = None,
    date_order: o.DateOrder = None,
    mapping: o.Mapping = None,
    split: o.Split = None,
    split_seed: o.SplitSeed = None,
    label_days: o.LabelDays = None,
    source_splits: o.SourceSplits = None,
    text_model: o.TextModel = None,
    device: o.Device = None,
    jobs: o.Jobs = None,
    scheduler: o.Scheduler = None,
    seed: o.Seed = None,
    overwrite: Again = False,
    config: o.Config = None,
) -> None:
    """Search a model's settings, by its own grid or the one in --config. An interrupted search resumes."""
    from engine import api
    from engine.cli.tables import show

    for found in api.search(**o.given(context)):
        trials, best, task_name = found.trials(), found.best, found.setup.task.name
        assert best
        top = trials.dropna(subset="score").head(_LISTED).to_dict("records")
        rows = [[trial["candidate"], *(trial[name] for name in found.grid), f"{trial['score']:.3f}"] for trial in top]
        show(
            f"{task_name}: {found.setup.model.title} on the tuning patients",
            ["Trial", *found.grid, found.score_name],
            rows,
        )
        near = f"{trials['near'].sum():,} of {len(trials):,} trials are within noise of the best."
        print(near if best.noise else "The tuning patients are too few to tell any trial from the best.")
        if failed := trials["failure"].notna().sum():
            print(f"{failed:,} failed. The dashboard gives the reasons.")
        print(f"The chosen trial, as a file for `train --config`:\n\n{found.config(best.candidate)}")
    print(f"Next: heartgraph serve {out}")


def ablate(
    context: Context,
    data: o.Data,
    out: Out,
    task: o.Tasks = None,
    model: Varied = None,
    labels: o.Labels = None,
    seeds: Annotated[int | None, Option(help="Runs of each variant. Default 5.")] = None,
    text: Annotated[list[str] | None, Option(help="word2vec, one-hot, none. Repeatable. Default: all.")] = None,
    encoders: Annotated[
        list[str] | None, Option("--encoder", help="Another Hugging Face encoder's name or folder. Repeatable.")
    ] = None,
    without: Annotated[
        list[str] | None,
        Option(
            help="A part, such as history, time-gap, masking or fusion, or a kind of record, such as lab. Repeatable."
        ),
    ] = None,
    epochs: o.Epochs = None,
    preset: Annotated[str | None, Option(help="A SeqGNN from the paper: diagnosis, readmission or mortality.")] = None,
    population: o.Population = None,
    protocol: o.Protocol = None,
    sample: o.Sample = None,
    data_end: o.DataEnd = None,
    date_order: o.DateOrder = None,
    mapping: o.Mapping = None,
    split: o.Split = None,
    split_seed: o.SplitSeed = None,
    label_days: o.LabelDays = None,
    source_splits: o.SourceSplits = None,
    text_model: o.TextModel = None,
    device: o.Device = None,
    jobs: o.Jobs = None,
    scheduler: o.Scheduler = None,
    seed: o.Seed = None,
    overwrite: Again = False,
    config: o.Config = None,
) -> None:
    """Measure what each part of a model adds, by training without it. An interrupted run resumes."""
    from engine import api
    from engine.reporting.terminal import print_blocks
    from engine.research.ablation_page import variants_table
    from engine.wording import counted

    for found in api.ablate(**o.given(context)):
        setup, runs = found.setup, counted(len(found.seeds), "seed")
        title = f"{setup.task.name}: {setup.model.title}, {runs}, scored on the {setup.scored_on}"
        print_blocks(variants_table(found, title), without=["Cohen's d", "Seeds"])
        if failed := sum(bool(run.failure) for run in found.runs):
            print(f"{failed:,} runs failed. The dashboard gives the reasons.")
    print(f"Next: heartgraph serve {out}")
