"""What models produce, as it is stored and shown."""

from dataclasses import dataclass

import pandas as pd

from engine.evaluation.scores import Scores as Scores


@dataclass(frozen=True)
class Rankings:
    """Next-visit diagnoses, which are too many to keep whole."""

    ranked: pd.DataFrame
    """The likeliest codes of each row: `row`, `output`, `risk`, `low`, `high`, `recurring`, `happened`."""
    recalls: pd.DataFrame
    """`row` and the recall columns, for held-out rows."""
