"""The patient health knowledge graph (PHKG): visits linked to concepts that all patients share."""
