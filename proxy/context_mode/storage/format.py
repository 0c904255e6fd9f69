"""The version of what is stored. A release never reads or changes data of a format newer than its own."""

from context_mode.errors import StoreError

FORMAT_VERSION = 2


class UnusableStoreError(StoreError):
    """Unlike other failures of a store, this one will not pass by itself."""


class NewerFormatError(UnusableStoreError):
    code = "newer_format"


def check_format(found: int, place: str) -> None:
    if found > FORMAT_VERSION:
        raise NewerFormatError(
            f"{place} holds data in format {found}, and this release reads only up to format {FORMAT_VERSION}. "
            "Upgrade context-mode, or give this release a store of its own."
        )


def encode(name: str) -> bytes:
    """Returns a name as bytes. Names come from clients, so they may hold lone surrogates."""
    return name.encode(errors="surrogatepass")


def decode(name: bytes) -> str:
    return name.decode(errors="surrogatepass")
