"""Has NVRTC compile a kernel, which takes no GPU."""

import numpy as np

import warpkiln

x = np.zeros((1, 16, 1, 32), np.float16)
warpkiln.warm_up(lambda: warpkiln.attention(x, x, x), gpu="sm_80", multiprocessors=108)
assert warpkiln.stats()["compiles"] == 1
