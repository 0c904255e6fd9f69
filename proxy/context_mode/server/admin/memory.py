"""The routes for a person's memory and long-term rules."""

from typing import Annotated

from fastapi import APIRouter, Query

from context_mode.admin.memory_types import (
    ConversationImport,
    Imported,
    MemoryPage,
    MemoryRow,
    PersonList,
    RuleList,
    RuleRow,
)
from context_mode.admin.session_types import Deleted
from context_mode.server.admin.routing import Actions, AdminRoute, Name, TenantName, TextBody
from context_mode.sessions.keys import DEFAULT_TENANT

router = APIRouter(route_class=AdminRoute, tags=["memory"])


@router.get("/users")
async def list_people(
    admin: Actions, limit: Annotated[int, Query(ge=1, le=1000)] = 100, tenant: TenantName = DEFAULT_TENANT
) -> PersonList:
    return await admin.memories.people(tenant, limit)


@router.get("/users/{user:path}/memories")
async def search_memories(
    admin: Actions,
    user: Name,
    q: str = "",
    limit: Annotated[int, Query(ge=1, le=1000)] = 20,
    tenant: TenantName = DEFAULT_TENANT,
) -> MemoryPage:
    return await admin.memories.search(tenant, user, q, limit)


@router.post("/users/{user:path}/memories")
async def import_conversation(
    admin: Actions, user: Name, body: ConversationImport, policy: str | None = None, tenant: TenantName = DEFAULT_TENANT
) -> Imported:
    return await admin.memories.add(tenant, user, body, policy)


@router.delete("/users/{user:path}/memories/{id}")
async def remove_memory(admin: Actions, user: Name, id: str, tenant: TenantName = DEFAULT_TENANT) -> Deleted:
    return await admin.memories.remove(tenant, user, id)


@router.post("/users/{user:path}/memories/{id}/unhide")
async def unhide_memory(admin: Actions, user: Name, id: str, tenant: TenantName = DEFAULT_TENANT) -> MemoryRow:
    return await admin.memories.unhide(tenant, user, id)


@router.get("/users/{user:path}/rules")
async def list_rules(admin: Actions, user: Name, tenant: TenantName = DEFAULT_TENANT) -> RuleList:
    return await admin.rules.of(tenant, user)


@router.post("/users/{user:path}/rules")
async def add_rule(admin: Actions, user: Name, body: TextBody, tenant: TenantName = DEFAULT_TENANT) -> RuleRow:
    return await admin.rules.add(tenant, user, body.text)


@router.delete("/users/{user:path}/rules/{id}")
async def remove_rule(admin: Actions, user: Name, id: str, tenant: TenantName = DEFAULT_TENANT) -> Deleted:
    return await admin.rules.remove(tenant, user, id)
