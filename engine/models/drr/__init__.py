"""DRR and its backbone, Chet, reconstructed from their papers. `docs/reference/drr.md` has the equations."""

from engine.models.drr.model import DRR, Chet

__all__ = ["DRR", "Chet"]
