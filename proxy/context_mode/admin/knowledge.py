"""Lists, adds and removes a tenant's documents and a person's long-term rules, and tries a question on documents."""

import asyncio
import time
from dataclasses import replace

from context_mode.admin import Schema
from context_mode.admin.admin import LONGEST_PIN, Admin, Name, built_from, checked_text
from context_mode.admin.memory_types import CollectionList, DocumentList, Retrieved, RuleList, RuleRow
from context_mode.admin.session_types import Deleted
from context_mode.engine.options import Options
from context_mode.errors import NotFoundError, RequestError
from context_mode.knowledge.files import file_text
from context_mode.knowledge.records import AddedDocument, DocumentText, ReembedProgress
from context_mode.knowledge.search import fit_passages
from context_mode.memory.rules import LongTermRule
from context_mode.sessions.keys import owner_of
from context_mode.upstream.tokenizers import tokenizer_for

LONGEST_QUESTION = 10_000
# Each of the person's requests weighs them all.
MOST_RULES = 500


class TenantRow(Schema):
    name: str
    policies: dict[str, list[str]]
    """Each policy that its keys may use, with the collections that it searches."""


class TenantList(Schema):
    """Lists the tenants that a request can come from. Without client keys there is only `default`."""

    tenants: list[TenantRow]


class NewDocument(Schema):
    name: str
    text: str
    embedder: str | None = None


async def list_tenants(admin: Admin) -> TenantList:
    """Lists the tenants, with the policies that each may use."""
    return TenantList([TenantRow(name, _searched(admin, name)) for name in admin.tenants])


async def list_collections(admin: Admin, tenant: str) -> CollectionList:
    return CollectionList(await admin.engine.documents.collections(tenant))


async def list_documents(admin: Admin, tenant: str, collection: str) -> DocumentList:
    return DocumentList(await admin.engine.documents.listed(tenant, collection))


async def add_document(admin: Admin, tenant: str, collection: str, new: NewDocument) -> AddedDocument:
    """Adds or replaces a document. It only warns if nobody will get it, since its key or its policy may come later."""
    added = await admin.engine.documents.add(tenant, collection, new.name, new.text, new.embedder)
    warnings = list(added.warnings)
    if tenant not in admin.tenants:
        known = ", ".join(admin.tenants)
        warnings.append(f"No client key belongs to the tenant {tenant!r}, so nobody gets this. In use: {known}.")
    if not any(added.collection in searched for searched in _searched(admin, tenant).values()):
        advice = "List it under knowledge.collections in a policy whose mode is hybrid or retrieval."
        warnings.append(f"No policy of this tenant searches the collection {added.collection!r}. {advice}")
    return replace(added, warnings=warnings)


async def upload_document(
    admin: Admin, tenant: str, collection: str, name: Name, file: bytes, filename: str = "", embedder: str | None = None
) -> AddedDocument:
    """Adds or replaces a document from a file, whose kind is told by `filename`, or else by the document's name."""
    text = await asyncio.to_thread(file_text, filename or name, file)
    return await add_document(admin, tenant, collection, NewDocument(name, text, embedder))


async def read_document(admin: Admin, tenant: str, collection: str, name: Name) -> DocumentText:
    return await admin.engine.documents.read(tenant, collection, name)


async def remove_document(admin: Admin, tenant: str, collection: str, name: Name) -> Deleted:
    await admin.engine.documents.remove(tenant, collection, name)
    return Deleted(name)


async def reembed(admin: Admin, tenant: str, collection: str, embedder: str | None = None) -> ReembedProgress:
    """Takes one step towards another embedder. Repeat it until `done` equals `passages`."""
    return await admin.engine.documents.reembed(tenant, collection, embedder)


async def try_question(admin: Admin, tenant: str, text: str, policy: str = "") -> Retrieved:
    """Shows the passages that a conversation's first question would get, in a window with room to spare."""
    question = checked_text(text, "question", LONGEST_QUESTION)
    options = Options(tenant, policy=policy, allowed_policies=admin.tenants.get(tenant, ()))
    name, chosen, mode = options.choose(admin.engine.policies, "")
    settings = chosen.knowledge
    if not (mode.recalls and settings.collections):
        cause = "lists no collection of documents" if mode.recalls else f'is in the mode "{mode}"'
        return Retrieved(name, [], f'The model would be given no passage, since the policy "{name}" {cause}.')
    found = await admin.engine.documents.search(tenant, settings.collections, question, settings.passages)
    passages = fit_passages(found, settings.max_tokens, tokenizer_for(""))
    outcome = "these passages, best match first" if passages else "no passage, since none bears on the question"
    return Retrieved(name, passages, f"The model would be given {outcome}.")


async def list_rules(admin: Admin, tenant: str, user: Name) -> RuleList:
    return RuleList([built_from(rule, RuleRow) for rule in await admin.engine.memory.rules.of(owner_of(tenant, user))])


async def add_rule(admin: Admin, tenant: str, user: Name, text: str) -> RuleRow:
    """Gives a person a long-term rule. If they have it already, it returns that one."""
    rule = LongTermRule(checked_text(text, "rule", LONGEST_PIN), time.time())
    known = {row.id: row for row in (await list_rules(admin, tenant, user)).rules}
    if rule.id in known:
        return known[rule.id]
    if len(known) >= MOST_RULES:
        problem = f"This person has {MOST_RULES} rules already. Remove one first."
        raise RequestError(problem, code="too_many_rules", status=409)
    await admin.engine.memory.rules.save(owner_of(tenant, user), rule)
    return built_from(rule, RuleRow)


async def remove_rule(admin: Admin, tenant: str, user: Name, id: str) -> Deleted:
    """Removes a rule. It is never promoted or recalled again, since an app resends the turns that stated it."""
    for rule in await admin.engine.memory.rules.of(owner := owner_of(tenant, user)):
        if rule.id == id:
            await admin.engine.memory.rules.save(owner, replace(rule, removed=True))
            return Deleted(id, rules=1)
    raise NotFoundError(f"{user[:200]!r} has no rule with the id {id[:200]!r}.", code="no_rule")


def _searched(admin: Admin, tenant: str) -> dict[str, list[str]]:
    """Returns each policy that a tenant may use, with the collections that it searches."""
    return {
        name: [collection.lower() for collection in policy.knowledge.collections] if policy.mode.recalls else []
        for name, policy in admin.engine.policies.by_name.items()
        if name in (admin.tenants.get(tenant) or [name])
    }
