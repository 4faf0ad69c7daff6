import pandas as pd

from engine.config import load_settings
from engine.models import new_model
from engine.models.contract import Shape


def points_of(name, examples, **rules):
    """A bedside score's points, with a column for each input. A missing one is NaN."""
    score = new_model(name, load_settings(), Shape.of(examples))
    if rules:
        score.restore(score.learned | rules)
    return pd.DataFrame({name: line.points for name, line in score.inputs_of(examples).items()})
