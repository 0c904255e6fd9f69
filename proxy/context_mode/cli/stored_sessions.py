"""A running server's sessions as conversations, read through its admin API."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime

from context_mode.admin.request_types import RequestDetail, RequestList
from context_mode.admin.session_types import (
    SessionPage,
    SessionRow,
)
from context_mode.cli.api import Api
from context_mode.errors import ConfigError, ContextModeError
from context_mode.evaluation.cases import Conversation
from context_mode.formats import FORMATS

PAGE = 200


def stored_sessions(
    api: Api, session: str | None, query: Mapping[str, str | None], passed_over: list[str]
) -> Iterator[Conversation]:
    """Yields the sessions, the last used first. One that is damaged, or expires meanwhile, goes in `passed_over`."""
    for row in [api.ask(SessionRow, "GET", "sessions", session)] if session else _listed(api, query):
        try:
            yield from _conversation(api, row)
        except ConfigError:
            raise
        except ContextModeError as error:
            passed_over.append(f"session {row.id}: {error}")


def _listed(api: Api, query: Mapping[str, str | None]) -> list[SessionRow]:
    """Reads the whole list at once, because live traffic reorders it and a session may come twice."""
    rows: dict[str, SessionRow] = {}
    offset: int | None = 0
    while offset is not None:
        page = api.ask(SessionPage, "GET", "sessions", query={"limit": PAGE, "offset": offset, **query})
        rows |= {row.id: row for row in page.sessions}
        offset = page.next_offset
    return list(rows.values())


def _conversation(api: Api, row: SessionRow) -> Iterator[Conversation]:
    """Yields the history of the session's newest request, if it has one."""
    requests = api.ask(RequestList, "GET", "sessions", row.id, "requests").requests
    if newest := max((one for one in requests if not one.side), key=lambda one: one.time, default=None):
        entries = [said.message for said in api.ask(RequestDetail, "GET", "requests", newest.id).sent]
        settings = {"model": newest.model, "window": newest.window}
        created, updated = (datetime.fromtimestamp(moment, UTC) for moment in (row.created, row.time))
        conversation = Conversation.of_entries(entries, FORMATS[newest.format], settings)
        yield conversation.described(row.id, row.title, created, updated)
