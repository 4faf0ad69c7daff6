"""One identity for a measurement, a drug and a diagnosis, whatever the source calls it."""

from typing import Final, Literal

Terminology = Literal["standard", "source"]
"""Whether codes take their identity, unit, name and group from the tables here, or stay as the source has them."""

EDITION: Final = 2
"""The latest edition of the tables and rules. A study keeps the edition that it was trained under, and its models read
new records under that one, so that a correction here never changes their risks. Pages always use the latest."""
