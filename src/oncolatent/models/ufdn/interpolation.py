"""Interpolation of samples from their source cohort to a target cohort or mixture."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np

from oncolatent.data.chunks import iter_cache_sized_slices
from oncolatent.errors import InputError
from oncolatent.models.ufdn.inference_network import InferenceNetwork
from oncolatent.models.ufdn.residual_transport import ResidualTransport


@dataclass(frozen=True)
class InterpolationPath:
    """The result of `UFDN.journey`."""

    values: np.ndarray
    """Fractions × samples × genes."""
    genes: Sequence[str]
    samples: list[str]
    sources: list[str]
    """Each sample's source cohort, or an empty string if it is unusable."""
    coverage: np.ndarray
    """The fraction of the model's genes that each sample has."""
    change: np.ndarray | None
    """If `top` was given: each gene's mean change, in log2, at the largest fraction."""
    unusable_reasons: list[str]
    """For each sample whose values are NaN, the reason; otherwise an empty string."""


def validate_path_options(fractions: Sequence[float], genes: Sequence[str] | None, top: int | None) -> None:
    """Raise InputError for invalid arguments of `UFDN.journey`."""
    if not len(fractions):
        raise InputError("'fractions' is empty. Specify at least one fraction.")
    for fraction in fractions:
        if not isinstance(fraction, Real) or not 0 <= fraction <= 1:
            raise InputError(f"The fraction must be between 0 and 1, not {fraction}.")
    if genes is not None and top is not None:
        raise InputError("A list of genes and 'top' are mutually exclusive. Specify only one of them.")
    if isinstance(genes, str) or (genes is not None and not len(genes)):
        raise InputError(f"The genes must be a non-empty list of names, not {genes!r}.")
    if top is not None and (not isinstance(top, Integral) or top < 1):
        raise InputError(f"'top', the number of most changed genes, must be an integer of at least 1, not {top}.")


def iter_interpolations(
    network: InferenceNetwork,
    transport: ResidualTransport | None,
    values: np.ndarray,
    source_indices: np.ndarray,
    target_code: np.ndarray,
    fractions: Sequence[float],
) -> Iterator[np.ndarray]:
    """Yield the interpolation of preprocessed `values` at each fraction: without `transport`, only the decoding."""
    latent, source_codes = network.encode(values), network.cohort_codes[source_indices]
    decodings = (
        network.generate(latent, (1 - fraction) * source_codes + fraction * target_code) for fraction in fractions
    )
    if transport is None:
        yield from decodings
        return
    reconstructed = network.generate(latent, source_codes)
    row_slices = list(iter_cache_sized_slices(*values.shape))

    def compute_target_residual(target_decoding: np.ndarray | None) -> np.ndarray:
        """Average the residuals of the target's cohorts, reusing `target_decoding` if it is already computed."""
        total = np.zeros_like(values)
        for cohort_index in np.flatnonzero(target_code).tolist():
            weight = target_code[cohort_index]
            if target_decoding is not None and weight == 1:
                decoded = target_decoding
            else:
                decoded = network.generate(latent, network.cohort_codes[cohort_index])
            for rows in row_slices:
                residual = transport.compute_residual(
                    values[rows], reconstructed[rows], decoded[rows], source_indices[rows], cohort_index
                )
                total[rows] += np.multiply(residual, weight, out=residual)
        return total

    # The target residual does not depend on the fraction, so it is computed once.
    target_residual = None
    for fraction, result in zip(fractions, decodings, strict=True):
        if fraction > 0 and target_residual is None:
            target_residual = compute_target_residual(result if fraction == 1 else None)
        for rows in row_slices:
            chunk = result[rows]
            if target_residual is not None:
                chunk += target_residual[rows] if fraction == 1 else fraction * target_residual[rows]
            if fraction < 1:
                chunk += (1 - fraction) * (values[rows] - reconstructed[rows])
            # A measured value is plausible even if it exceeds the network's upper bound.
            np.minimum(np.maximum(chunk, 0, out=chunk), np.maximum(network.max_values, values[rows]), out=chunk)
        yield result


def sum_gene_changes(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Return (absolute change, signed change) × genes, each summed over the samples."""
    changes = after - before
    return np.array([np.abs(changes).sum(0), changes.sum(0)], dtype=float)


def parse_mixture(text: str) -> str | dict[str, float]:
    """Parse a cohort name, or a mixture such as "GBM=0.5,LUAD=0.5"."""
    if "=" not in text:
        return text
    try:
        return {name.strip(): float(weight) for name, weight in (term.split("=") for term in text.split(","))}
    except ValueError:
        raise InputError(f"Invalid mixture {text!r}. Write a mixture as GBM=0.5,LUAD=0.5.") from None
