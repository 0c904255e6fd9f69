"""Reads settings, with their values as people write them: `128k`, `70%`, `30d`, `Hybrid`."""

import re
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

_QUANTITY = re.compile(r"(\d+(?:\.\d+)?|\.\d+) ?([a-z%]*)")
_THOUSANDS_SEPARATOR = re.compile(r"(?<=\d)[,_](?=\d{3}(?!\d))")


def _quantity(units: Mapping[str, float], examples: str) -> BeforeValidator:
    def parse(value: object) -> object:
        if isinstance(value, bool):
            raise ValueError(f"write a number such as {examples}")
        if not isinstance(value, str):
            return value
        match = _QUANTITY.fullmatch(_THOUSANDS_SEPARATOR.sub("", value.strip().lower().replace("％", "%")))
        if not match or (match[2] and match[2] not in units):
            raise ValueError(f"cannot read {value!r}; write a number such as {examples}")
        return round(float(match[1]) * units.get(match[2], 1), 6)

    return BeforeValidator(parse)


def _share(value: object) -> object:
    if isinstance(value, int | float) and value > 1:
        raise ValueError(f"{value:g} is more than the whole; write a share such as 70% or 0.7")
    return value


def _word(value: object) -> object:
    # YAML reads a bare `off` as false.
    return "off" if value is False else value.strip().lower() if isinstance(value, str) else value


def _listed(value: object) -> object:
    return () if value is None else (value,) if isinstance(value, str) else value


Tokens = Annotated[int, Field(ge=0), _quantity({"k": 1e3, "m": 1e6}, "8192 or 128k")]
Share = Annotated[float, Field(ge=0), BeforeValidator(_share), _quantity({"%": 0.01}, "70% or 0.7")]
_SECONDS_IN = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
Seconds = Annotated[float, Field(gt=0), _quantity(_SECONDS_IN, "10s, 5m or 30d")]
Zero = Annotated[float, Field(ge=0, le=0), _quantity(_SECONDS_IN, "0")]
Count = Annotated[int, Field(ge=0)]
Texts = Annotated[tuple[str, ...], BeforeValidator(_listed)]
AnyCase = BeforeValidator(_word)


class Settings(BaseModel):
    """Holds one section. It is frozen and hashable, and refuses a key that it does not know."""

    model_config = ConfigDict(frozen=True, defer_build=True, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        for key in data if isinstance(data, dict) else ():
            if key not in cls.model_fields:
                nearest = get_close_matches(str(key), cls.model_fields, n=1)
                fix = f"did you mean {nearest[0]!r}?" if nearest else f"the keys are {', '.join(cls.model_fields)}"
                raise ValueError(f"unknown key {key!r}; {fix}")
        return {} if data is None else data
