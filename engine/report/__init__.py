"""The model report: one offline HTML file, in the order of the TRIPOD+AI checklist."""
