"""Names that nobody could take for real, and the beds of those who are in hospital."""

import heapq
from collections import defaultdict

import numpy as np
import pandas as pd
import pyarrow as pa

WARD_BEDS = 30
_GIVEN = {
    "F": "Ada Bea Cleo Dora Edie Flora Greta Hana Ines June Kira Lena Mina Nora Opal Pia Rosa Suki Tess Vera",
    "M": "Abe Bert Cyril Dev Emil Felix Gus Hugo Ivan Joel Kofi Leon Milo Ned Omar Piet Rafi Sami Theo Vic",
}
_FAMILY = (
    "Example Sample Placeholder Fictional Madeup Notreal Testcase Specimen Imaginary Pretend Invented Simulated "
    "Synthetic Mockup Standin Makebelieve Hypothetical Figment Unreal Demo Prototype Notional Fabled"
)


def roster(stays: pd.DataFrame) -> pa.Table:
    """From every stay begun so far: `patient`, `female`, `service`, `admitted`, `discharged` and `in_progress`."""
    stays = stays.sort_values(["admitted", "patient"])
    place = _places(stays)
    stays = stays.assign(ward=stays["service"] + " " + (place // WARD_BEDS + 1).astype(str), bed=place % WARD_BEDS + 1)
    latest = stays.drop_duplicates("patient", keep="last").sort_values("patient")
    number, at_home = latest["patient"].to_numpy(), ~latest["in_progress"].to_numpy()
    # The lists' lengths share no factor, so a name comes again only after 20 x 23 x 21 patients.
    women, men, family, initials = (
        pd.Series(np.array(words)[number % len(words)], dtype=object)
        for words in (*(names.split() for names in (*_GIVEN.values(), _FAMILY)), list("ABCDEFGHJKLMNOPRSTVWZ"))
    )
    return pa.table(
        {
            "patient_id": number,
            "name": pa.array(women.where(latest["female"].to_numpy(), men) + " " + initials + ". " + family, "string"),
            "record_number": pa.array(np.char.mod("SIM-%07d", number % 10_000_000), "string"),
            "ward": pa.array(latest["ward"].to_numpy(object), "string", mask=at_home),
            "bed": pa.array(latest["bed"].to_numpy(), mask=at_home),
        }
    )


def _places(stays: pd.DataFrame) -> "pd.Series[int]":
    """Each stay takes its service's first free bed, so a later export never moves a patient."""
    occupied: dict[str, list[tuple[int, int]]] = defaultdict(list)
    free: dict[str, list[int]] = defaultdict(list)
    places = []
    for service, admitted, discharged in zip(stays["service"], stays["admitted"], stays["discharged"], strict=True):
        beds, spare = occupied[service], free[service]
        while beds and beds[0][0] <= admitted:
            heapq.heappush(spare, heapq.heappop(beds)[1])
        places.append(heapq.heappop(spare) if spare else len(beds))
        heapq.heappush(beds, (discharged, places[-1]))
    return pd.Series(places, stays.index, dtype=np.int64)
