"""What every group of settings has in common."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic import model_validator as validator

from engine.errors import SettingsError

Width = Annotated[int, Field(ge=1, le=4096)]
Depth = Annotated[int, Field(ge=1, le=32)]
Share = Annotated[float, Field(ge=0, lt=1)]
OneOrMany = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)


class Section(BaseModel):
    """A group of settings that refuses names it does not know."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @validator(mode="before")
    @classmethod
    def _spelt_as_options(cls, values: Any) -> Any:
        return (
            {str(key).replace("-", "_"): value for key, value in values.items()} if isinstance(values, dict) else values
        )

    @classmethod
    def checked(cls, values: dict[str, Any], table: str = "") -> Self:
        """Build the section, or raise a `SettingsError` that names each wrong setting."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problems = []
            for problem in error.errors():
                place = ".".join(part for part in (table, *problem["loc"]) if part and isinstance(part, str))
                no_table = problem["type"] == "dict_type" and not cls.model_fields.keys() & problem["loc"][:1]
                unknown = no_table or problem["type"] == "extra_forbidden"
                problems.append(f"{place or 'settings'}: {'no such setting' if unknown else problem['msg']}")
            message = "; ".join(problems).replace("Value error, ", "")
            raise SettingsError(f"Bad setting. {message}. See docs/reference/settings.md.") from None
