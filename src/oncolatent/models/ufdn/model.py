"""The trained UFDN: embed, classify, reconstruct, interpolate, decode, sample and align bulk profiles."""

from oncolatent.errors import InputError
from oncolatent.models.base import Model
from oncolatent.models.ufdn.alignment import AlignmentMixin
from oncolatent.models.ufdn.generation import GenerationMixin
from oncolatent.models.ufdn.translation import TranslationMixin


class UFDN(TranslationMixin, GenerationMixin, AlignmentMixin):
    """A trained unified feature disentanglement network, from `train_ufdn` or `load`.

    Returned expression is log2(1 + library-size-normalized value) on the model's genes, and never negative.
    Methods that take `data` raise InputError if its values are invalid, or its genes or units do not match the model.
    """

    def describe_method(self, analysis: str) -> str:
        """Return a report's Methods paragraph, which includes the sentences in `analysis`."""
        if self.config.component_count:
            features = f"up to {self.config.component_count} principal components"
        else:
            features = "linear values scaled to [0, 1]"
        return (
            "Each sample's upper quartile was scaled to 1,000, and values were transformed to log2(1 + value). "
            f"A unified feature disentanglement network (UFDN) with {self.latent_dim} latent dimensions was trained "
            f"for {self.config.steps:,} steps on {features}, on {self._describe_training_data()} of "
            f"{len(self.cohorts)} cohorts {self._describe_provenance()}. {self.classifier.description} {analysis} "
            "An interpolation is a hypothesis about expression, for research. It is no evidence of metastasis, and no "
            "prediction here is a diagnosis."
        )


def require_ufdn(model: Model) -> UFDN:
    """Return `model` if it is a UFDN, or raise InputError."""
    if not isinstance(model, UFDN):
        raise InputError(
            f"This model is a {type(model).__name__}. Classification, alignment and interpolation require a UFDN."
        )
    return model
