"""The research sections outside the dashboard: as a report, as files for a manuscript, in a notebook or a terminal."""
