"""A made-up registry with known risks, in which most patients are censored."""

import numpy as np
import pandas as pd

HORIZONS = (30, 90, 180, 365)
QUICK = {"members": 3, "epochs": 3, "text_model": "none", "jobs": 1}
MAPPING = """
[registry]
file = "cohort.csv"
patient_id = "id"
days = "follow_up"
died = "event"
age = "age"

[registry.labs]
creatinine = { name = "Creatinine", unit = "mg/dL" }
sodium = { name = "Sodium", unit = "mmol/L" }
"""


def write_registry(folder, patients, seed, hazard=1.0, longest=500):
    """Write `data`, which is returned, and beside it `truth.csv`, with each patient's true risk at each horizon."""
    generator, data = np.random.default_rng(seed), folder / "data"
    age, creatinine, sodium = generator.normal(size=(3, patients))
    scale = 500 / hazard * np.exp(-0.6 * age - 0.8 * creatinine + 0.4 * sodium)
    death, lost = np.ceil(scale * generator.weibull(0.7, patients)), generator.integers(3, longest, patients)
    columns = {
        "id": 100_000 * seed + np.arange(patients),
        "follow_up": np.minimum(death, lost).astype(int),
        "event": (death <= lost).astype(int),
        "age": (70 + 6 * age).round(),
        "creatinine": (1.3 * np.exp(0.3 * creatinine)).round(2),
        "sodium": (138 + 3 * sodium).round(),
    }
    data.mkdir(parents=True)
    pd.DataFrame(columns).to_csv(data / "cohort.csv", index=False)
    (data / "mapping.toml").write_text(MAPPING)
    truth = {days: 1 - np.exp(-((days / scale) ** 0.7)) for days in HORIZONS}
    pd.DataFrame(truth).to_csv(folder / "truth.csv", index=False)
    return data
