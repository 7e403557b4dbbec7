"""What screens and reports say wherever they use the shipped fits."""

FP8_CAVEAT = (
    "The FP8 measurements include quantising the activations, which adds about 10 µs and a pass "
    "over A, so calibrated FP8 is slower than BF16 on small shapes."
)
DATA_CREDIT = (
    "The shipped coefficients are fitted to GEMM times from NVIDIA's aiconfigurator-core 0.12.0 "
    "(Apache-2.0), taken inside CUDA graphs with L2 not flushed."
)
