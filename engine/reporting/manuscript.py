"""The short set of tables and figures that a manuscript needs. An export puts copies of them first."""

FOLDER = "manuscript"
CHOSEN = {
    "Flow": {"Flow diagram": "1-flow-diagram"},
    "Table 1": {
        "Baseline characteristics by outcome": "2-table-1-by-outcome",
        "Baseline characteristics": "2-table-1-by-split",
    },
    "Paired differences": {"Scores": "3-performance"},
    "By horizon": {"Scores by horizon": "3-performance-by-horizon"},
    "Discrimination": {"ROC curve": "3-roc-curve"},
    "Recall and F1": {"Recall of the next stay's diagnoses": "3-recall"},
    "Reliability": {"Reliability in bins": "4-calibration", "Reliability in brief": "4-calibration-measures"},
    "Diagnoses": {"Reliability of the listed diagnoses": "4-calibration"},
    "Threshold": {"Decision curve": "5-decision-curve"},
    "Curves by risk group": {"Curves by risk group": "6-curves-by-risk-group", "Numbers at risk": "6-numbers-at-risk"},
}
"""By the title of a section, and then of a block: its file's name. The numbers are a manuscript's usual order."""
