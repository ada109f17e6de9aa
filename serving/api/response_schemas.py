"""The schemas of JSON responses. They only document them, since validating a response would be slow."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

Rows = list[list[float]]
OptionalValues = list[float | None]
OptionalRows = list[OptionalValues]
UnusableReasons = Annotated[
    list[str], Field(description="Why each sample has `null` values, or an empty string.", examples=[[""]])
]


class ErrorResponse(BaseModel):
    error: str = Field(examples=["Row 2 has 17,083 values for 17,084 genes."])
    model: str | None = None


class BaseResponse(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)

    model: str = Field(description="The model version that was used.", examples=["oncolatent-ufdn/3"])


class SampleResponse(BaseResponse):
    samples: list[str] = Field(examples=[["patient-1"]])


class EmbedResponse(SampleResponse):
    latent: OptionalRows = Field(examples=[[[0.41, -1.2, 0.07]]])
    coverage: float = Field(
        description="The minimum fraction of the model's genes in a usable sample.", examples=[0.998]
    )
    unusable_reason: UnusableReasons


class ClusterResponse(EmbedResponse):
    cluster: list[int | None] = Field(description="Numbered from 1, in decreasing order of size.")


class ClassifyResponse(SampleResponse):
    cohort: list[str] = Field(description="The first candidate, or `unknown`.", examples=[["SKCM"]])
    cohort_name: list[str] = Field(
        description="The cancer's full name, or the tissue of a normal sample.", examples=[["Skin cutaneous melanoma"]]
    )
    cohort_probability: list[float | None] = Field(examples=[[0.99]])
    status: list[str] = Field(examples=[["tumor"]])
    status_probability: list[float | None] = Field(examples=[[0.99]])
    candidate_1: list[str] = Field(description="Empty for an unusable sample.", examples=[["SKCM"]])
    candidate_1_probability: OptionalValues = Field(examples=[[0.99]])
    candidate_2: list[str] = Field(examples=[["UVM"]])
    candidate_2_probability: OptionalValues = Field(examples=[[0.004]])
    candidate_3: list[str] = Field(examples=[["SARC"]])
    candidate_3_probability: OptionalValues = Field(examples=[[0.001]])
    unknown_reason: list[str] = Field(description="Empty unless `cohort` is `unknown`.", examples=[[""]])
    host_tissue: list[str] = Field(description="The normal tissue around the tumor, if any.", examples=[["liver"]])
    host_fraction: OptionalValues = Field(examples=[[0.3]])
    atypicality: OptionalValues = Field(description="A percentile among held-out samples.", examples=[[37.5]])
    coverage: list[float] = Field(examples=[[0.998]])


class ExplanationResponse(BaseResponse):
    """The columns of a table with one row for each sample and gene. An unusable sample has no rows."""

    sample: list[str] = Field(examples=[["patient-1"]])
    candidate: list[str] = Field(examples=[["SKCM"]])
    direction: list[Literal["for", "against"]]
    rank: list[int]
    gene: list[str] = Field(examples=[["PMEL"]])
    contribution: list[float]
    expression: list[Literal["high", "low"]] = Field(description="Relative to the gene's typical level in training.")


class NeighborsResponse(SampleResponse):
    """`neighbour`, `cohort`, `status` and `distance` have a list for each sample, nearest first."""

    neighbor: list[list[str]] = Field(alias="neighbour")
    cohort: list[list[str]]
    status: list[list[str]]
    distance: OptionalRows = Field(description="The root mean square difference on the principal components, in log2.")
    unusable_reason: UnusableReasons


class ExpressionResponse(SampleResponse):
    genes: list[str] = Field(examples=[["GFAP", "PMEL"]])
    values: Rows = Field(examples=[[[15.2, 4.1]]])
    units: str = Field(examples=["log2-counts"])


class InterpolateResponse(SampleResponse):
    genes: list[str] = Field(examples=[["GFAP", "PMEL"]])
    values: OptionalRows | list[OptionalRows] = Field(
        description="Samples × genes; with `fractions`, one such matrix for each.", examples=[[[15.2, 4.1]]]
    )
    units: str = Field(examples=["log2-counts"])
    source: list[str] = Field(examples=[["SKCM"]])
    coverage: list[float] = Field(examples=[[0.998]])
    unusable_reason: UnusableReasons
    change: list[float] | None = Field(
        None, description="With `top`: the mean change at the largest fraction, in log2."
    )


class GenesResponse(BaseResponse):
    genes: list[str] = Field(examples=[["A1CF", "A2M"]])


class ModelDescription(BaseResponse):
    kind: str
    is_current: bool = Field(description="False for the previous version, which serves only pinned requests.")
    genes: int
    latent_dim: int
    units: str = Field(description="The family of units of the training data.")
    reply_units: str
    cohorts: list[str]
    cohort_names: dict[str, str] = Field(description="The full name of each cohort that the model can name.")
    host_tissues: list[str] = Field(description="The normal tissues that the model can detect around a tumor.")
    stores_samples: bool = Field(description="Whether `/neighbours` and `/map` show individual training samples.")
    training_samples: int
    simulated: bool
    preset: str
    oncolatent_version: str
    data_digest: str
    metrics: dict[str, float | None]


class ModelsResponse(BaseResponse):
    models: list[ModelDescription]
    limits: dict[str, int]


class TrainingMapResponse(BaseResponse):
    x: list[float]
    y: list[float]
    cohort: list[str]
    status: list[str]


class ExploreResponse(ClassifyResponse):
    anchors: list[list[int]] = Field(description="The nearest points of `/map`. A sample is drawn at their median.")
    neighbors: list[list[str]] = Field(alias="neighbours")
    profiles: list[str] = Field(description="The values on the model's genes: little-endian float32, in base64.")
    unusable_reason: list[str] = Field(description="Why each sample has no anchors, neighbors or profile, if so.")
    units: str


class PathResponse(BaseResponse):
    """`fractions`, the three `cohort` fields, `progress` and `values` have an entry for each fraction."""

    fractions: list[float]
    source: str
    cohort: list[str]
    cohort_name: list[str]
    cohort_probability: list[float | None]
    progress: list[float] = Field(description="The position on the line from the first (0) to the last profile (1).")
    anchors: list[list[int]] = Field(description="The points of `/map` nearest to the first and to the last profile.")
    genes: list[str]
    change: list[float]
    values: Rows
