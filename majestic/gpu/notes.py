"""What must be said beside any figure that rests on the shipped fits."""

FP8_CAVEAT = (
    "Calibrated FP8 and NVFP4 include quantising the activations, which adds 2 to 3 µs and a pass "
    "over A, so they are slower than BF16 on small shapes."
)
DATA_CREDIT = (
    "The shipped coefficients are fitted to GEMM times from NVIDIA's aiconfigurator-core 0.12.0 "
    "(Apache-2.0), taken inside CUDA graphs with L2 not flushed. FP8 and NVFP4 are the fastest of "
    "TensorRT-LLM, SGLang and vLLM on each shape."
)
IN_MODEL_CAVEAT = (
    "The fits are of GEMMs timed alone with a warm L2. Inside a real model they run slower, small "
    "ones most, so a workload's band is wider and reaches further up."
)
