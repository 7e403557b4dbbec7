"""A user without a browser: speaks Streamlit's protocol to a server on loopback."""

import asyncio
import json
import socket
import time
import zlib
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import websockets
from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg

_FINISHED = {
    False: ForwardMsg.FINISHED_SUCCESSFULLY,
    True: ForwardMsg.FINISHED_FRAGMENT_RUN_SUCCESSFULLY,
}


class User:
    def __init__(self, connection, route, query):
        self._socket, self._route, self._page_hash = connection, route, ""
        self.query, self.sliders, self.errors, self.headline = query, {}, [], ""
        self._channel = self._fragment = None
        self._cache, self._framed = {}, []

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
            if kind == "script_finished" and message.script_finished == _FINISHED[bool(fragment)]:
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
            data = json.loads(component.json)
            whose = {"id": component.id, "session": data["session"]}
            self.sliders |= {slider["name"]: slider | whose for slider in data["sliders"]}
        elif component.component_name == "majestic_page":
            self._channel, self._fragment = component.id, fragment
        elif component.component_name == "majestic_frames":
            batch = json.loads(zlib.decompress(component.bytes))
            self._framed += [value for value, _ in batch["stops"]]

    def shown(self, name):
        return self.sliders[name]["value"]

    async def move(self, name, value):
        slider = self.sliders[name]
        move = {"value": value, "at": time.perf_counter(), "session": slider["session"]}
        return await self.rerun({"id": slider["id"], "json_value": json.dumps({name: move})})

    async def drag(self, name, until):
        """Asks for frames till the release cuts it short. As the worst case, none is kept."""
        self._framed = []
        trigger = f"$$STREAMLIT_INTERNAL_KEY_{self._channel}__events"
        with suppress(TimeoutError):
            async with asyncio.timeout(until - time.perf_counter()):
                while values := [x for x in self.sliders[name]["stops"] if x not in self._framed]:
                    events = [{"event": "frames", "value": {"name": name, "values": values}}]
                    widget = {"id": trigger, "json_trigger_value": json.dumps(events)}
                    await self.rerun(widget, self._fragment)
                await asyncio.Event().wait()


@asynccontextmanager
async def user(server_url, route="", query="", kind=User):
    address = f"ws://{urlsplit(server_url).netloc}/_stcore/stream"
    async with websockets.connect(
        address, subprotocols=["streamlit"], max_size=None, proxy=None
    ) as connection:
        someone = kind(connection, route, query)
        await someone.rerun()
        yield someone


STOCK = Path(__file__).parent / "stock" / "page.py"
"""Served from its own folder, it runs with Streamlit's default settings."""

LAYER = "v=1&m=2048&k=4096&n=14336&auto_tiling=true"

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
    "link": "link_n",
}
"""The slider that the benchmarks move on each screen."""
