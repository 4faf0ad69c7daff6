"""Run jobs on cores, GPUs or a Dask cluster. Training and inference both do."""
