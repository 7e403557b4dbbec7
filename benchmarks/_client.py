"""A user without a browser: speaks Streamlit's protocol to a server on loopback."""

import asyncio
import gzip
import json
import socket
import time
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path
from urllib.parse import urlsplit

import websockets
from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg

_FINISHED = (ForwardMsg.FINISHED_SUCCESSFULLY, ForwardMsg.FINISHED_FRAGMENT_RUN_SUCCESSFULLY)
_STOPS_A_REQUEST, _MOST_REQUESTS = 12, 3
"""As in frames.js."""


class User:
    def __init__(self, connection, route, query):
        self._socket, self._route, self._page_hash = connection, route, ""
        self.query, self.sliders, self.errors, self.headline = query, {}, [], ""
        self._channel = self._fragment = self._page = None
        self._cache, self.frames_received = {}, 0

    async def rerun(self, widget=None, fragment=""):
        """Seconds from the request to the script's end, as the user would wait."""
        request = BackMsg()
        state = request.rerun_script
        state.query_string, state.page_name = self.query, self._route
        state.page_script_hash, state.fragment_id = self._page_hash, fragment
        state.cached_message_hashes.extend(self._cache)
        if widget:
            state.widget_states.widgets.add(**widget)
        start = time.perf_counter()
        await self._socket.send(request.SerializeToString())
        while True:
            self._acknowledge_at_once()
            message = ForwardMsg.FromString(await self._socket.recv())
            message = self._cache.get(message.ref_hash, message)
            kind = message.WhichOneof("type")
            if message.delta.new_element.bidi_component.css_content:
                self._cache[message.hash] = message  # A browser keeps what is large and unchanging.
            if kind == "script_finished" and message.script_finished in _FINISHED:
                return time.perf_counter() - start
            if kind == "page_info_changed":
                self.query = message.page_info_changed.query_string
            elif kind == "navigation":
                self._page_hash = message.navigation.page_script_hash
            elif kind == "delta":
                self._see(message.delta.new_element, message.delta.fragment_id)

    def _acknowledge_at_once(self):
        """Streamlit's socket waits on acknowledgements, which Linux delays by 40 ms."""
        if hasattr(socket, "TCP_QUICKACK"):
            raw = self._socket.transport.get_extra_info("socket")
            raw.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)

    def _see(self, element, fragment):
        kind = element.WhichOneof("type")
        if kind == "exception":
            self.errors.append(element.exception.message)
        elif kind == "heading":
            self.headline = element.heading.body
        elif (component := element.bidi_component).component_name == "majestic_sliders":
            self.sliders |= {one["name"]: one for one in json.loads(component.bytes)["sliders"]}
        elif component.component_name == "majestic_page":
            self._channel, self._fragment = component.id, fragment
            self._page = json.loads(component.bytes)

    def shown(self, name):
        return (self.sliders | self._page["sliders"])[name]["value"]

    async def move(self, name, value):
        moves = {name: {"value": value, "at": time.perf_counter()}}
        report = json.dumps({"report": {"session": self._page["session"], "moves": moves}})
        return await self.rerun({"id": self._channel, "json_value": report}, self._fragment)

    async def drag(self, name, until):
        """Asks for frames till the release cuts it short. As the worst case, none is kept."""

        async def fetch(values):
            while values and self._page["answer"]:
                made = await self._frames(name, values[:_STOPS_A_REQUEST])
                self.frames_received += made
                del values[:made]

        stops = self.sliders[name]["stops"]
        shares = (stops[first::_MOST_REQUESTS] for first in range(_MOST_REQUESTS))
        with suppress(TimeoutError):
            async with asyncio.timeout(until - time.perf_counter()):
                await asyncio.gather(*map(fetch, shares), asyncio.Event().wait())

    async def _frames(self, name, values):
        body = json.dumps({"answer": self._page["answer"], "name": name, "values": values})
        host, port = self._socket.remote_address
        reader, writer = await asyncio.open_connection(host, port)
        with closing(writer):
            head = f"POST /frames HTTP/1.0\r\nHost: {host}\r\nContent-Length: {len(body)}"
            writer.write(f"{head}\r\n\r\n{body}".encode())
            head, _, content = (await reader.read()).partition(b"\r\n\r\n")
        if head.split()[1] == b"200":
            return gzip.decompress(content).count(b'"headline":')
        await asyncio.sleep(1)
        return 0


@asynccontextmanager
async def user(server_url, route="", query=""):
    address = f"ws://{urlsplit(server_url).netloc}/_stcore/stream"
    async with websockets.connect(
        address, subprotocols=["streamlit"], max_size=None, proxy=None
    ) as connection:
        someone = User(connection, route, query)
        await someone.rerun()
        yield someone


STOCK = Path(__file__).parent / "stock" / "page.py"
"""Served from its own folder, it runs with Streamlit's default settings."""

LAYER = "v=3&m=2048&k=4096&n=14336&auto_tiling=true"

SLIDERS = {
    "": "m",
    "roofline": "m",
    "batch": "m",
    "sram": "k",
    "tiling": "m",
    "workload": "batch",
    "compare": "m",
    "hardware": "bandwidth_gbps",
    "array": "m",
    "link": "array_rows",
}
"""The slider that the benchmarks move on each screen."""
