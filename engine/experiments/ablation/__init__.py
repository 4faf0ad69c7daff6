"""Ablations: the full model against variants that each lack or replace one thing."""
