"""The first release on loopback, as the baseline of the same run."""

import json
import random
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from benchmarks._client import User
from tests.browser import harness

RELEASE = "7a2b670"


@contextmanager
def serving_release():
    with tempfile.TemporaryDirectory() as folder:
        archive = Path(folder, "release.zip")
        subprocess.run(["git", "archive", "-o", archive, RELEASE], cwd=harness.ROOT, check=True)
        shutil.unpack_archive(archive, folder)
        with harness.serving(cwd=folder, PYTHONPATH=folder) as server:
            yield server


class ReleasedUser(User):
    """Its sliders are an element each."""

    def _see(self, element, fragment):
        super()._see(element, fragment)
        if "slider_" in (component := element.bidi_component).id:
            name = component.id.rpartition("slider_")[2]
            self.sliders[name] = json.loads(component.json) | {"id": component.id}

    async def move(self, name, value):
        move = {"move": {"value": value, "id": time.perf_counter(), "final": True}}
        return await self.rerun({"id": self.sliders[name]["id"], "json_value": json.dumps(move)})

    async def drag(self, name, until):
        """It asks for a whole run at each stop, once the last has been answered."""
        while time.perf_counter() < until:
            await self.move(name, random.choice([x for x in self.sliders[name]["stops"] if x]))
