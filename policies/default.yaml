# The policy for any request that names no other, and the reference of every key. Each value is the built-in default.
# To change a few, write a file of your own that starts with `extends: default`.
# Sizes may be written as 8192 or 128k (128,000), shares as 70% or 0.7, and times as 300ms, 10s, 5m, 2h or 30d.

models: []                # patterns of the model names that get this policy, such as gpt-4o*
mode: hybrid              # full, compressed, retrieval, hybrid, off or shadow
allow_mode_header: true   # whether X-Context-Mode may choose another
rules: []                 # always sent, after the client's system text

window: null              # the model's window, over --window; set it only if the upstream cannot say
max_context: null         # treat the window as no larger than this, to save money
cache_markers: true       # add cache markers where the provider needs them
cache_lifetime: null      # after this long without a request, the cache is taken to be cold; null is the provider's
client_compacts: null     # for the cost without the proxy: true, false or the size at which it does; null knows the coding agents
fetch_urls: false         # whether LiteLLM may download the images and files that messages link to
fallback_reply: null      # a fixed answer for when the upstream fails or says nothing
retention: 30d            # how long a session is kept after its last use; with 0, no text is stored at all
checkpoints: 20           # how many are kept for each session

budget:                   # shares of the window; a layer lends what it does not use
  constraints: 15%        # for the quoted dialogue and pins
  memory: 30%             # for the summary and an agent's working state
  working: 50%            # what the tail is brought down to when its messages have to be excerpted
  output: 5%              # kept for the answer, if the request sets no token limit

compaction:
  threshold: 70%          # compact when the prompt passes this share of the window
  early: 64k              # and, if that pays, from this size on (half of it for an agent); null is never
  tail: 10%               # keep about this much word for word, and at most a quarter of the threshold
  keep_last: 4            # messages that stay word for word, where they fit
  min_turns: 5            # between compactions, unless the request would not fit
  after_turns: null       # also compact after this many turns
  after_messages: null    # also compact after this many messages
  oversized: excerpt      # or error, for a new message that cannot fit
  high_risk: []           # words that mark a turn as high-risk, besides those for money and contracts

full:
  watermark: 85%          # up to here, mode full cuts nothing
  on_overflow: hybrid     # past it: hybrid, compressed, retrieval or error

pins:
  cues: []                # words, in any language, that give the user's sentence that holds them top rank

summary:
  writer: model           # or extractive, which calls no model
  model: null             # the model that writes summaries and checks conflicts; null is the request's own
  max_tokens: null        # a summary's cap; null is 2,000 and 1.5% of the window
  share_beside_recall: 8% # its cap in a chat in mode hybrid; a tool loop gets budget.memory
  max_calls: null         # for one summary; if set, a longer stretch is thinned to fit, the user's words last
  deadline: 15s           # how long a request waits for one, before it takes the extractive summary

recall:
  max_tokens: 4000        # the most that one question may recall
  reserve: 30%            # the room that the tail leaves for it, up to max_tokens; half of that beside tools
  embedder: local         # or onnx:OWNER/NAME, onnx:/FOLDER, or any LiteLLM embedding model
  tool: false             # whether the model may search the history itself
  tool_rounds: 3          # how often it may do so for one request
  max_results: null       # the most passages to recall; a correction counts with what it corrects
  max_age_turns: null     # nothing older is recalled
  fuzzy_threshold: 0.72   # how like a known word an unknown one must be to stand for it; 1 allows no near miss
  synonyms: []            # groups of names for one thing, such as [[user_id, 用户 ID]]

memory:                   # the policy `memory` turns the first two on
  across_conversations: false  # remember a named person's conversations, and recall from all of them
  whole_history: false    # make a named session's trimmed history whole from the store
  retention: 365d         # how long a conversation is remembered after its last message
  max_tokens: 4000        # the most that one question may bring from other conversations
  embedder: local         # as recall.embedder

agent:                    # the tools through which a person speaks; case, _ and - do not matter, and * is any text
  question_tools:         # their result is the user's answer
    [AskUserQuestion, ask_user, ask_human, human, ask_followup_question, question, request_user_input, ExitPlanMode]
  completion_tools:       # their result may hold the user's next request
    [attempt_completion, plan_mode_respond]
  approval_tools:         # their result is quoted if it opens with a refusal or with feedback
    [bash, shell, shell_command, exec, exec_command, execute_bash, execute_command, run_shell_command, terminal,
     apply_diff, apply_patch, edit, edit_file, MultiEdit, NotebookEdit, insert_content, replace, replace_in_file,
     search_and_replace, str_replace_editor, write, write_file, write_to_file]

knowledge:
  collections: [default]  # the collections of documents to search
  passages: 5             # the most passages to bring for one question
  max_tokens: 2000        # and their most tokens
  promote_after: 3        # projects in which a person must state a rule before it is kept for them; null is never

conflicts:
  check: cheap            # compares words; or model, or off

shadow:                   # mode shadow sends requests as they came, and records what it would have done
  mode: hybrid            # the mode that it tries, if `mode` above is shadow or off
  calls_models: false     # whether it may pay for summaries and remote embeddings
