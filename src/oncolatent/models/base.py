"""The base class of trained models."""

import copy
from abc import ABC, abstractmethod
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from anndata import AnnData

from oncolatent.data.chunks import iter_row_slices
from oncolatent.data.io.write import UNUSABLE_REASON_COLUMN
from oncolatent.errors import InputError
from oncolatent.models.dense import Arrays, unpack_layers
from oncolatent.models.preprocessing.array_input import ModelInput
from oncolatent.models.preprocessing.preprocessed_chunks import ParallelMap, PreprocessedChunks
from oncolatent.models.preprocessing.preprocessor import Preprocessor
from oncolatent.models.serialization import ModelMetadata, write_model_directory
from oncolatent.models.training.config import TrainingConfig

_EXAMPLE_CLUSTER_COUNT = 4
_EXAMPLES_PER_CLUSTER = 60
_EXAMPLE_CLUSTER_SD = 0.15


class Model(ABC):
    """A trained model that embeds samples. A subclass implements `_encode`; everything else has a default.

    Parameters
    ----------
    metadata : ModelMetadata
        The contents of `model.json`.
    arrays : dict of str to numpy.ndarray
        The contents of `weights.safetensors`: the preprocessor's arrays, the layers "encoder", whose output size
        is the latent size, and any arrays of the subclass.

    Attributes
    ----------
    config : TrainingConfig
        The configuration that the model was trained with.
    genes : GeneIndex
        The genes that the model reads.
    latent_dim : int
        The number of latent dimensions.
    """

    config_class: ClassVar[type[TrainingConfig]] = TrainingConfig
    method_name: ClassVar[str] = "model"
    """The name of the method in `describe_method`."""
    is_conditional: ClassVar[bool] = False
    """Whether `decode` takes cohorts."""
    is_bulk: ClassVar[bool] = False
    """Whether samples are tested for zero-filled genes and undeclared units. Neither test holds for single cells."""

    def __init__(self, metadata: ModelMetadata, arrays: Arrays) -> None:
        self.metadata = metadata
        self.arrays = arrays
        self.config = self.config_class.from_stored(metadata.configuration)
        self.preprocessor = Preprocessor(metadata, arrays, self.config, self.is_bulk)
        self.genes = self.preprocessor.genes
        self.latent_dim = len(unpack_layers(arrays, "encoder")[-1].bias)

    def __repr__(self) -> str:
        samples = "simulated samples" if self.metadata.simulated else "samples"
        sample_count = self.metadata.sample_count
        return f"<{type(self).__name__} of {len(self.genes):,} genes, trained on {sample_count:,} {samples}>"

    @property
    def preprocessed_units(self) -> str:
        """The units of the output of `preprocess`. Normalized TPM no longer sums to a million, so it is FPKM."""
        return {"counts": "log2-counts", "tpm": "log2-fpkm"}.get(self.metadata.units, self.metadata.units)

    @property
    def stores_samples(self) -> bool:
        """Whether the model has a record of each training sample."""
        return bool(self.metadata.training_samples)

    def save(self, folder: str | PathLike[str]) -> None:
        """Write the model to a directory, replacing an earlier model there.

        Parameters
        ----------
        folder : str or path-like
            The output directory.

        Raises
        ------
        InputError
            If `folder` is not writable, or contains other files than those of a model.
        """
        write_model_directory(Path(folder).expanduser(), self.metadata, self.arrays)

    def embed(self, data: ModelInput) -> pd.DataFrame:
        """Return the latent mean of each sample.

        Parameters
        ----------
        data : AnnData
            Samples × genes. Genes are matched by identifier, and missing values are imputed.

        Returns
        -------
        pandas.DataFrame
            One row for each sample, with the columns `latent_1`, `latent_2`, ... The row of an unusable sample is NaN,
            and `attrs["unusable_reasons"]` maps its name to the reason. `attrs["coverage"]` is the minimum over the
            other samples of the fraction of the model's genes that were measured.

        Raises
        ------
        InputError
            If `data` has invalid values, incompatible units, or too few of the model's genes.
        """
        chunks = self.preprocess_chunks(data, "Embedding")
        return self.build_latent_table(self.encode_chunks(chunks), chunks)

    def preprocess(self, data: ModelInput) -> np.ndarray:
        """Return the encoder's input: `data` on the model's genes, normalized and with missing values imputed.

        Raises InputError if a sample is empty or has too few of the model's genes.
        """
        chunks = self.preprocessor.preprocess(data, "Preprocessing")
        values = chunks.to_array()
        chunks.require_usable()
        return values

    def preprocess_chunks(self, data: ModelInput, description: str) -> PreprocessedChunks:
        """Return the lazily preprocessed `data`, in which each sample that cannot be embedded is NaN."""
        return self.preprocessor.preprocess(data, description)

    def encode(self, values: np.ndarray) -> np.ndarray:
        """Return the latent means of preprocessed `values` (samples × genes)."""
        return np.concatenate([self._encode(values[rows]) for rows in iter_row_slices(*values.shape)])

    def encode_chunks(self, chunks: PreprocessedChunks) -> np.ndarray:
        """Return the latent means (samples × `latent_dim`) as an array."""
        return np.concatenate(list(chunks.map_chunks(lambda _, values: self._encode(values))))

    def build_latent_table(self, means: np.ndarray, chunks: PreprocessedChunks) -> pd.DataFrame:
        """Return the table of `embed` for `means`, the result of `encode_chunks(chunks)`."""
        columns = [f"latent_{index + 1}" for index in range(self.latent_dim)]
        latent = pd.DataFrame(means, index=pd.Index(chunks.sample_names, dtype=object), columns=columns)
        is_usable = chunks.is_usable
        reasons = zip(chunks.sample_names[~is_usable], chunks.unusable_reasons[~is_usable], strict=True)
        coverage = chunks.coverage[is_usable] if is_usable.any() else chunks.coverage
        latent.attrs = {"coverage": float(coverage.min()), "unusable_reasons": dict(reasons)}
        return latent

    def decode(self, latent: pd.DataFrame | np.ndarray, *args: Any, **kwargs: Any) -> AnnData:
        """Return the profile of each latent vector. A model with `is_conditional` also takes `cohorts`."""
        raise InputError(f"A {type(self).__name__} has no decoder. Use it to embed samples.")

    def with_parallel_map(self, parallel_map: ParallelMap) -> Self:
        """Return a shallow copy of the model that processes the chunks of a matrix with `parallel_map`."""
        return self._with_preprocessor(self.preprocessor.with_parallel_map(parallel_map))

    def with_gene_lengths(self, path: str | PathLike[str], is_fallback: bool = False) -> Self:
        """Return a shallow copy of the model that converts between counts and TPM with the lengths in a file.

        Parameters
        ----------
        path : str or path-like
            A GTF file, or a gene table with a `length` column in bases. Either may be compressed.
        is_fallback : bool
            Whether to use the file only if neither the model nor the data has lengths, instead of in their place.

        Raises
        ------
        InputError
            If the file is unreadable, or has lengths for under 80% of the model's genes.
        """
        return self._with_preprocessor(self.preprocessor.with_gene_lengths(path, is_fallback))

    def strip_samples(self) -> Self:
        """Return a copy without the names and coordinates of the training samples. It gives the same results."""
        # A batch is often a patient or a sample.
        batches = [f"batch {index + 1}" for index in range(len(self.metadata.batches))]
        metadata = self.metadata.model_copy(update={"training_samples": [], "batches": batches})
        return type(self)(metadata, self._strip_arrays())._with_preprocessor(self.preprocessor)

    def describe_method(self, analysis: str) -> str:
        """Return the Methods paragraph of a report: how the model was trained, followed by `analysis`."""
        return (
            f"A {self.method_name} with {self.latent_dim} latent dimensions was trained for {self.config.steps:,} "
            f"steps on {self._describe_training_data()} {self._describe_provenance()}. {analysis}"
        )

    def generate_examples(self, cohort: str | None = None) -> AnnData:
        """Return synthetic profiles that are valid input, since a model contains no real samples."""
        values = self._generate_example_values(cohort)
        obs = pd.DataFrame(index=[f"generated-{index + 1}" for index in range(len(values))])
        return AnnData(values, obs=obs, var=self.genes.table[[]], uns={"units": self.preprocessed_units})

    @abstractmethod
    def _encode(self, values: np.ndarray) -> np.ndarray:
        """Return the latent means of preprocessed `values` (samples × genes)."""

    def _with_preprocessor(self, preprocessor: Preprocessor) -> Self:
        model = copy.copy(self)
        model.preprocessor = preprocessor
        return model

    def _strip_arrays(self) -> Arrays:
        """Return the arrays without those that have a row for each training sample."""
        return self.arrays

    def _describe_training_data(self) -> str:
        samples = "simulated samples" if self.metadata.simulated else "samples"
        return f"{self.metadata.sample_count:,} {samples} and {len(self.genes):,} genes"

    def _describe_provenance(self) -> str:
        metadata = self.metadata
        release = f", release {metadata.release_digest}" if metadata.release_digest else ""
        return f"(oncolatent {metadata.oncolatent_version}, preset {metadata.preset!r}, seed {metadata.seed}{release})"

    def _generate_example_values(self, cohort: str | None) -> np.ndarray:
        """Draw clusters from the imputer's factor model, since a decoder may omit genes or change their units."""
        if cohort is not None:
            raise InputError(f"A {type(self).__name__} has no cohorts, but cohort={cohort!r} was given. Omit it.")
        imputer = self.preprocessor.imputer
        rng = np.random.default_rng(0)
        centers = rng.normal(size=(_EXAMPLE_CLUSTER_COUNT, imputer.loadings.shape[1]))
        factors = centers.repeat(_EXAMPLES_PER_CLUSTER, axis=0)
        factors += _EXAMPLE_CLUSTER_SD * rng.normal(size=factors.shape)
        values: np.ndarray = imputer.mean + factors.astype(np.float32) @ imputer.loadings.T
        return values.clip(imputer.minimum, imputer.maximum)


def append_reason_column(latent: pd.DataFrame) -> pd.DataFrame:
    """Return the table of `Model.embed` with a last column of reasons, if any of its samples is unusable."""
    if not (reasons := latent.attrs.get("unusable_reasons")):
        return latent
    return latent.assign(**{UNUSABLE_REASON_COLUMN: [reasons.get(name, "") for name in latent.index]})


def validate_latent_vectors(
    latent: pd.DataFrame | np.ndarray, latent_dim: int | None = None
) -> tuple[np.ndarray, pd.Index]:
    """Return `latent` as a float32 matrix and its row names, or raise InputError. `latent_dim=None` allows any size."""
    size = f"{latent_dim} " if latent_dim else ""
    message = f"Latent vectors must be rows of {size}finite numbers."
    try:
        vectors = np.atleast_2d(np.asarray(latent, dtype=np.float32))
    except (TypeError, ValueError):
        raise InputError(message) from None
    has_valid_shape = vectors.ndim == 2 and vectors.size > 0 and latent_dim in (None, vectors.shape[1])
    if not has_valid_shape or not np.isfinite(vectors).all():
        raise InputError(message)
    names = latent.index if isinstance(latent, pd.DataFrame) else pd.RangeIndex(len(vectors))
    return vectors, names.astype(str)
