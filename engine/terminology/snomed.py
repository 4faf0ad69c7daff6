"""Heart failure in SNOMED CT, whose concepts have no prefix in common and so are listed."""

from collections.abc import Iterable
from functools import cache

from engine.terminology.words import read_table


@cache
def heart_failure() -> dict[str, str]:
    """Each concept, with the ICD-9 code that it most nearly means."""
    return {str(each): code for code, concepts in read_table("snomed")["subtypes"].items() for each in concepts}


@cache
def _omop() -> dict[str, int]:
    return dict(read_table("snomed")["omop"])


def spellings(concepts: Iterable[str]) -> dict[str, str]:
    """The concepts, under each "system:code" that records may have for them."""
    found = {f"{system}:{each}": each for each in concepts for system in ("SNOMED", "Local code")}
    return found | {f"OMOP:{_omop()[each]}": each for each in found.values() if each in _omop()}
