"""Format 1's models read each lab's latest result, and no vital signs."""

from engine.study.migrations.step import Json


def settings(old: Json) -> Json:
    return old | {"measurements": "latest-labs", "seqgnn": old["seqgnn"] | {"course": False, "course_dim": 32}}
