"""A term's penalties in coordinates where they are all diagonal."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg

# None asks for the weight to be chosen.
Weight = float | None


@dataclass(frozen=True)
class Spectrum:
    """The coefficients are T c, and the penalty is the sum of weights[j] * diagonals[j] @ c**2.

    T is `basis` repeated `n_repeats` times down the diagonal; None stands for the identity.
    """

    basis: np.ndarray | None
    diagonals: np.ndarray
    weights: tuple[Weight, ...]
    n_repeats: int = 1

    @property
    def n_coordinates(self) -> int:
        return self.diagonals.shape[1]

    def transform(self) -> np.ndarray:
        """T in full."""
        if self.basis is None:
            return np.eye(self.n_coordinates)
        return np.kron(np.eye(self.n_repeats), self.basis)

    def weighted(self, weight: Weight) -> "Spectrum":
        return replace(self, weights=(weight,) * len(self.diagonals))

    def through(self, outer: np.ndarray) -> "Spectrum":
        """For coefficients that are `outer` times the ones penalized here."""
        return replace(self, basis=outer @ self.transform(), n_repeats=1)


def diagonal_spectrum(diagonal: np.ndarray) -> Spectrum:
    return Spectrum(None, diagonal[None], (None,))


def root_spectrum(root: np.ndarray) -> Spectrum:
    """Of the penalty root' root. The root's SVD resolves eigenvalues that its square would lose."""
    diagonal = np.zeros(root.shape[1])
    if len(root) == 0:
        return diagonal_spectrum(diagonal)
    _, values, vectors = scipy.linalg.svd(root)
    diagonal[: len(values)] = np.where(values > 1e-14 * values[0], values**2, 0)
    return Spectrum(vectors.T, diagonal[None], (None,))


def joint_spectrum(penalties: list[np.ndarray], name: str) -> Spectrum:
    """Of symmetric positive semi-definite matrices, or of their diagonals."""
    matrices = np.array([np.diag(p) if p.ndim == 1 else p for p in penalties], float)
    diagonals = matrices.diagonal(axis1=1, axis2=2)
    weights = (None,) * len(matrices)
    if np.count_nonzero(matrices) == np.count_nonzero(diagonals):
        return Spectrum(None, diagonals.copy(), weights)
    sizes = np.maximum(diagonals.max(axis=1), 1e-300)[:, None]
    matrices = matrices / sizes[..., None]
    values, basis = scipy.linalg.eigh(matrices.sum(axis=0))
    seen = values > 1e-13 * values[-1]
    if len(matrices) == 1:
        return Spectrum(basis, values * seen * sizes, weights)
    # Once their sum is the identity, matrices that commute share a generic mixture's eigenvectors.
    whitened = basis[:, seen] / np.sqrt(values[seen])
    parts = whitened.T @ matrices @ whitened
    rotation = scipy.linalg.eigh(np.tensordot(np.sqrt(2 + np.arange(len(parts))), parts, 1))[1]
    parts = rotation.T @ parts @ rotation
    shares = parts.diagonal(axis1=1, axis2=2)
    if np.abs(parts * (1 - np.eye(len(rotation)))).max() > 1e-6:
        raise ValueError(
            f"no one basis makes all the penalties of {name} diagonal, so their weights cannot "
            "be chosen apart; add some of them up, or state the weight"
        )
    basis[:, seen] = whitened @ rotation
    diagonals = np.zeros(diagonals.shape)
    diagonals[:, seen] = np.where(shares > 1e-10, shares, 0) * sizes
    return Spectrum(basis, diagonals, weights)


def kronecker_sum(margins: list[Spectrum]) -> Spectrum:
    """Each margin's penalties along its own axis of a tensor, the identity along the others."""
    sizes = [margin.n_coordinates for margin in margins]
    diagonals = []
    for axis, margin in enumerate(margins):
        shape = [size if other == axis else 1 for other, size in enumerate(sizes)]
        diagonals += [np.broadcast_to(d.reshape(shape), sizes).ravel() for d in margin.diagonals]
    basis, n_repeats = None, 1
    for margin in margins:
        if basis is not None:
            basis = np.kron(basis, margin.transform())
        elif margin.basis is None:
            n_repeats *= margin.n_coordinates
        else:
            basis, n_repeats = margin.basis, n_repeats * margin.n_repeats
    weights = tuple(weight for margin in margins for weight in margin.weights)
    return Spectrum(basis, np.array(diagonals), weights, 1 if basis is None else n_repeats)
