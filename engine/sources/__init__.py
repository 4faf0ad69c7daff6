"""Readers that turn a folder of hospital records, in any supported layout, into the canonical tables."""

from engine.sources.cutoff import Cutoff
from engine.sources.database import Conventions
from engine.sources.records import fingerprint, read_records
from engine.sources.side_files import read_labels, read_split
from engine.sources.values import DateOrder

__all__ = ["Conventions", "Cutoff", "DateOrder", "fingerprint", "read_labels", "read_records", "read_split"]
