"""The routes for documents, and for the tenants that get them."""

import asyncio
from dataclasses import dataclass

from fastapi import APIRouter

from context_mode.admin.memory_types import (
    CollectionList,
    DocumentList,
    Retrieved,
    TenantList,
)
from context_mode.admin.session_types import Deleted
from context_mode.knowledge.files import file_text
from context_mode.knowledge.records import AddedDocument, DocumentText, ReembedProgress
from context_mode.server.admin.routing import Actions, AdminRoute, Name, RawBody, TenantName, TextBody, raw_body
from context_mode.sessions.keys import DEFAULT_TENANT

router = APIRouter(route_class=AdminRoute, tags=["knowledge"])
UPLOADED_FILE = raw_body("application/octet-stream", {"type": "string", "format": "binary"})


@dataclass(frozen=True)
class DocumentBody:
    name: str
    text: str
    embedder: str | None = None


@router.get("/tenants")
async def list_tenants(admin: Actions) -> TenantList:
    return await admin.knowledge.tenants()


@router.get("/knowledge")
async def list_collections(admin: Actions, tenant: TenantName = DEFAULT_TENANT) -> CollectionList:
    return CollectionList(await admin.documents.collections(tenant))


@router.post("/knowledge/question")
async def try_question(
    admin: Actions, body: TextBody, policy: str | None = None, tenant: TenantName = DEFAULT_TENANT
) -> Retrieved:
    """Shows the passages that a question would get under a policy."""
    return await admin.knowledge.try_question(tenant, body.text, policy)


@router.get("/knowledge/{collection}/documents")
async def list_documents(admin: Actions, collection: str, tenant: TenantName = DEFAULT_TENANT) -> DocumentList:
    return DocumentList(await admin.documents.list(tenant, collection))


@router.post("/knowledge/{collection}/documents")
async def add_document(
    admin: Actions, collection: str, body: DocumentBody, tenant: TenantName = DEFAULT_TENANT
) -> AddedDocument:
    return await admin.knowledge.add(tenant, collection, body.name, body.text, body.embedder)


@router.put("/knowledge/{collection}/documents/{name:path}", openapi_extra=UPLOADED_FILE)
async def upload_document(
    admin: Actions,
    collection: str,
    name: Name,
    data: RawBody,
    filename: str | None = None,
    embedder: str | None = None,
    tenant: TenantName = DEFAULT_TENANT,
) -> AddedDocument:
    """Adds or replaces a document from a file, whose kind is told by `filename`, or else by the document's name."""
    text = await asyncio.to_thread(file_text, filename or name, data)
    return await admin.knowledge.add(tenant, collection, name, text, embedder)


@router.get("/knowledge/{collection}/documents/{name:path}")
async def read_document(
    admin: Actions, collection: str, name: Name, tenant: TenantName = DEFAULT_TENANT
) -> DocumentText:
    return await admin.documents.read(tenant, collection, name)


@router.delete("/knowledge/{collection}/documents/{name:path}")
async def remove_document(admin: Actions, collection: str, name: Name, tenant: TenantName = DEFAULT_TENANT) -> Deleted:
    await admin.documents.remove(tenant, collection, name)
    return Deleted(name)


@router.post("/knowledge/{collection}/reembed")
async def reembed_collection(
    admin: Actions, collection: str, embedder: str | None = None, tenant: TenantName = DEFAULT_TENANT
) -> ReembedProgress:
    """Takes one step towards another embedder. Repeat it until `done` equals `passages`."""
    return await admin.documents.reembed(tenant, collection, embedder)
