"""How much each score rests on."""

import numpy as np
import pandas as pd

from engine.graph.phkg import Examples

FEW_CONCEPTS = 3
MOSTLY_KNOWN = 0.5


def evidence(examples: Examples) -> pd.DataFrame:
    """Return, for each row, the number of clinical `concepts` in its current stay, their `known_share`, and a `warning`
    if its score rests on too little."""
    concepts, matrix = examples.graph.concepts, examples.graph.matrix()
    clinical = ~concepts.table["kind"].isin(["context", "outside"]).to_numpy()
    count, known = (
        (matrix @ chosen)[examples.current] for chosen in (clinical, clinical & (concepts.tokens[:, 1] > 0))
    )
    share = known / np.maximum(count, 1)
    warning = np.select([count < FEW_CONCEPTS, share < MOSTLY_KNOWN], ["almost no data", "mostly unknown codes"], "")
    return pd.DataFrame({"concepts": count.astype(np.int32), "known_share": share, "warning": warning})
