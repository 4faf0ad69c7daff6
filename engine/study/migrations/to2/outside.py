"""Format 1's models read nothing from outside a stay."""

from engine.study.migrations.step import Json


def settings(old: Json) -> Json:
    return old | {"look_back_days": 0}
