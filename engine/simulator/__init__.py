"""Synthetic heart-failure patients as MIMIC-IV-shaped files or a hospital's export, with true risks."""

from engine.simulator.folder import MAX_PATIENTS, read_true_risks, simulate

__all__ = ["MAX_PATIENTS", "read_true_risks", "simulate"]
