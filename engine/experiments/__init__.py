"""Searches and ablations: running them, storing them and showing them."""
