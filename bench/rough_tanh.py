"""The largest relative error of an NVIDIA GPU's `tanh.approx`, over every positive normal f32.

    python bench/rough_tanh.py

Soft caps on Hopper rest on it. It needs CuPy.
"""

import math

import cupy

LEAST_NORMAL_BITS = 0x00800000  # CuPy flushes what is smaller to 0.
INFINITY_BITS = 0x7F800000
AT_ONCE = 1 << 26
ERROR = """
    float x = __uint_as_float(bits), y;
    asm("tanh.approx.f32 %0, %1;" : "=f"(y) : "f"(x));
    error = fabs(y / tanh(double(x)) - 1);
"""


def main() -> None:
    error_of = cupy.ElementwiseKernel("uint32 bits", "float64 error", ERROR, "tanh_error")
    worst = max(
        float(error_of(cupy.arange(first, min(first + AT_ONCE, INFINITY_BITS + 1), dtype=cupy.uint32)).max())
        for first in range(LEAST_NORMAL_BITS, INFINITY_BITS, AT_ONCE)
    )
    print(f"the largest relative error is 2^{math.log2(worst):.2f}")


if __name__ == "__main__":
    main()
