"""The largest inputs accepted. Each is far above real use, so passing one points to a fault in the input."""

MAX_STAYS_PER_PATIENT = 2_000
MAX_EVENTS_PER_STAY = 1_000_000
MAX_FIELD_BYTES = 2_000
"""For the columns that are read. Others, such as free-text comments, are bound only by the line."""
MAX_LINE_BYTES = 1_000_000
MAX_GRID_SIZE = 10_000
"""Trials in one search."""
