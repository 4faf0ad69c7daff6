"""Fitting members, alone or as ensembles and searches."""
