"""The table of admin routes. All need the admin key, but for a rating, which an app may give with its own."""

import json
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, fields
from functools import partial
from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

from context_mode.admin.admin import Admin
from context_mode.admin.fallback_words import FALLBACK_WORDS
from context_mode.admin.file_text import file_text
from context_mode.admin.knowledge import AddedDocument, Tenant
from context_mode.admin.shapes import CollectionList, Deleted, DocumentList, Preview, SessionPage
from context_mode.engine.engine import Engine
from context_mode.engine.options import DEFAULT_TENANT
from context_mode.errors import RequestError
from context_mode.formats.format import Format
from context_mode.formats.known import CHAT, FORMATS, MESSAGES, RESPONSES
from context_mode.formats.request import Request as ModelRequest
from context_mode.jobs.computing import compute
from context_mode.server.access import Access, Client
from context_mode.server.admin.asked import Asked, text_in
from context_mode.server.bodies import read_bytes
from context_mode.server.headers import options_of
from context_mode.upstream.gateway import Caller

Action = Callable[[Asked], Awaitable[object]]
SessionAction = Callable[[str, Asked], Awaitable[object]]

# Answers hold conversation text, which no cache should keep and no browser should read as a page.
HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


def admin_routes(engine: Engine, access: Access) -> list[BaseRoute]:
    api = _Api(Admin(engine, _tenants(access)), access)
    table = [*api.session_actions().items(), *api.memory_actions().items(), *api.knowledge_actions().items()]
    return [
        *(api.route(line, action) for line, action in table),
        Route("/context/requests/{id}/rating", api.rate, methods=["POST"]),
    ]


@dataclass(frozen=True)
class _Api:
    admin: Admin
    access: Access

    def session_actions(self) -> dict[str, Action]:
        admin, edits, checkpoints = self.admin, self.admin.edits, self.admin.checkpoints
        by_name: dict[str, SessionAction] = {
            "GET /sessions/{id}": lambda session, _: admin.sessions.detail(session),
            "GET /sessions/{id}/requests": lambda session, asked: admin.requests.of(session, asked.query("q") or ""),
            "POST /sessions/{id}/pins": self._pin,
            "DELETE /sessions/{id}/pins/{pin}": lambda session, asked: edits.unpin(session, asked["pin"]),
            "PUT /sessions/{id}/summary": self._correct,
            "DELETE /sessions/{id}/summary": lambda session, _: edits.withdraw_correction(session),
            "POST /sessions/{id}/edits/adopt": lambda session, _: edits.adopt(session),
            "POST /sessions/{id}/checkpoints": lambda session, _: checkpoints.take(session),
            "GET /sessions/{id}/conflicts": lambda session, _: admin.sessions.conflicts(session),
        }
        return {
            "GET /sessions": self._sessions,
            **{line: partial(self._on_session, action) for line, action in by_name.items()},
            # Only by its id: asked twice, a name could lead to somebody else's.
            "DELETE /sessions/{id}": lambda asked: admin.deletion.session(asked["id"]),
            "POST /conflicts/{id}": self._settle,
            "GET /requests/{id}": lambda asked: admin.requests.detail(asked["id"]),
            "POST /checkpoints/import": lambda asked: checkpoints.bring_in(
                asked.data, asked.tenant, asked.query("user")
            ),
            "GET /checkpoints/{id}": lambda asked: checkpoints.detail(asked["id"]),
            "GET /checkpoints/{id}/restore": lambda asked: edits.plan_restore(asked["id"]),
            "POST /checkpoints/{id}/restore": lambda asked: edits.restore(asked["id"]),
            "POST /preview": self._preview,
            "GET /fallbacks": self._fallbacks,
            "GET /stats": lambda asked: admin.statistics.gather(
                asked.number("days", 30, 1, 400), asked.number("sessions", 500, 1, 10_000)
            ),
        }

    def memory_actions(self) -> dict[str, Action]:
        memories = self.admin.memories
        return {
            "GET /users/{user:path}/memories": lambda asked: memories.search(
                asked.tenant, asked["user"], asked.query("q") or "", asked.number("limit", 20, 1, 1000)
            ),
            "POST /users/{user:path}/memories": self._import_conversation,
            "DELETE /users/{user:path}/memories/{id}": lambda asked: memories.remove(
                asked.tenant, asked["user"], asked["id"]
            ),
        }

    def knowledge_actions(self) -> dict[str, Action]:
        """A document's or a person's name may hold a slash, so the longer paths come first."""
        rules, deletion, knowledge = self.admin.rules, self.admin.deletion, self.admin.knowledge
        return {
            "GET /tenants": lambda _: knowledge.tenants(),
            "GET /knowledge": self._collections,
            "POST /knowledge/question": self._try_question,
            "GET /knowledge/{collection}/documents": self._documents,
            "POST /knowledge/{collection}/documents": self._add_document,
            "PUT /knowledge/{collection}/documents/{name:path}": self._add_file,
            "GET /knowledge/{collection}/documents/{name:path}": lambda asked: knowledge.read(
                asked.tenant, asked["collection"], asked["name"]
            ),
            "POST /knowledge/{collection}/reembed": self._reembed,
            "DELETE /knowledge/{collection}/documents/{name:path}": self._remove_document,
            "GET /users/{user:path}/rules": lambda asked: rules.of(asked.tenant, asked["user"]),
            "POST /users/{user:path}/rules": self._add_rule,
            "DELETE /users/{user:path}/rules/{id}": lambda asked: rules.remove(
                asked.tenant, asked["user"], asked["id"]
            ),
            "DELETE /users/{user:path}": lambda asked: deletion.person(asked.tenant, asked["user"]),
        }

    def route(self, line: str, action: Action) -> Route:
        async def endpoint(request: Request) -> Response:
            self.access.require_admin(request)
            return await self._answer(request, action)

        method, path = line.split()
        return Route(f"/context{path}", endpoint, methods=[method])

    async def rate(self, request: Request) -> Response:
        tenant = None if self.access.is_admin(request) else self.access.client(request).tenant

        async def action(asked: Asked) -> object:
            return await self.admin.requests.rate(asked["id"], (await asked.body()).get("rating"), tenant)

        return await self._answer(request, action)

    async def _answer(self, request: Request, action: Action) -> Response:
        asked = Asked(request, await read_bytes(request))
        await self.admin.catch_up()
        answer = await action(asked)
        text = await compute(lambda: json.dumps(answer, default=_fields_of, separators=(",", ":")))
        return Response(text, headers=HEADERS, media_type="application/json")

    async def _sessions(self, asked: Asked) -> SessionPage:
        limit, offset = asked.number("limit", 50, 1, 1000), asked.number("offset", 0, 0, 10**9)
        person, query = asked.query("user") or "", asked.query("q") or ""
        return await self.admin.sessions.page(limit, offset, asked.query("tenant"), person, query)

    async def _on_session(self, action: SessionAction, asked: Asked) -> object:
        return await action(await self.admin.sessions.resolve(asked["id"], asked.query("tenant")), asked)

    async def _pin(self, session: str, asked: Asked) -> object:
        return await self.admin.edits.pin(session, await asked.text())

    async def _correct(self, session: str, asked: Asked) -> object:
        body = await asked.body()
        edited_from = None if body.get("edited_from") is None else text_in(body, "edited_from")
        return await self.admin.edits.correct(session, text_in(body, "text"), edited_from)

    async def _settle(self, asked: Asked) -> object:
        return await self.admin.edits.settle(asked["id"], await asked.text("stands"))

    async def _preview(self, asked: Asked) -> Preview:
        headers = asked.request.headers
        body = await asked.body()
        format = _format_of(asked, body)
        caller = Caller.of(headers, forward_key=False, format_name=format.name)
        request = await compute(ModelRequest.read, body, asked.data, format)
        return await self.admin.requests.preview(request, options_of(headers, Client(caller, asked.tenant)))

    async def _fallbacks(self, _: Asked) -> object:
        return {"fallbacks": FALLBACK_WORDS}

    async def _collections(self, asked: Asked) -> CollectionList:
        return CollectionList(await self.admin.documents.collections(asked.tenant))

    async def _documents(self, asked: Asked) -> DocumentList:
        return DocumentList(await self.admin.documents.list(asked.tenant, asked["collection"]))

    async def _add_document(self, asked: Asked) -> AddedDocument:
        body = await asked.body()
        name, text = text_in(body, "name"), text_in(body, "text")
        embedder = None if body.get("embedder") is None else text_in(body, "embedder")
        return await self.admin.knowledge.add(asked.tenant, asked["collection"], name, text, embedder)

    async def _add_file(self, asked: Asked) -> AddedDocument:
        text = await compute(file_text, asked["name"], asked.data)
        return await self.admin.knowledge.add(
            asked.tenant, asked["collection"], asked["name"], text, asked.query("embedder")
        )

    async def _reembed(self, asked: Asked) -> object:
        return await self.admin.documents.reembed(asked.tenant, asked["collection"], asked.query("embedder"))

    async def _try_question(self, asked: Asked) -> object:
        return await self.admin.knowledge.try_question(asked.tenant, await asked.text(), asked.query("policy"))

    async def _remove_document(self, asked: Asked) -> Deleted:
        await self.admin.documents.remove(asked.tenant, asked["collection"], asked["name"])
        return Deleted(asked["name"])

    async def _import_conversation(self, asked: Asked) -> object:
        return await self.admin.memories.bring_in(
            asked.tenant, asked["user"], await asked.body(), asked.query("policy")
        )

    async def _add_rule(self, asked: Asked) -> object:
        return await self.admin.rules.add(asked.tenant, asked["user"], await asked.text())


def _tenants(access: Access) -> list[Tenant]:
    """A key that names no policies may use them all."""
    allowed: dict[str, list[tuple[str, ...]]] = {}
    for key in access.client_keys.values():
        allowed.setdefault(key.tenant, []).append(key.policies)
    tenants = [
        Tenant(name, tuple(sorted(set().union(*of_keys))) if all(of_keys) else ()) for name, of_keys in allowed.items()
    ]
    return sorted(tenants) or [Tenant(DEFAULT_TENANT)]


def _format_of(asked: Asked, body: dict[str, Any]) -> Format:
    if name := asked.query("format"):
        if name not in FORMATS:
            raise RequestError(f"format must be one of {', '.join(FORMATS)}.", param="format")
        return FORMATS[name]
    if RESPONSES.history_key in body and CHAT.history_key not in body:
        return RESPONSES
    return MESSAGES if "system" in body or "anthropic-version" in asked.request.headers else CHAT


def _fields_of(shape: Any) -> dict[str, Any]:
    return {field.name: getattr(shape, field.name) for field in fields(shape)}
