"""The settings that describe a workload: a model, a table of GEMMs, or one convolution."""

from dataclasses import dataclass, fields, replace
from functools import lru_cache
from typing import Any

from pydantic import ValidationError

from majestic.core.checks import InputError, printable, refusal
from majestic.core.files import explain
from majestic.core.lazy import cached_property
from majestic.core.settings import Choice, Document, Flag, Number, Text, declare, settings_of
from majestic.core.units import counted
from majestic.server.inputs import TYPE_OPTIONS
from majestic.workload import Conv, Gemm, Layers, Model, presets, read
from majestic.workload.architecture import MAX_NAME_LENGTH
from majestic.workload.importers.gemm_table import TEMPLATE, table_text
from majestic.workload.operations import CHECKPOINT, WEIGHT_TYPES, Types
from majestic.workload.timing import STEP

SOURCES = {"preset": "Preset", "config": "config.json", "table": "Table", "conv": "Convolution"}
SYMBOLIC_SIZE = Number("Size", "Of an axis of an ONNX graph's input", low=0)


@dataclass(frozen=True)
class GemmTable:
    """Held as CSV, which hashes and compares quickly even at 100,000 rows."""

    text: str
    notes: tuple[str, ...] = ()
    origin: str = "table"
    device: str = ""
    uncounted: tuple[str, ...] = ()
    name: str = ""
    """The name of the file that it came from."""

    @staticmethod
    def of(layers: Layers, name: str = "") -> "GemmTable":
        about = layers.notes, layers.origin, layers.device, layers.uncounted
        return GemmTable(table_text(layers.gemms), *about, printable(name)[:MAX_NAME_LENGTH])

    @cached_property
    def layers(self) -> Layers:
        gemms = _read_table(self.text).gemms
        return Layers(gemms, self.notes, self.origin, self.device, self.uncounted)


@lru_cache(maxsize=4)
def _read_table(text: str) -> Layers:
    layers = read(text.encode(errors="replace"))
    if not isinstance(layers, Layers):
        raise InputError("the rows must be CSV with the columns name, m, k and n")
    return layers


def _load_table(raw: object) -> GemmTable:
    def is_lines(value: object) -> bool:
        return isinstance(value, list) and all(isinstance(line, str) for line in value)

    if not isinstance(raw, dict) or not (
        is_lines(raw.get("csv")) and all(is_lines(raw.get(k, [])) for k in ("notes", "uncounted"))
    ):
        raise refusal("a table of GEMMs", "an object whose csv is a list of lines", raw)
    text, notes = "".join(f"{line}\n" for line in raw["csv"]), raw.get("notes", [])
    layers = _read_table(text)
    source = {key: raw[key] for key in ("origin", "device", "uncounted") if key in raw}
    if not isinstance(name := raw.get("name", ""), str):
        raise refusal("a table's name", "some text", name)
    table = GemmTable.of(Layers(layers.gemms, **source), name)
    # A table that we wrote comes with its notes. Reading it again would only repeat them.
    if table.text != text or not notes:
        notes = [*notes, *layers.notes]
    return replace(table, notes=tuple(dict.fromkeys(notes)))


def _dump_table(table: GemmTable) -> dict[str, Any]:
    content: dict[str, Any] = {"csv": table.text.split("\n")[:-1], "notes": table.notes}
    content |= {key: value for key in ("uncounted", "name") if (value := getattr(table, key))}
    if table.origin == "table":
        return content
    return content | {"origin": table.origin, "device": table.device}


def _load_model(raw: object) -> Model:
    try:
        return Model.model_validate(raw)
    except ValidationError as error:
        raise explain(error) from None


def _stored_type(label: str, help: str) -> Any:
    return declare(CHECKPOINT, Choice(label, help, {name: name for name in WEIGHT_TYPES}))


def _used_as(source: str) -> dict[str, Any]:
    """For a file that is in use only while it is the workload's source."""
    return {
        "in_use": lambda s: s.source == source,
        "on_removal": lambda s: {"source": "preset"} if s.source == source else {},
    }


def _conv(default: int, label: str, most: int, low: int = 1) -> Any:
    return declare(
        default, Number(label, f"{label} of the convolution", low=low, usual_range=(low, most))
    )


@dataclass(frozen=True, kw_only=True)
class WorkloadSettings:
    source: str = declare("preset", Choice("Workload", "Where the GEMMs come from", SOURCES))
    preset: str = declare(
        "llama-3.1-8b", Choice("Model", "A well-known model", {key: key for key in presets()})
    )
    config: Model | None = declare(
        None,
        Document(
            "Model from config.json",
            "A transformer's architecture",
            kind=Model,
            **_used_as("config"),
            load=_load_model,
            dump=lambda model: model.model_dump(mode="json", exclude_defaults=True),
            describe=lambda model: model.name,
        ),
    )
    gemms: GemmTable | None = declare(
        None,
        Document(
            "Table of GEMMs",
            "Rows of name, m, k, n and optionally count, repeat, type_a and type_b",
            kind=GemmTable,
            **_used_as("table"),
            load=_load_table,
            dump=_dump_table,
            describe=lambda table: table.name or counted(len(table.layers.gemms), "row"),
        ),
    )
    phase: str = declare(
        "prefill",
        Choice(
            "Phase",
            "prefill takes in the prompt; decode makes one more token",
            {"prefill": "prefill", "decode": "decode"},
        ),
    )
    batch: int = declare(1, Number("Batch", "Sequences, or images", usual_range=(1, 4096)))
    tokens: int = declare(
        128,
        Number("Tokens", "The prompt's length; in decode, the context's", usual_range=(1, 131_072)),
    )
    logits: str = declare(
        "last",
        Choice("Logits", "Positions that reach the LM head", {"last": "last", "all": "all"}),
    )
    weights: str = _stored_type(
        "Weights",
        "Type of the weights: B, where a row names none. checkpoint is each matrix as stored",
    )
    activations: str = declare(
        "BF16",
        Choice("Activations", "Type of the activations: A, where a row names none", TYPE_OPTIONS),
    )
    kv: str = _stored_type(
        "KV cache", "Type of the KV cache. checkpoint is BF16 unless it says otherwise"
    )
    keep_tiling: bool = declare(
        False, Flag("Use the scenario's tiling", "Otherwise each GEMM gets its best fitting tiling")
    )
    step_budget_ms: float = declare(
        50.0,
        Number(
            "Latency budget",
            "For one step of the whole model",
            low=1e-6,
            high=1e9,
            integral=False,
            unit="ms",
            usual_range=(0.5, 2048),
        ),
    )
    conv_height: int = _conv(56, "Input height", 2048)
    conv_width: int = _conv(56, "Input width", 2048)
    conv_channels: int = _conv(64, "Channels", 4096)
    conv_filters: int = _conv(64, "Filters", 4096)
    conv_filter_height: int = _conv(3, "Filter height", 16)
    conv_filter_width: int = _conv(3, "Filter width", 16)
    conv_stride: int = _conv(1, "Stride", 8)
    conv_padding: int = _conv(1, "Padding", 8, low=0)
    conv_groups: int = _conv(1, "Groups", 4096)
    conv_dilation: int = _conv(1, "Dilation", 16)

    @property
    def conv(self) -> Conv:
        names = [field.name for field in fields(Conv) if field.name != "batch"]
        try:
            return Conv(**{name: getattr(self, f"conv_{name}") for name in names}, batch=self.batch)
        except InputError as error:
            labels = {name: settings_of(WorkloadSettings)[f"conv_{name}"].label for name in names}
            raise InputError(error.message.renamed(labels)) from None

    @property
    def workload(self) -> Model | Layers:
        """If the source is a table and none is loaded yet, it is the template."""
        if self.source == "preset":
            return presets()[self.preset]
        if self.source == "conv":
            return Layers((self.conv.gemm(),))
        if self.source == "table":
            return self.gemms.layers if self.gemms else Layers(TEMPLATE)
        if self.config is None:
            raise InputError("No config.json is loaded yet. Upload one, or choose a preset")
        return self.config

    @property
    def step(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in STEP}


def renamed(model: Model, name: str) -> Model:
    return _load_model(model.model_dump() | {"name": Text("Name", "").parse("name", name)})


def open_rows(settings: WorkloadSettings) -> tuple[Gemm, ...]:
    """The workload as rows to edit. Types that the settings give are left blank, to follow them."""
    source = settings.workload
    if isinstance(source, Layers):
        return source.gemms

    types = Types(settings.weights, settings.activations, settings.kv)

    def opened(gemm: Gemm) -> Gemm:
        is_chosen = gemm.op_kind != "state" and gemm.type_b == types.of(gemm.b_holds)
        return replace(gemm, type_a=None, type_b=None if is_chosen else gemm.type_b)

    return tuple(map(opened, source.gemms(**settings.step)))


def workload_changes(workload: Model | Layers, file_name: str = "") -> dict[str, Any]:
    """The changes that make this a scenario's workload. A model already has its name."""
    if isinstance(workload, Layers):
        return {"source": "table", "gemms": GemmTable.of(workload, file_name)}
    if presets().get(workload.name) == workload:
        return {"source": "preset", "preset": workload.name}
    tokens = {"tokens": workload.image.tokens} if workload.image else {}
    return {"source": "config", "config": workload, **tokens}
