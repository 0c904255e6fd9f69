"""What each fallback means, for somebody who has not read the manual."""

from context_mode.fallbacks import Fallback

_INSTEAD = "so the summary only quotes the conversation"

FALLBACK_WORDS: dict[str, str] = {
    Fallback.STORE_UNAVAILABLE: "Redis or SQLite did not answer, so the prompt was built from the request alone.",
    Fallback.RECORD_DAMAGED: "A stored record could not be read, so it was ignored.",
    Fallback.VECTORS_UNAVAILABLE: "Chroma did not answer, so recall embedded again, and documents went by words.",
    Fallback.EMBEDDER_FAILED: "The embedder failed, so the search went by words alone.",
    Fallback.KNOWLEDGE_UNAVAILABLE: "The documents could not be searched, so the model got no passages.",
    Fallback.SUMMARY_FAILED: f"The summariser failed, {_INSTEAD}.",
    Fallback.SUMMARY_REJECTED: f"The summariser's reply was of no use, {_INSTEAD}.",
    Fallback.SUMMARY_LATE: f"The summariser missed its deadline, {_INSTEAD}.",
    Fallback.HISTORY_REWRITTEN: f"The client rewrites its history on every turn, {_INSTEAD}.",
    Fallback.RECALL_FAILED: "A bug in the proxy stopped recall, so nothing was recalled.",
    Fallback.REWRITE_FAILED: "A bug in the proxy stopped the rewrite, so the request was left as it came.",
    Fallback.WINDOW_UNKNOWN: "The model's window is not known, so nothing was cut to fit it. Set --window.",
    Fallback.OVERFLOW_REFITTED: "The model refused the prompt as too long, so a shorter one was sent.",
    Fallback.MAX_TOKENS_LOWERED: "The limit on the answer's length left no room for the prompt, so it was lowered.",
    Fallback.MESSAGE_EXCERPTED: "A message was too large to send whole, so the model got an excerpt.",
    Fallback.ATTACHMENTS_LEFT_OUT: "The body was refused as too large, so the oldest images and files were left out.",
    Fallback.PINS_LEFT_OUT: "The operator's or a checkpoint's pins did not all fit, so some were not sent.",
    Fallback.CHECKPOINT_LOST: "The checkpoint that this conversation resumed is gone from the store.",
    Fallback.MODEL_FALLBACK: "The model was busy or failed, so the route's next model was asked.",
    Fallback.FIXED_REPLY: "The model gave no answer, so the client got the policy's fixed reply.",
    Fallback.REASONING_LEFT_OUT: "The model refused its earlier reasoning, so the prompt was sent again without it.",
    Fallback.TOOLS_LEFT_OUT: "The model cannot have a provider's built-in tool, and was told that it lacks it.",
    Fallback.ADDITION_REFUSED: "The server refused a field that the proxy added, so it was sent again without it.",
    Fallback.HISTORY_NOT_MANAGED: "The provider holds the history, so the request was passed on as it came.",
    Fallback.SHADOW_SKIPPED: "Too many requests were waiting for their trial in shadow mode, so this one got none.",
    Fallback.HISTORY_UNMATCHED: "The messages did not match the stored history, so they were sent without it.",
}
