"""Starts `context-mode serve` by forking a process that has already imported it, which saves seconds each time."""

import atexit
import gc
import json
import os
import signal
import subprocess
import sys
import threading
from functools import cache
from pathlib import Path

import psutil

_asking = threading.Lock()


def start_warm(arguments, environ, log):
    """Returns the new process, which leads a session of its own and writes to the file `log`."""
    with _asking:
        parent = _parent(environ["PYTHONHASHSEED"])
        print(json.dumps([arguments, environ, str(Path.cwd()), str(log)]), file=parent.stdin, flush=True)
        return psutil.Process(int(parent.stdout.readline()))


@cache
def _parent(hash_seed):
    environ = {"PYTHONHASHSEED": hash_seed, "PATH": os.environ["PATH"], "HF_HUB_OFFLINE": "1"}
    command = [sys.executable, "-P", __file__]
    parent = subprocess.Popen(command, env=environ, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    atexit.register(parent.communicate)
    return parent


def _import_the_server():
    import context_mode.cli.serve
    import context_mode.server.admin_api
    import context_mode.server.running  # noqa: F401
    from context_mode.embeddings.embedders import load_wordllama
    from context_mode.upstream import translation
    from context_mode.upstream.tokenizers import tokenizer_for

    tokenizer_for("")
    load_wordllama()
    translation._import_litellm()
    gc.freeze()


def _fork_for_each_line():
    """Returns a command's arguments in each child, and None in the parent once the tests have ended."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    for line in sys.stdin:
        arguments, environ, folder, log = json.loads(line)
        if pid := os.fork():
            print(pid, flush=True)
            continue
        os.setsid()
        os.chdir(folder)
        os.environ.update(environ)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        for stream in (1, 2):
            os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), stream)
        return arguments
    return None


if __name__ == "__main__":
    from context_mode.cli.main import main

    _import_the_server()
    if given := _fork_for_each_line():
        main(given, prog_name="context-mode")
