"""Explains why a provider read less from its cache than the request before had left there."""

from context_mode.sessions.records import RequestRecord

# No provider is sure to cache a shorter prompt.
SHORTEST_CACHED = 4096
# Caches are written in blocks, and the last message of a prompt is often not among them.
SHARE_OF_A_HIT = 0.8
UNEXPLAINED = "the prompt extended the last one, so the provider has no cache for it or did not use it"


def miss_reason(record: RequestRecord, previous: RequestRecord | None) -> str | None:
    """Returns the likely cause, or None if there was no miss or no reported usage to tell by."""
    spending = record.spending
    # Records of the first stored format do not say which request they followed.
    if not spending.reported or record.side or not record.schemas:
        return None
    if previous is None:
        return None if spending.cached_tokens or record.follows else "it was the session's first request"
    shared = min(previous.spending.prompt_tokens, spending.prompt_tokens)
    if previous.status != 200:
        return None if spending.cached_tokens else "the request before it was not answered"
    if spending.cached_tokens >= SHARE_OF_A_HIT * shared:
        return None
    too_short = "the prompt may be shorter than the provider caches" if shared < SHORTEST_CACHED else UNEXPLAINED
    return _change(record, previous) or too_short


def _change(record: RequestRecord, previous: RequestRecord) -> str | None:
    """Returns the first change in the order of the prompt, since a cache matches only up to there."""
    view, earlier = record.view, previous.view
    idle = record.time - previous.time
    head, earlier_head = ((each.pins, each.summary, each.note, each.sent_system) for each in (view, earlier))
    changes = {
        f"the model changed from {previous.model}": record.model != previous.model,
        f"the cache had gone cold after {_duration(idle)} without a request": idle > (record.cache_seconds or idle),
        "the client changed its tools": previous.schemas not in ("", record.schemas),
        "the client changed its system text": view.system != earlier.system,
        f"a compaction took effect: {record.reason}": record.compacted,
        f"the cut moved: {record.reason}": view.cut != earlier.cut,
        "the proxy's blocks changed, as after an edit, a new rule or a store's outage": head != earlier_head,
        "the client changed or removed an earlier message": not record.continues,
        "reasoning that no longer held was left out": view.reasoning_from != earlier.reasoning_from,
        "what was brought for an earlier question was taken out": not set(earlier.added or ()) <= set(view.added or ()),
    }
    return next((reason for reason, happened in changes.items() if happened), None)


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} seconds"
    return f"{seconds / 60:.0f} minutes" if seconds < 7200 else f"{seconds / 3600:.0f} hours"
