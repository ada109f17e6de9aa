"""Non-negative matrix factorization (NMF) of samples × genes into activations and metagenes."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.optimize import nnls
from threadpoolctl import threadpool_limits

ERROR_CURVE_RANKS = (1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20, 25, 30, 40, 50, 60, 80)

_INITIALIZATION_COUNT = 5
_INITIALIZATION_ITERATIONS = 8
_MAX_ITERATIONS = 200
_REFINEMENT_ITERATIONS = 5
_ERROR_CURVE_ITERATIONS = 30
# The optimization stops when the last _CONVERGENCE_WINDOW iterations lower the relative error by less than _TOLERANCE.
_CONVERGENCE_WINDOW = 10
_TOLERANCE = 3e-5
_ROWS_PER_BLOCK = 8
_POWER_ITERATIONS = 3
# The matrix products are too small to gain from threads, which on a loaded machine spend much of their time waiting.
_single_threaded = threadpool_limits.wrap(limits=1, user_api="blas")


@dataclass(frozen=True)
class _Factors:
    activations: np.ndarray
    """Metagenes × samples."""
    basis: np.ndarray
    """Metagenes × genes."""
    relative_error: float
    """The norm of the residual, divided by the norm of the values."""


@dataclass(frozen=True)
class _Sketch:
    """The low-rank approximation `left @ right` of the values. Products with it dominate the run time."""

    left: np.ndarray
    right: np.ndarray
    sum_of_squares: float
    """The sum of squares of the exact values."""

    @classmethod
    def from_values(cls, values: np.ndarray, rank: int, rng: np.random.Generator) -> "_Sketch":
        sketch_rank = min(2 * rank + 20, *values.shape)
        right = values[rng.choice(len(values), sketch_rank, replace=False)]
        for _ in range(_POWER_ITERATIONS):
            left = np.linalg.qr((right @ values.T).T)[0]
            right = left.T @ values
        return cls(left, right, max(float(np.einsum("ij,ij->i", values, values).sum(dtype=float)), 1e-30))


@_single_threaded
def fit_basis(values: np.ndarray, rank: int, seed: int = 0) -> np.ndarray:
    """Return `rank` metagenes × genes with rows of unit norm.

    The initialization with the lowest error after a few iterations is optimized on a sketch, then on the exact values.
    """
    values = np.ascontiguousarray(values, dtype=np.float32)
    rng = np.random.default_rng(seed)
    sketch = _Sketch.from_values(values, rank, rng)
    candidates = (
        _run_hals(sketch, _add_components(values, _create_empty_factors(values), rank, rng), _INITIALIZATION_ITERATIONS)
        for _ in range(_INITIALIZATION_COUNT)
    )
    factors = _run_hals(sketch, min(candidates, key=lambda candidate: candidate.relative_error), _MAX_ITERATIONS)
    exact_sketch = replace(sketch, left=sparse.eye_array(len(values), dtype=np.float32, format="csr"), right=values)
    basis = _run_hals(exact_sketch, factors, _REFINEMENT_ITERATIONS).basis
    return basis / np.maximum(np.linalg.norm(basis, axis=1, keepdims=True), 1e-30)


@_single_threaded
def fit_activations(values: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Return samples × metagenes: the non-negative least-squares fit of each sample to a fixed `basis`."""
    orthonormal, triangular = np.linalg.qr(basis.T.astype(float))
    return np.array([nnls(triangular, projected, maxiter=30 * len(basis))[0] for projected in values @ orthonormal])


@_single_threaded
def compute_error_curve(values: np.ndarray, seed: int = 0) -> pd.Series:
    """Return the relative error by rank. Warm starts from the previous rank make the curve fast and smooth."""
    values = np.ascontiguousarray(values, dtype=np.float32)
    rng = np.random.default_rng(seed)
    sketch = _Sketch.from_values(values, ERROR_CURVE_RANKS[-1], rng)
    factors = _create_empty_factors(values)
    errors = {}
    for rank in ERROR_CURVE_RANKS:
        if rank <= min(values.shape):
            factors = _run_hals(sketch, _add_components(values, factors, rank, rng), _ERROR_CURVE_ITERATIONS)
            errors[rank] = factors.relative_error
    return pd.Series(errors, name="relative_error").rename_axis("rank")


def find_elbow(error_curve: pd.Series) -> int:
    """Return the rank at which `error_curve` is furthest below the chord between its endpoints."""
    chord = np.interp(error_curve.index, error_curve.index[[0, -1]], error_curve.iloc[[0, -1]])
    return int((chord - error_curve).idxmax())


def _create_empty_factors(values: np.ndarray) -> _Factors:
    return _Factors(np.empty((0, len(values)), np.float32), np.empty((0, values.shape[1]), np.float32), 1.0)


def _add_components(values: np.ndarray, factors: _Factors, rank: int, rng: np.random.Generator) -> _Factors:
    """Extend `factors` to `rank` metagenes, initializing each new one with the residual of a random sample."""
    sample_indices = rng.choice(len(values), rank - len(factors.basis), replace=False)
    new_basis = np.maximum(values[sample_indices] - factors.activations[:, sample_indices].T @ factors.basis, 0)
    new_activations = np.zeros((len(sample_indices), len(values)), np.float32)
    new_activations[np.arange(len(sample_indices)), sample_indices] = 1
    return _Factors(np.vstack([factors.activations, new_activations]), np.vstack([factors.basis, new_basis]), np.inf)


def _run_hals(sketch: _Sketch, initial_factors: _Factors, max_iterations: int) -> _Factors:
    """Run hierarchical alternating least squares (HALS) with momentum, which restarts when the error increases."""
    best = initial_factors
    previous_activations, extrapolated_basis = best.activations, best.basis
    momentum = 0.5
    errors = [best.relative_error]
    for _ in range(max_iterations):
        activations = _update_factor_rows(
            best.activations,
            gram=extrapolated_basis @ extrapolated_basis.T,
            cross_products=extrapolated_basis @ sketch.right.T @ sketch.left.T,
            sweep_count=3,
        )
        extrapolated_activations = np.maximum(activations + momentum * (activations - previous_activations), 0)
        gram = extrapolated_activations @ extrapolated_activations.T
        cross_products = extrapolated_activations @ sketch.left @ sketch.right
        basis = _update_factor_rows(extrapolated_basis, gram, cross_products, sweep_count=1)
        explained_sum_of_squares = np.einsum("ij,ij->i", basis, 2 * cross_products - gram @ basis).sum(dtype=float)
        error = float(np.sqrt(max(1 - explained_sum_of_squares / sketch.sum_of_squares, 0)))
        if error <= best.relative_error:
            previous_activations = activations
            extrapolated_basis = np.maximum(basis + momentum * (basis - best.basis), 0)
            best = _Factors(extrapolated_activations, basis, error)
            momentum = min(1.05 * momentum, 0.95)
        else:
            previous_activations, extrapolated_basis = best.activations, best.basis
            momentum /= 1.5
        errors.append(best.relative_error)
        if len(errors) > _CONVERGENCE_WINDOW and errors[-_CONVERGENCE_WINDOW - 1] - errors[-1] < _TOLERANCE:
            break
    return best


def _update_factor_rows(
    factor: np.ndarray, gram: np.ndarray, cross_products: np.ndarray, sweep_count: int
) -> np.ndarray:
    """Run coordinate descent on a copy of `factor`: set each row to its non-negative optimum, given the other rows."""
    factor = factor.copy()
    inverse_diagonal = 1 / np.maximum(gram.diagonal(), 1e-12)[:, None]
    coupling = gram * inverse_diagonal
    np.fill_diagonal(coupling, 0)
    for block_start in list(range(0, len(factor), _ROWS_PER_BLOCK)) * sweep_count:
        # One matrix product for all rows outside a block is much faster than a product for each row.
        block = slice(block_start, block_start + _ROWS_PER_BLOCK)
        external_coupling = coupling[block].copy()
        external_coupling[:, block] = 0
        partial_solutions = cross_products[block] * inverse_diagonal[block] - external_coupling @ factor
        for row, partial_solution in enumerate(partial_solutions, block_start):
            np.maximum(partial_solution - coupling[row, block] @ factor[block], 0, out=factor[row])
    return factor
