from tests.support.operating import app, operated  # noqa: F401
