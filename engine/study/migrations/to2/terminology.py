"""Format 1's models know labs and drugs as their source spells them, and each ICD version apart."""

from engine.study.migrations.step import Json


def settings(old: Json) -> Json:
    return old | {"terminology": "source"}
