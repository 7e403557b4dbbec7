"""The number types that a comparison chip computes in, and what it does with a pair of them."""

from typing import NamedTuple

from majestic.core.dtypes import BYTES, TYPES

PEAK_FIELDS = {
    "BF16": "bf16_tflops",
    "FP8": "fp8_tflops",
    "INT8": "int8_tflops",
    "FP32": "fp32_tflops",
    "MXFP4": "fp4_tflops",
    "NVFP4": "fp4_tflops",
}
DTYPES = tuple(PEAK_FIELDS)
"""The types for which a chip may have a peak and a fit."""
STORED_TYPES = (*TYPES, "FP32")

_BYTES = BYTES | {"FP32": 4}


class Operands(NamedTuple):
    dtype: str
    """What the chip computes in, and so needs a peak for."""
    a_bytes: float
    b_bytes: float

    @property
    def wider_bytes(self) -> float:
        return max(self.a_bytes, self.b_bytes)

    @property
    def widened(self) -> bool:
        """Whether one operand is stored narrower than it is computed."""
        return self.a_bytes != self.b_bytes


def operands(type_a: str, type_b: str | None = None) -> Operands:
    """FP16 is BF16, and BF16 with FP8 is FP8 throughout.

    Any other pair moves as it is stored and is computed in the wider type, which for quantised
    weights is the activations'.
    """
    a, b = ("BF16" if name == "FP16" else name for name in (type_a, type_b or type_a))
    if {a, b} == {"BF16", "FP8"}:
        a = b = "FP8"
    return Operands(max(a, b, key=_BYTES.__getitem__), _BYTES[a], _BYTES[b])


PAIRS = tuple(operands(a, b) for a in STORED_TYPES for b in STORED_TYPES)
"""Every pair of types. An array of pairs is held as indices into this."""
