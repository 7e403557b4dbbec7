"""A slow network on loopback: passes every byte on, late."""

import asyncio
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from urllib.parse import urlsplit


@dataclass
class Relay:
    url: str
    round_trip_s: float
    """May be changed while it runs."""


async def _carry(reader, writer, relay):
    loop = asyncio.get_running_loop()
    chunks = asyncio.Queue()

    async def deliver():
        while True:
            due, chunk = await chunks.get()
            await asyncio.sleep(due - loop.time())
            if not chunk or writer.is_closing():
                return writer.close()
            writer.write(chunk)

    delivery = asyncio.create_task(deliver())
    with suppress(ConnectionError):
        while chunk := await reader.read(2**16):
            chunks.put_nowait((loop.time() + relay.round_trip_s / 2, chunk))
    chunks.put_nowait((0, b""))
    await delivery


@contextmanager
def relayed(url, round_trip_s):
    relay, ready, stop = Relay("", round_trip_s), threading.Event(), threading.Event()

    async def connect(from_client, to_client):
        with suppress(ConnectionError, asyncio.CancelledError):
            from_app, to_app = await asyncio.open_connection("127.0.0.1", urlsplit(url).port)
            await asyncio.gather(
                _carry(from_client, to_app, relay), _carry(from_app, to_client, relay)
            )
        to_client.close()

    async def serve():
        server = await asyncio.start_server(connect, "127.0.0.1", 0)
        relay.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        ready.set()
        await asyncio.to_thread(stop.wait)
        server.close()

    thread = threading.Thread(target=asyncio.run, args=(serve(),))
    thread.start()
    ready.wait()
    try:
        yield relay
    finally:
        stop.set()
        thread.join()
