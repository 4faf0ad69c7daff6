"""The arithmetic from a study to numbers. Pages, reports and stored results all take their figures from here."""
