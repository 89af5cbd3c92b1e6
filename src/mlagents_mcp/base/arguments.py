"""What the arguments of all tools have in common."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, field_validator

Text = Annotated[str, Field(pattern=r"^[^\x00]*$")]
OneLine = Annotated[str, Field(pattern=r"^[^\x00\r\n]*$")]


_LARGEST = 10**15


class Arguments(BaseModel):
    """The arguments of a call. An unknown one is refused."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False, defer_build=True)

    @field_validator("*")
    @classmethod
    def _within_reason(cls, value: Any) -> Any:
        """A huge timeout or count means "no limit", and would overflow in arithmetic with floats."""
        return max(-_LARGEST, min(value, _LARGEST)) if type(value) is int else value
