"""Time and memory for a history that is seen for the first time. Both should grow in line with its size.

Each history meets a new proxy. The model answers at once, so the time is the proxy's own.

python -m benchmarks.cold [--tokens 100000 300000 1000000] [--with-images 2000000]
"""

import asyncio
import base64

from benchmarks.client import Client
from benchmarks.generated import Conversation
from benchmarks.report import finish, flags, print_hardware, print_table
from benchmarks.setups import WINDOW, instant_upstream, ours

IMAGES, IMAGE_BYTES = 100, 300_000


def add_images(talk):
    """The proxy never decodes an image, so noise will do."""
    questions = [message for message in talk.messages if message["role"] == "user"]
    for message in talk.random.sample(questions, min(IMAGES, len(questions))):
        url = "data:image/jpeg;base64," + base64.b64encode(talk.random.randbytes(IMAGE_BYTES)).decode()
        image = {"type": "image_url", "image_url": {"url": url}}
        message["content"] = [{"type": "text", "text": message["content"]}, image]


async def peak_during(work, running):
    """Of the proxy's own process, in MB."""
    task, peak = asyncio.create_task(work), 0
    while not task.done():
        peak = max(peak, running.process.memory_info().rss >> 20)
        await asyncio.sleep(0.01)
    return await task, peak


async def measure(client, running, tokens, images):
    await client.send(running.url, client.body(**Conversation("warm").grow(WINDOW).ask_about_the_past().fields()))
    talk = Conversation(f"cold {tokens}", tools=True).grow(tokens).ask_about_the_past()
    if images:
        add_images(talk)
    body = client.body(**talk.fields())
    await running.wait_for_all()
    idle, cpu = running.megabytes()["proxy"], running.cpu_seconds()["proxy"]
    first, peak = await peak_during(client.send(running.url, body), running)
    cpu = running.cpu_seconds()["proxy"] - cpu
    _, later_peak = await peak_during(running.wait_for_all(), running)
    following = await client.send(running.url, client.body(**talk.ask_about_the_past().fields()))

    name = f"{tokens:,} tokens" + f" and {IMAGES} images" * images
    times = (first.seconds, first.seconds * 100_000 / tokens, cpu, following.seconds)
    peak = max(peak, later_peak)
    row = [name, f"{len(body) / 2**20:.1f}", *(f"{seconds:.2f}" for seconds in times), peak, peak - idle]
    rewritten = first.header("route") == "retrieval" and int(first.header("tokens-after")) <= WINDOW
    return row, running.problems() + [f"{name}: not rewritten to fit, with recall"] * (not rewritten)


async def main(options):
    print_hardware()
    histories = [(tokens, False) for tokens in options.tokens] + [(options.with_images, True)]
    measured = []
    async with Client() as client:
        with instant_upstream() as direct:
            for tokens, images in histories:
                if tokens:
                    with ours(direct.url) as running:
                        measured.append(await measure(client, running, tokens, images))
    columns = ["history", "body MB", "seconds", "per 100k tokens", "CPU seconds", "next turn", "peak MB", "over idle"]
    print_table(columns, [row for row, _ in measured])
    return client, [problem for _, problems in measured for problem in problems]


if __name__ == "__main__":
    parser = flags(
        __doc__,
        tokens=([100_000, 300_000, 1_000_000], "the size of each history"),
        with_images=(2_000_000, "the size of the history that also holds images; 0 leaves it out"),
    )
    finish(*asyncio.run(main(parser.parse_args())))
