"""Examples with one kind of information taken out."""

from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.preprocessing import normalize

from engine.graph.exclusions import of_kind
from engine.graph.phkg import Examples
from engine.schema import MEASURED, as_in_stay


def with_text(examples: Examples, text: np.ndarray) -> Examples:
    graph = examples.graph
    return replace(examples, graph=replace(graph, concepts=replace(graph.concepts, text=text)))


def without_history(examples: Examples) -> Examples:
    """The examples as if each stay were the patient's first: no earlier stay, no time gap, nothing from outside."""
    examples = without_relation(examples, "outside")
    graph = replace(examples.graph, gap_days=np.zeros_like(examples.graph.gap_days))
    return replace(examples, graph=graph, sequences=examples.current[:, None])


def without_relation(examples: Examples, kind: str) -> Examples:
    """The examples without one kind of concept, in stays or between them."""
    graph = examples.graph
    removed = of_kind(graph.concepts.table, kind)[graph.concept]
    return replace(examples, graph=graph.without(np.flatnonzero(removed)))


def without_lab_values(examples: Examples) -> Examples:
    """The examples with only which items were measured. An item's bins become one concept, with their mean text."""
    graph, concepts = examples.graph, examples.graph.concepts
    lab, code = as_in_stay(concepts.table)["kind"].isin(MEASURED).to_numpy(), concepts.table["code_id"].to_numpy()
    merged = np.where(lab, np.searchsorted(code, code), np.arange(len(code)))  # concepts are sorted by code

    tokens, text = concepts.tokens.copy(), concepts.text.copy()
    tokens[lab, 0], tokens[lab, 1] = concepts.tokens[lab, 1], 0  # a lab's code group is its item
    if text[lab].size:
        text[lab] = normalize(pd.DataFrame(text[lab]).groupby(code[lab]).transform("mean").to_numpy())
    concepts = replace(concepts, tokens=tokens, text=text, value=np.where(lab, np.nan, concepts.value))

    concept = merged[graph.concept].astype(graph.concept.dtype)
    snapshot = np.repeat(np.arange(len(graph)), np.diff(graph.indptr))
    repeated = np.flatnonzero((np.diff(concept) == 0) & (np.diff(snapshot) == 0)) + 1
    value = np.where(lab[graph.concept], np.nan, graph.value)
    graph = replace(graph, concepts=concepts, concept=concept, value=value)
    course = np.where(lab[graph.concept], -1, graph.course)
    return replace(examples, graph=replace(graph, course=course).without(repeated))
