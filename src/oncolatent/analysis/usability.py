"""The check by which the command line and the service reject a result that has no values at all."""

from collections.abc import Sequence

import numpy as np

from oncolatent.errors import InputError
from oncolatent.models.preprocessing.preprocessed_chunks import describe_unusable_samples


def require_usable_sample(sample_names: Sequence[str], unusable_reasons: Sequence[str]) -> None:
    """Raise InputError if every sample is unusable. `unusable_reasons` is empty text for a usable sample."""
    if all(unusable_reasons):
        raise InputError(describe_unusable_samples(np.array(sample_names, object), np.array(unusable_reasons, object)))
