"""Builds the attention and the projections of a model whose layers differ, a group at a time."""

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from majestic.core.checks import InputError, one_whole
from majestic.workload.architecture import MAX_KINDS, Attention
from majestic.workload.importers._family import Config
from majestic.workload.importers._layout import LayerPattern

T = TypeVar("T", bound=Hashable)


def layer_attention(
    *,
    heads: int,
    kv_heads: int,
    key_dim: int,
    value_dim: int,
    window: int | None = None,
) -> Attention:
    """One layer's attention. It is validated later, with the model."""
    return Attention.model_construct(
        layers=1,
        heads=heads,
        kv_heads=kv_heads,
        key_dim=key_dim,
        value_dim=value_dim,
        window=window,
    )


@dataclass
class Blocks:
    config: Config
    layout: LayerPattern
    fields: dict[str, Any] = field(default_factory=lambda: {"attention": [], "projections": []})
    """The model's fields that the family's function sets."""
    labelled: dict[str, Collection[int]] = field(default_factory=dict)
    """The layers that each label stands for. It follows a matrix's name, as in "qkv (window)"."""
    untimed_params: int = 0

    @property
    def hidden(self) -> int:
        return self.config.size("hidden_size")

    def alike(
        self, by_layer: Mapping[int, T], label_of: Callable[[T], str]
    ) -> Iterator[tuple[str, T]]:
        """Group the layers by value, and give each group's new label with its value."""
        groups: dict[T, list[int]] = {}
        for layer, value in by_layer.items():
            groups.setdefault(value, []).append(layer)
        if len(groups) > MAX_KINDS // 5:
            raise InputError(f"The layers are of over {MAX_KINDS // 5} kinds, which is the limit")
        for value, layers in groups.items():
            yield self.label(label_of(value), layers), value

    def label(self, wanted: str, layers: Collection[int]) -> str:
        label = wanted
        if wanted in self.labelled:
            label = f"{wanted} from layer {min(layers, default=0)}"
        self.labelled[label] = layers
        return label

    def project(
        self,
        name: str,
        label: str = "",
        *,
        k: int,
        n: int,
        division: str = "columns",
        count: int = 1,
        layers: int | None = None,
    ) -> None:
        """Add a k × n matrix to the layers of `label`, or else to `layers` or to all of them."""
        if layers is None:
            layers = len(self.labelled[label]) if label else self.layout.layers
        entry = {
            "name": f"{name} ({label})" if label else name,
            "k": one_whole(f"Each side of the matrix {name!r}", k),
            "n": one_whole(f"Each side of the matrix {name!r}", n),
            "layers": layers,
            "count": count,
            "division": division,
        }
        if layers:
            self.fields["projections"].append(entry)

    def attend(self, label: str, kind: Attention, **changes: int) -> None:
        if layers := len(self.labelled[label]):
            self.fields["attention"].append(dict(kind, label=label, layers=layers, **changes))

    def plain_attention(self, by_layer: Mapping[int, Attention]) -> dict[str, Attention]:
        found = dict(self.alike(by_layer, reach))
        for label, kind in found.items():
            width = kind.heads * kind.key_dim + kind.kv_heads * (kind.key_dim + kind.value_dim)
            self.project("qkv", label, k=self.hidden, n=width)
            self.attention_out(label, kind.heads * kind.value_dim)
            self.attend(label, kind)
        return found

    def attention_out(self, label: str, width: int) -> None:
        self.project("attention out", label, k=width, n=self.hidden, division="rows")

    def mlps(self, widths: Mapping[int, int]) -> None:
        self.fields["dense_layers"] = 0
        for label, ffn in self.alike(widths, lambda ffn: f"{ffn} wide"):
            self.project("mlp gate+up", label, k=self.hidden, n=2 * ffn)
            self.project("mlp down", label, k=ffn, n=self.hidden, division="rows")

    def by_layer(self, full: dict[str, int], windowed: dict[str, int]) -> dict[int, Attention]:
        """Each layer's attention. These keys override a config without `per_layer_config`."""
        found = {}
        for layer in range(self.layout.layers):
            config, has_window = self.config.of_layer(layer), layer in self.layout.windowed
            if "per_layer_config" not in config.given:
                config = config.changed(windowed if has_window else full)
            heads, key_dim = config.size("num_attention_heads"), config.size("head_dim")
            found[layer] = layer_attention(
                heads=heads,
                kv_heads=config.kv_heads(heads),
                key_dim=key_dim,
                value_dim=config.size("v_head_dim") if config.knows("v_head_dim") else key_dim,
                window=config.size("sliding_window") if has_window else None,
            )
        return found


def reach(kind: Attention) -> str:
    if kind.window:
        return "window"
    return "top-k" if kind.top_k else "full"
