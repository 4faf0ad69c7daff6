"""The patient health knowledge graph (PHKG): stays linked to concepts that all patients share."""
