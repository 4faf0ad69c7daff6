"""Plotly figures, shared by the dashboard and the offline report."""
