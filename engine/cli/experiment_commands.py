"""Commands that compare many networks. Their results go into a study, whether or not it is trained yet."""

from pathlib import Path
from typing import Annotated

from typer import Context, Option

from engine.cli import options as o

Out = Annotated[Path, Option(help="The study to keep the results in. It need not be trained yet.")]
RunAgain = Annotated[bool, Option("--overwrite", help="Discard the results of this very command, and run it again.")]
VariedModel = Annotated[str | None, Option(help="The model to vary, such as drr or a plug-in's. Default: seqgnn.")]
_BEST_TRIALS_SHOWN = 5


@o.also_takes(o.READING | o.COHORT | o.FITTING | o.HARDWARE)
def search(
    context: Context,
    data: o.Data,
    out: Out,
    task: o.Tasks = None,
    model: VariedModel = None,
    without: o.Without = None,
    exhaustive: Annotated[bool | None, Option("--exhaustive/--halving", help="Train every trial in full.")] = None,
    preset: Annotated[str | None, Option(help="Take the settings outside the grid from a paper preset.")] = None,
    overwrite: RunAgain = False,
    config: o.Config = None,
    **_: object,
) -> None:
    """Search a model's settings, by its own grid or the one in --config. An interrupted search resumes."""
    from engine import api
    from engine.cli.tables import show

    for result in api.search(**o.given(context)):
        trials, best, task_name = result.trials(), result.best, result.setup.task.name
        assert best
        top = trials.dropna(subset="score").head(_BEST_TRIALS_SHOWN).to_dict("records")
        rows = [[trial["candidate"], *(trial[name] for name in result.grid), f"{trial['score']:.3f}"] for trial in top]
        show(
            f"{task_name}: {result.setup.model.title} on the tuning patients",
            ["Trial", *result.grid, result.score_name],
            rows,
        )
        near = f"{trials['near'].sum():,} of {len(trials):,} trials are within noise of the best."
        print(near if best.noise else "The tuning patients are too few to tell any trial from the best.")
        if failed := trials["failure"].notna().sum():
            print(f"{failed:,} failed. The dashboard gives the reasons.")
        print(f"The chosen trial, as a file for `train --config`:\n\n{result.config(best.candidate)}")
    print(f"Next: heartgraph serve {out}")


@o.also_takes(o.READING | o.COHORT | o.FITTING | o.HARDWARE)
def ablate(
    context: Context,
    data: o.Data,
    out: Out,
    task: o.Tasks = None,
    model: VariedModel = None,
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
    preset: Annotated[str | None, Option(help="A SeqGNN from the paper: diagnosis, readmission or mortality.")] = None,
    overwrite: RunAgain = False,
    config: o.Config = None,
    **_: object,
) -> None:
    """Measure what each part of a model adds, by training without it. An interrupted run resumes."""
    from engine import api
    from engine.reporting.terminal import print_blocks
    from engine.research.ablation_page import variants_table
    from engine.wording import counted

    for ablation in api.ablate(**o.given(context)):
        setup, runs = ablation.setup, counted(len(ablation.seeds), "seed")
        title = f"{setup.task.name}: {setup.model.title}, {runs}, scored on the {setup.scored_on}"
        print_blocks(variants_table(ablation, title), without=["Cohen's d", "Seeds"])
        if failed := sum(bool(run.failure) for run in ablation.runs):
            print(f"{failed:,} runs failed. The dashboard gives the reasons.")
    print(f"Next: heartgraph serve {out}")
