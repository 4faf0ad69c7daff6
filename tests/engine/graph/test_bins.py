import numpy as np
import pandas as pd

from engine.graph.bins import bin_of, past_bound


def test_a_bound_takes_the_nearest_bin_whose_typical_result_it_allows():
    bins = pd.DataFrame({"upper": [10, 20, np.inf], "typical": [5, 15, 30]})
    cases = {(10, 0): 0, (10, 1): 1, (12, 1): 1, (15, 1): 2, (99, 1): 2, (20, -1): 1, (15, -1): 0, (1, -1): 0}
    values, bounds = np.array(list(cases), np.float32).T
    found = bin_of(past_bound(values, bounds), bounds, np.zeros(len(cases), int), bins)
    assert found.tolist() == list(cases.values())
