"""One call of rocBLAS or hipBLASLt, written as a benchmark's command or as a line of a profile.

    ./rocblas-bench -f gemm_ex --transposeA T -m 6144 -n 768 -k 3072 --a_type bf16_r ...
    - { rocblas_function: "rocblas_sgemm", transA: 'N', M: 128, ..., call_count: 40 }

BLAS is column-major: it computes Cᵀ = Bᵀ × Aᵀ, so its n is our m, and its B is our A.
"""

import re
from typing import NamedTuple

from majestic.core.checks import MAX_DIMENSION, InputError, refusal, shown
from majestic.core.dtypes import is_wide, named

BEGINNING = re.compile(
    r"(?:rocblas|hipblaslt)-bench(?:\.exe)?(?=\s+-)|\{\s*(?:rocblas_)?function:", re.IGNORECASE
)
COLUMN_MAJOR = "The log is column-major, so its n is read as m, and its B as A"

_FLAG = re.compile(r"(?<!\S)--?([a-z]\w*)(?:[\s=]+(?!--?[a-z])(\S+))?")
_PAIR = re.compile(r"(?<!\w)(\w+):\s*([^\s,}]+)")
_LONG_NAMES = {
    "f": "function",
    "rocblas_function": "function",
    "r": "precision",
    "sizem": "m",
    "sizen": "n",
    "sizek": "k",
}
# In a profile, letters before the routine's name give its type, as in rocblas_hgemm_batched.
_PRODUCT = re.compile(r"(?:rocblas_)?([sdhtcz]?)(?:s[hst])?(gemm|gemv|matmul)(?:_\w*)?")
_TYPE_LETTERS = {
    "h": "f16_r",
    "t": "bf16_r",
    "s": "f32_r",
    "d": "f64_r",
    "c": "f32_c",
    "z": "f64_c",
}
_MULTIPLIES_NOTHING = re.compile(
    "asum|axpy|copy|ama?x|amin|nrm2|rot|scal|swap|geam|dgmm|[gs]et_|_handle"
)


class UncountedError(Exception):
    """Raised for work that is not a plain GEMM. The message says what it is instead."""


class LoggedGemm(NamedTuple):
    """A GEMM in our terms. Types are as the log spells them, and empty if it does not."""

    m: int
    k: int
    n: int
    count: int  # type: ignore[assignment]  # Hides tuple.count.
    type_a: str
    type_b: str

    @property
    def name(self) -> str:
        return f"{self.m}×{self.k}×{self.n}"

    def require_known_types(self) -> None:
        for text in (self.type_a, self.type_b):
            if text and not (named(text) or is_wide(text)):
                raise UncountedError(f"GEMMs of the type {shown(text)}")


class BlasCall:
    def __init__(self, text: str) -> None:
        """`text` starts where `BEGINNING` matches."""
        text = text.lower()
        self.is_profile = text.startswith("{")
        self.library = "rocBLAS" if text.lstrip("{ \t").startswith("rocblas") else "hipBLASLt"
        pairs = (_PAIR if self.is_profile else _FLAG).findall(text)
        self._values = {_LONG_NAMES.get(key, key): value.strip("'\",;") for key, value in pairs}
        has_several_sizes = sum(key == "m" for key, _ in pairs) > 1
        self._is_grouped = has_several_sizes or self._is_on("grouped_gemm")

    @property
    def times(self) -> int:
        """How many calls the line stands for."""
        return self._whole("call_count") if self.is_profile else 1

    def problem(self) -> LoggedGemm | None:
        """None if the call multiplies nothing."""
        function = self._values.get("function", "gemm")
        product = _PRODUCT.fullmatch(function)
        if not product and _MULTIPLIES_NOTHING.search(function):
            return None
        if not product:
            raise UncountedError(f"calls of {shown(function)}")
        if self._is_grouped:
            raise UncountedError("grouped GEMMs")
        letter, routine = product.groups()
        rows, columns = self._whole("m"), self._whole("n")
        if routine != "gemv":
            m, k, n = columns, self._whole("k"), rows
        elif self._values.get("transposea", self._values.get("transa", "n")) == "n":
            m, k, n = 1, columns, rows
        else:
            m, k, n = 1, rows, columns
        count = self._whole("batch_count") if "batch_count" in self._values else 1
        if 0 in (m, k, n, count):
            return None
        type_a, type_b = self._type("b_type", letter), self._type("a_type", letter)
        return LoggedGemm(m=m, k=k, n=n, count=count, type_a=type_a, type_b=type_b)

    def _is_on(self, key: str) -> bool:
        return self._values.get(key, "0") not in ("0", "false")

    def _type(self, key: str, letter: str) -> str:
        text = self._values.get(key) or self._values.get("precision") or letter
        if not text and self.library == "rocBLAS":
            return "f32_r"  # The benchmark's default.
        return _TYPE_LETTERS.get(text, text)

    def _whole(self, key: str) -> int:
        if key not in self._values:
            raise InputError(f"this call of {self.library} has no {key}. Is the line cut short?")
        text = self._values[key]
        if not (text.isdecimal() and len(text) < 20 and int(text) <= MAX_DIMENSION):
            raise refusal(key, f"a whole number up to {MAX_DIMENSION:,}", text)
        return int(text)
