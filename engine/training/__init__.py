"""From prepared cohorts to fitted ensembles: splits, the training loop, CUDA graphs and cross-validation."""
