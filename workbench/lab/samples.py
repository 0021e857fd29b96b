"""Real network tensors that ship with the package."""

import numpy as np

from workbench.core.assets import asset_folder
from workbench.core.spec import Array


def real_tensors() -> dict[str, Array]:
    """F32 operator inputs from one forward pass of distilgpt2 (Hugging Face, Apache-2.0).

    `logits` and `attention` feed a softmax, `mlp` a GELU, and `hidden` a normalisation.
    """
    with np.load(asset_folder("data") / "distilgpt2.npz") as arrays:
        return dict(arrays)
