"""The error that a texture unit's linear filter may add, beyond that of the shader's own arithmetic.

GLES leaves the filter's precision open. GPUs usually keep 8 bits of each weight, and may blend F16 texels in F16.
A sample is a weighted mean of texels, so its error moves the output as far as a shift of the whole input would.
"""

import numpy as np

from workbench.core.spec import Array
from workbench.judging.claim import Claim

WEIGHT_BITS = 8
_AXES = 3  # each has a weight of its own


def within_filter_error(claim: Claim, output_step: float | None) -> bool:
    """Whether the filtering of the first input explains the output: each element's error, and their RMS."""
    x, *others = claim.inputs
    if claim.errors.pointwise or not np.isfinite(x).all():  # at a texel's centre, the filter blends nothing
        return False
    texels = x.astype(np.float64)

    def reference(shift: float) -> Array:
        exact = claim.op.exact_in_blocks((texels + shift, *others), claim.output.shape)
        return exact.clip(0, 1) if output_step else exact

    def allowed(difference: float) -> Array:
        """For texels that differ by so much."""
        shift = _AXES * (difference * 2.0**-WEIGHT_BITS + float(np.finfo(x.dtype).eps) * float(np.abs(texels).max()))
        moved = np.maximum(np.abs(reference(shift) - exact), np.abs(reference(-shift) - exact))
        return np.asarray(moved + (output_step or 0))

    exact = reference(0.0)
    errors = np.abs(claim.output - exact)
    if not (errors <= allowed(float(np.ptp(texels)))).all():
        return False
    return bool(np.linalg.norm(errors) <= np.linalg.norm(allowed(float(texels.std()))))
