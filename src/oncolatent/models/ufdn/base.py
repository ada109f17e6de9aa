"""The state of a trained UFDN and its classification, which its other operations build on."""

import copy
from collections.abc import Iterable
from typing import Self

import numpy as np
import pandas as pd
from anndata import AnnData

from oncolatent.data.io.write import UNUSABLE_REASON_COLUMN
from oncolatent.data.matrix_checks import MISSING_VALUES_KEY
from oncolatent.errors import InputError
from oncolatent.models.base import Model
from oncolatent.models.dense import Arrays
from oncolatent.models.preprocessing.array_input import ModelInput
from oncolatent.models.preprocessing.preprocessed_chunks import PreprocessedChunks
from oncolatent.models.preprocessing.preprocessor import Preprocessor
from oncolatent.models.serialization import ModelMetadata
from oncolatent.models.ufdn.atlas import AGGREGATE_ATLAS_SCHEMA, aggregate_atlas, unpack_atlas
from oncolatent.models.ufdn.classification.ensemble import EnsembleClassifier
from oncolatent.models.ufdn.classification.logistic import LogisticClassifier
from oncolatent.models.ufdn.classifier import Classifier
from oncolatent.models.ufdn.cohort_index import CohortIndex
from oncolatent.models.ufdn.config import UfdnConfig
from oncolatent.models.ufdn.inference_network import InferenceNetwork
from oncolatent.models.ufdn.residual_transport import TRANSPORT_SCHEMA, ResidualTransport
from oncolatent.models.ufdn.unaligned_predictions import get_unaligned_predictions, is_aligned


class UfdnBase(Model):
    """Embeds and classifies. `UFDN` adds the mixins for interpolation, generation and alignment."""

    config: UfdnConfig
    config_class = UfdnConfig
    is_conditional = True
    is_bulk = True

    def __init__(self, metadata: ModelMetadata, arrays: Arrays) -> None:
        super().__init__(metadata, arrays)
        self.cohorts = metadata.cohorts
        self._cohort_index = CohortIndex(metadata.cohorts)
        self.network = InferenceNetwork(arrays, self.config)
        classifier_class = LogisticClassifier if self.config.classifier is None else EnsembleClassifier
        self.classifier: Classifier = classifier_class(arrays, metadata.cohorts, self.preprocessor, self.config)
        self.cohort_names = self.classifier.cohort_names
        self.host_tissues = self.classifier.host_tissues
        self.transport = ResidualTransport(TRANSPORT_SCHEMA.unpack(arrays), self.config)
        self.atlas = unpack_atlas(arrays)

    def classify(self, data: ModelInput) -> pd.DataFrame:
        """Predict each sample's cohort and status, independently of the other samples.

        Parameters
        ----------
        data
            Samples × genes, in counts, TPM, FPKM, their logarithms or microarray intensities.

        Returns
        -------
        pandas.DataFrame
            One row for each sample. `cohort` is `candidate_1`, or else "unknown" with an `unknown_reason`.
            docs/classification.md describes every column.
        """
        if is_aligned(data):
            return get_unaligned_predictions(data, self.metadata)
        return self.classifier.classify(data)

    def explain_predictions(self, data: ModelInput, gene_count: int = 20) -> pd.DataFrame:
        """List the genes that weigh most for and against each sample's first candidate.

        Parameters
        ----------
        data
            As in `classify`.
        gene_count
            The maximum number of genes in each direction.

        Returns
        -------
        pandas.DataFrame
            `sample`, `candidate`, `direction` ("for" or "against"), `rank`, `gene`, `contribution` (in log odds) and
            `expression` ("high" or "low", against the training cohorts). A sample without candidates has no rows.

        Raises
        ------
        InputError
            If `gene_count` is below 1, or `data` is the output of `align`.
        """
        if is_aligned(data):
            raise InputError("Alignment biases every gene toward one cohort. Explain the unaligned data instead.")
        return self.classifier.explain(data, gene_count)

    def preprocess_chunks(
        self, data: ModelInput, description: str, min_coverage: float | None = None
    ) -> PreprocessedChunks:
        """Return the lazily preprocessed `data`. A profile that resembles no training sample is unusable too."""
        min_coverage = self.config.embedding_min_coverage if min_coverage is None else min_coverage
        return self.preprocessor.preprocess(
            data, description, min_coverage=min_coverage, is_in_distribution=self.classifier.is_in_distribution
        )

    def get_cohort_indices(self, names: Iterable[str]) -> np.ndarray:
        """Return the index in `cohorts` of each name, in any spelling, or raise InputError."""
        return self._cohort_index.get_indices(names)

    def _with_preprocessor(self, preprocessor: Preprocessor) -> Self:
        model = super()._with_preprocessor(preprocessor)
        model.classifier = copy.copy(self.classifier)
        model.classifier.preprocessor = preprocessor
        return model

    def _encode(self, values: np.ndarray) -> np.ndarray:
        return self.network.encode(values)

    def _strip_arrays(self) -> Arrays:
        return self.arrays | AGGREGATE_ATLAS_SCHEMA.pack(aggregate_atlas(self.atlas))

    def _build_anndata(self, values: np.ndarray, obs: pd.DataFrame) -> AnnData:
        uns = {"units": self.preprocessed_units, "simulated": self.metadata.simulated}
        if UNUSABLE_REASON_COLUMN in obs and (obs[UNUSABLE_REASON_COLUMN] != "").any():
            uns[MISSING_VALUES_KEY] = True
        return AnnData(values, obs=obs, var=self.genes.table.copy(), uns=uns)
