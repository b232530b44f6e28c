"""Inputs whose products are exact, and the check of such a product."""

import numpy as np
from ml_dtypes import bfloat16


def integers(*shape, dtype=bfloat16, seed=0):
    """Small enough that products and their sums are exact, so that results must be equal."""
    return np.random.default_rng([seed, *shape]).integers(-4, 5, shape).astype(dtype)


def blank(*shape, dtype=np.float32):
    return np.full(shape, np.nan, dtype)


def assert_product(c, a, b):
    expected = (a.astype(np.float64) @ b.astype(np.float64)).astype(c.dtype)
    np.testing.assert_array_equal(c.astype(np.float64), expected.astype(np.float64))
