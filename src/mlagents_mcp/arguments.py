"""What the arguments of all tools have in common."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

Text = Annotated[str, Field(pattern=r"^[^\x00]*$")]
OneLine = Annotated[str, Field(pattern=r"^[^\x00\r\n]*$")]


class Arguments(BaseModel):
    """The arguments of a call. An unknown one is refused."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False, defer_build=True)
