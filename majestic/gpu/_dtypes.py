"""The number types that a comparison chip may run."""

DTYPE_BYTES = {"BF16": 2, "FP8": 1, "INT8": 1, "FP32": 4}
DTYPES = tuple(DTYPE_BYTES)
