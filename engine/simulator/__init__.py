"""Synthetic heart-failure patients as MIMIC-IV-shaped files, with the true risk of every label."""

from engine.simulator.folder import MAX_PATIENTS, read_true_risks, simulate

__all__ = ["MAX_PATIENTS", "read_true_risks", "simulate"]
