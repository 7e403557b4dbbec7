"""The number types in which a matrix may be stored. A new type is a row of `_TABLE`."""

import re

# Name: (bits per number, including block scales; other programs' spellings of it).
_TABLE = {
    "BF16": (16, "bfloat16 bf16r r16bf"),
    "FP16": (16, "float16 half f16 f16r r16f"),
    "FP8": (
        8,
        "float8 f8 f8r bf8 bf8r e4m3 e5m2 fp8e4m3 fp8e5m2 r8fe4m3 r8fe5m2 f8fnuzr bf8fnuzr "
        "fe4m3 fe5m2 float8e4m3 float8e4m3fn float8e4m3fnuz float8e5m2 float8e5m2fnuz",
    ),
    "INT8": (8, "uint8 qint8 quint8 i8 s8 u8 i8r r8i char signedchar"),
    "INT4": (4, "uint4 i4 s4 u4"),
    "MXFP4": (4.25, ""),
    "NVFP4": (4.5, ""),
}

TYPES = tuple(_TABLE)
BYTES: dict[str, float] = {name: bits / 8 for name, (bits, _) in _TABLE.items()}

_SPELLINGS = {
    word: name for name, (_, words) in _TABLE.items() for word in (name.lower(), *words.split())
}
_FP32 = ("fp32", "f32", "f32r", "r32f", "float", "float32", "single")
_WIDER = ("fp64", "f64", "f64r", "r64f", "float64", "double", "tf32", "xf32", "xf32r")
_NAMESPACE = re.compile(r"^(?:torch\.|c10::|at::|np\.|numpy\.|jnp\.|jax\.numpy\.|tf\.|cuda_|hip_)")


def _word(text: str) -> str:
    return re.sub(r"[\W_]", "", _NAMESPACE.sub("", text.strip().lower()))


def named(text: str) -> str | None:
    """Our name for a type as PyTorch, a BLAS benchmark or a profiler spells it, if we have one."""
    return _SPELLINGS.get(_word(text))


def is_fp32(text: str) -> bool:
    return _word(text) in _FP32


def is_wide(text: str) -> bool:
    """FP32, TF32 or FP64, as in `float`, `torch.float32`, `f32_r` or `CUDA_R_32F`."""
    return _word(text) in (*_FP32, *_WIDER)
