"""How one GEMM is cut into tiles, chunks of K and slices of K."""

from typing import Any, NamedTuple, Self


class Tiling(NamedTuple):
    tile_m: int
    tile_n: int
    tile_k: int | None = None
    """None keeps all of a MIND's share of K in SRAM at once."""
    split_k: int = 1

    @classmethod
    def of(cls, point: Any) -> Self:
        """The tiling of one result, or of any row that has `k` and these fields."""
        return cls.for_k(*(int(getattr(point, name)) for name in ("k", *cls._fields)))

    @classmethod
    def for_k(cls, k: int, tile_m: int, tile_n: int, tile_k: int, split_k: int) -> Self:
        """A chunk that holds all of a MIND's share of K is no chunk."""
        return cls(tile_m, tile_n, None if tile_k * split_k >= k else tile_k, split_k)

    @property
    def changes(self) -> dict[str, Any]:
        """The settings that give a scenario this tiling."""
        return self._asdict() | {"auto_tiling": False}

    def __str__(self) -> str:
        parts = [f"{self.tile_m}×{self.tile_n}"]
        if self.split_k > 1:
            parts.append(f"K split {self.split_k:,} ways")
        if self.tile_k:
            parts.append(f"{'' if self.split_k > 1 else 'K '}in chunks of {self.tile_k:,}")
        return ", ".join(parts)


TILING: tuple[str, ...] = Tiling._fields
