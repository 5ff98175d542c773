"""A user's program, which knows only the installed package. mypy --strict passes it only if the package is typed."""

import numpy as np

import warpkiln

# The first query sees one key. The second sees both, and weighs them 1 to 3.
q, k, v = np.array([[1, 1], [0, np.log(3)], [4, 8]], np.float32).reshape(3, 1, 2, 1, 1)
out = warpkiln.attention(q, k, v, causal=True)
np.testing.assert_allclose(out.ravel(), [4, 7], atol=1e-5)
print("attention gave", out.ravel())
