"""Errors meant for users. Their messages name the cause and the fix, and never hold a patient's values."""


class HeartGraphError(Exception):
    """A mistake the user can put right. Commands and pages show the message without a traceback."""


class DataError(HeartGraphError):
    """The records or labels cannot be used as they are."""


class DatabaseError(DataError):
    """The database that holds the records cannot be reached, or one of its tables cannot be read."""


class SettingsError(HeartGraphError):
    """An option or a configuration file is wrong."""


class StudyError(HeartGraphError):
    """A study is missing, damaged, in use, or in the way."""


class TrainingError(HeartGraphError):
    """A model could not be fitted or run."""
