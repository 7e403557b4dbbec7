"""The base class of the values that chip files, scenario files and links hold."""

import math
from typing import Any, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    SerializerFunctionWrapHandler,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_serializer,
)

from majestic.core.checks import refusal, typed_number
from majestic.core.files import explain


class Record(BaseModel):
    """Frozen and hashable. A bad field raises InputError, and an absent one is not dumped."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, str_strip_whitespace=True
    )

    def __init__(self, /, **fields: Any) -> None:
        try:
            super().__init__(**fields)
        except ValidationError as error:
            raise explain(error) from None

    @classmethod
    def model_validate(cls, obj: Any, **options: Any) -> Self:
        try:
            return super().model_validate(obj, **options)
        except ValidationError as error:
            raise explain(error) from None

    @field_validator("*", mode="before")
    @classmethod
    def _read_typed_numbers(cls, value: object, info: ValidationInfo) -> object:
        field = str(info.field_name)
        numeric = cls.model_fields[field].annotation in (int, float, int | None, float | None)
        if not (numeric and isinstance(value, str | bool)):
            return value
        number = typed_number(value)
        if math.isnan(number):
            raise refusal(field, "a number", value)
        return number

    @model_serializer(mode="wrap")
    def _without_absent_fields(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        fields = type(self).model_fields
        return {name: v for name, v in dump(self).items() if v or fields[name].is_required()}
