"""The smallest group that is described, and the largest inputs accepted. Each of those is far above real use, so
passing one points to a fault in the input."""

MIN_GROUP_PATIENTS = 11
"""Nothing that is published or shared rests on fewer patients than this."""
MIN_CALIBRATION_EVENTS = 20
"""No calibration is fitted on fewer events, or on fewer non-events."""

MAX_STAYS_PER_PATIENT = 2_000
MAX_EVENTS_PER_STAY = 1_000_000
MAX_FIELD_BYTES = 2_000
"""For the columns that are read. Others, such as free-text comments, are bound only by the line."""
MAX_LINE_BYTES = 1_000_000
MAX_GRID_SIZE = 10_000
"""Trials in one search."""
MAX_ARCHIVE_FILES = 500_000
MAX_ARCHIVE_BYTES = 200_000_000_000
"""All of a zip archive, unpacked."""
MAX_PACKING_RATIO = 200
"""How many times its own size an archive or workbook may unpack to, once past 100 MB. Records pack to about a tenth."""
MAX_WORKBOOK_BYTES = 500_000_000
"""Unpacked, which is about ten million cells."""
MAX_SHEET_ROWS = 1_048_576
MAX_SHEET_COLUMNS = 2_000
MAX_MAPPING_BYTES = 1_000_000
MAX_SURVEYED_TABLES = 200
"""Of a database, whose first rows `map` reads."""
MAX_RESOURCE_BYTES = 16_000_000
"""A line of FHIR's NDJSON."""
MAX_BUNDLE_BYTES = 1_000_000_000
"""A file of FHIR bundles, unpacked, which is held in memory while it is split."""
