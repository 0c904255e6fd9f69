import subprocess
import sys

GIVE_UP_AND_EXIT = """
import asyncio, threading
from context_mode.storage.worker import Worker

async def main():
    await asyncio.wait([asyncio.create_task(Worker("stuck").run(threading.Event().wait))], timeout=0.05)

asyncio.run(main())
"""


def test_a_stuck_call_does_not_keep_the_process_from_exiting():
    assert subprocess.run([sys.executable, "-c", GIVE_UP_AND_EXIT], timeout=60).returncode == 0
