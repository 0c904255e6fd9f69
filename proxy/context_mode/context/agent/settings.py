"""The `agent` section of a policy: the tools through which a person speaks. Any other result is only data."""

from fnmatch import fnmatchcase
from functools import lru_cache

from context_mode.context.settings import Settings, Texts


class AgentSettings(Settings):
    question_tools: Texts = (
        "AskUserQuestion",
        "ask_user",
        "ask_human",
        "human",
        "ask_followup_question",
        "question",
        "request_user_input",
        "ExitPlanMode",
    )
    """Their result is the user's answer."""
    completion_tools: Texts = ("attempt_completion", "plan_mode_respond")
    """They present finished work, and their result may hold the user's next request."""
    approval_tools: Texts = (
        "bash",
        "shell",
        "shell_command",
        "exec",
        "exec_command",
        "execute_bash",
        "execute_command",
        "run_shell_command",
        "terminal",
        "apply_diff",
        "apply_patch",
        "edit",
        "edit_file",
        "MultiEdit",
        "NotebookEdit",
        "insert_content",
        "replace",
        "replace_in_file",
        "search_and_replace",
        "str_replace_editor",
        "write",
        "write_file",
        "write_to_file",
    )
    """The client asks before it runs them, so a result that opens with a refusal holds the user's reason."""


@lru_cache(maxsize=1024)
def is_among(name: str, tools: tuple[str, ...]) -> bool:
    """`AskUser`, `ask_user` and `ask-user` are one name, and `*` stands for any text."""
    return any(fnmatchcase(_bare(name), _bare(tool)) for tool in tools)


def _bare(name: str) -> str:
    return name.lower().replace("_", "").replace("-", "")
