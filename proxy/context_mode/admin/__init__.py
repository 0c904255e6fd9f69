"""What an operator can see and do, with no HTTP in it.

Each action is one function that takes an `Admin`, and `server/admin_api.py` lists its route. The actions are in
`sessions`, `edits`, `checkpoints`, `requests`, `memory`, `knowledge` and `stats`. The types that the command line
reads too are in the `*_types` modules, which load no engine.
"""

from dataclasses import dataclass
from typing import dataclass_transform


@dataclass_transform(frozen_default=True)
class Schema:
    """The base of the admin API's types. Each is a frozen dataclass, and is sent as JSON field for field."""

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True)(cls)
