"""Checks what a file holds. A mistake is a `ConfigError` that names its place and its cause."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from context_mode.errors import ConfigError, RequestError
from context_mode.formats.message import Json, valid_text

_PLAIN_WORDS = {"missing": "is missing", "too_short": "must not be empty", "model_type": "must be a JSON object"}

Text = Annotated[str, BeforeValidator(lambda value: valid_text(value) if isinstance(value, str) else value)]
Keyword = Annotated[str, AfterValidator(lambda word: word.strip().lower())]
"""A role or a type. One that is not known is passed over, so its letter case must not hide it."""
Moment = Annotated[datetime, AfterValidator(lambda moment: moment if moment.tzinfo else moment.replace(tzinfo=UTC))]
"""Written in ISO 8601, or in seconds or milliseconds since 1970. With no zone, it is in UTC."""


def lower_keys(value: Any) -> Any:
    return {key.strip().lower(): item for key, item in value.items()} if isinstance(value, dict) else value


def fields_of(value: Any) -> Json:
    """Returns an object with its keys in small letters. Anything else has no fields."""
    return lower_keys(value) if isinstance(value, dict) else {}


class Lenient(BaseModel):
    """Keys are read in any letter case, a null is as good as no key, and unknown keys are left to their writer."""

    model_config = ConfigDict(frozen=True, defer_build=True, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _as_meant(cls, data: Any) -> Any:
        return (
            {key: item for key, item in fields_of(data).items() if item is not None} if isinstance(data, dict) else data
        )


@contextmanager
def located(place: str) -> Iterator[None]:
    """Turns a `ValueError` or a `RequestError` into a `ConfigError` that says where."""
    try:
        yield
    except ValidationError as error:
        raise ConfigError(f"{place}: {_explained(error)}.") from None
    except (ValueError, RequestError) as error:
        raise ConfigError(f"{place}: {str(error).removesuffix('.')}.") from None


def _explained(error: ValidationError) -> str:
    detail = error.errors()[0]
    key = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in detail["loc"]).lstrip(".")
    problem = detail["msg"].removeprefix("Value error, ").replace("Input should be", "must be")
    problem = _PLAIN_WORDS.get(detail["type"], problem)
    return problem if problem.startswith(key) else f"{key}: {problem}"
