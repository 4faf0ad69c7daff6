"""Running trained models: scores, explanations and what-if."""
