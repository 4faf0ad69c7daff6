"""The models, all under the contract in `contract.py`."""

from pkgutil import resolve_name

from engine.config import ModelName
from engine.models.contract import Model

_MODELS: dict[ModelName, str] = {
    "seqgnn": "seqgnn:SeqGNN",
    "drr": "drr:DRR",
    "chet": "drr:Chet",
    "retain": "retain:Retain",
    "lightgbm": "boosting:LightGBM",
    "logistic": "logistic:Logistic",
    "lace": "lace:Lace",
    "prevalence": "rates:Prevalence",
    "repeat": "rates:Repeat",
}


def model_class(name: ModelName) -> type[Model]:
    """Imported on demand, so that a baseline does not wait for torch."""
    found: type[Model] = resolve_name(f"{__name__}.{_MODELS[name]}")
    return found
