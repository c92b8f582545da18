"""Maximum-likelihood classification: each class is a Gaussian, and all are equally likely beforehand."""

import numpy as np
from scipy.special import softmax

from .signatures import Signatures


class Likelihood:
    def __init__(self, signatures: Signatures) -> None:
        self.means = signatures.means
        factors = np.linalg.cholesky(signatures.floored())
        self.whitening = np.linalg.inv(factors).mT
        logs = np.log(np.diagonal(factors, axis1=1, axis2=2)).sum(axis=1)
        self.offsets = np.where(signatures.sizes > 0, -logs, -np.inf)

    def _log_densities(self, X: np.ndarray) -> np.ndarray:
        whitened = ((X - mean) @ each for mean, each in zip(self.means, self.whitening, strict=True))
        return self.offsets - np.stack([np.vecdot(each, each) for each in whitened], axis=1) / 2

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self._log_densities(X).argmax(axis=1).astype(np.int32)

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return softmax(self._log_densities(X), axis=1)
