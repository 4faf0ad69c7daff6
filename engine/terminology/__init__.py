"""One identity for a measurement, a drug and a diagnosis, whatever the source calls it."""

from typing import Literal

Terminology = Literal["standard", "source"]
"""Whether codes take their identity, unit, name and group from the tables here, or stay as the source has them."""
