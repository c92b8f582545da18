"""Maximum-likelihood classification: each class is a Gaussian, and all are equally likely beforehand."""

import numpy as np

from .._images.signatures import Signatures
from .gaussian_mixture import GaussianMixture


def likelihood_classifier(signatures: Signatures, dtype: str, device: str | None) -> GaussianMixture:
    """A fitted mixture that computes in at least `dtype`. An empty class gets no rows."""
    present, precisions = signatures.sizes > 0, np.linalg.inv(signatures.floored())
    return GaussianMixture(
        len(present),
        weights_init=present / present.sum(),
        means_init=signatures.means,
        precisions_init=(precisions + precisions.mT) / 2,
        max_iter=0,
        device=device,
    ).fit(signatures.means.astype(dtype))
