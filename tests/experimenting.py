"""Searches and ablations that are small enough for tests."""

from engine import api

NARROW = {"dim": 4, "hidden": 8, "output": 8, "decoder_width": 8, "text_dim": 4, "value_dim": 4, "batch_size": 128}
GRID = {"encoder": ["gin", "gcn"], "decoder": ["gru", "lstm"], "encoder_layers": [1, 2]}
QUICK = {"task": "heart-failure", "epochs": 3, "text_model": "none", "fixed": NARROW, "device": "cpu", "jobs": 1}


def search(data, out, **options):
    """Eight trials, then four, then two."""
    return api.search(data, out, **QUICK | {"grid": GRID, "reduction": 2} | options)[0]


def ablate(data, out, **options):
    return api.ablate(data, out, **QUICK | {"epochs": 1, "seeds": 3} | options)[0]


def results(experiment):
    """The runs, without their times."""
    return [run.model_dump(exclude={"seconds"}) for run in experiment.runs]
