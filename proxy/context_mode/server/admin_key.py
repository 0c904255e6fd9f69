"""Keeps the admin key and the server's address in the data folder, where the command line finds them."""

import os
import secrets
from pathlib import Path

from context_mode.errors import ConfigError

VARIABLE = "CONTEXT_MODE_ADMIN_KEY"
KEY_FILE = "admin.key"
URL_FILE = "server.url"


def find_admin_key(data_dir: Path) -> str | None:
    path = data_dir / KEY_FILE
    return os.environ.get(VARIABLE, "").strip() or (path.read_text("utf-8-sig").strip() if path.is_file() else None)


def ensure_admin_key(data_dir: Path) -> str:
    """Returns the admin key. If there is none, it makes one in a file that only its owner can read."""
    try:
        if key := find_admin_key(data_dir):
            return key
        data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        (path := data_dir / KEY_FILE).touch(mode=0o600)
        path.write_text(key := secrets.token_urlsafe(24))
    except OSError as error:
        raise ConfigError(f"{error.filename}: {error.strerror}. Set --data-dir to a folder you can write.") from error
    return key
