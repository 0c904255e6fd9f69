import os
import signal

from tests.support.proxy import Proxy

# No test reaches the model hub. Those on fetching an embedder bring a hub of their own.
os.environ["HF_HUB_OFFLINE"] = "1"
Proxy.may_be_warm = True

# Under `nohup` or `&`, the commands that tests start would inherit ignored signals. They do not inherit a handler.
for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
    if signal.getsignal(number) is signal.SIG_IGN:
        signal.signal(number, lambda *_: None)
