"""Request schemas, for validation and for the OpenAPI document.

BentoML's supervisor imports this module, so it imports nothing heavy.
"""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from oncolatent.data.io.write import OUTPUT_FORMATS
from oncolatent.data.units import UNIT_NAMES

MAX_FRACTIONS = 101
FILE_MEDIA_TYPES = {
    suffix.removeprefix("."): output_format.media_type
    for suffix, output_format in OUTPUT_FORMATS.items()
    if not output_format.is_gzipped
}
"""The media type for each value of the option `format`, other than `json`."""

# Only documented here. The models validate these, with more specific messages than pydantic's.
_UNITS_CONSTRAINTS: dict[str, Any] = {"enum": list(UNIT_NAMES)}
_FRACTION_CONSTRAINTS: dict[str, Any] = {"minimum": 0, "maximum": 1}

if TYPE_CHECKING:
    ResponseFormat = str
else:
    ResponseFormat = Literal["json", *FILE_MEDIA_TYPES]
Names = Annotated[list[str], Field(fail_fast=True)]
Rows = Annotated[list[Annotated[list[float], Field(fail_fast=True)]], Field(fail_fast=True)]
GeneLengths = Annotated[list[Annotated[float, Field(ge=0)]], Field(fail_fast=True)]
Fraction = Annotated[float, Field(json_schema_extra=_FRACTION_CONSTRAINTS)]
UnitName = Annotated[str, Field(json_schema_extra=_UNITS_CONSTRAINTS, examples=["counts"])]
TargetCohorts = Annotated[
    str | dict[str, float],
    Field(description="A cohort, or weights that sum to 1 (in a query, `GBM=0.5,LUAD=0.5`).", examples=["GBM"]),
]
SourceCohort = Annotated[str | None, Field(description="By default each sample's label, or else its predicted cohort.")]


class ModelOptions(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)

    model: str | None = Field(
        None, description="`ufdn` (the default), `vae` or `vae-bulk`; or a response's `NAME/VERSION`, to pin it."
    )


class FormatOptions(ModelOptions):
    format: ResponseFormat = Field(
        "json", description="Any value but `json` returns a file, as the command line writes it."
    )


class ExplanationOptions(FormatOptions):
    gene_count: int = Field(20, ge=1, le=1_000, description="The number of genes in each direction.")


class NeighborOptions(FormatOptions):
    count: int = Field(5, ge=1, le=100)


class InterpolationOptions(ModelOptions):
    to: TargetCohorts
    source: SourceCohort = None
    fraction: Fraction = 1.0
    fractions: list[Fraction] | None = Field(
        None, max_length=MAX_FRACTIONS, description="Instead of `fraction`. Adds a leading axis to `values`."
    )
    residual: bool = Field(True, description="Transport the residual that the network does not reconstruct.")
    only: list[str] | None = Field(
        None, max_length=50_000, description="Return only these genes, given by any of their identifiers."
    )


class RankedInterpolationOptions(InterpolationOptions):
    """Only for responses that name their genes, which a `.npy` file does not."""

    top: int | None = Field(None, ge=1, description="Return this many genes: those with the largest change.")


class FormattedInterpolationOptions(RankedInterpolationOptions, FormatOptions):
    pass


class PathOptions(ModelOptions):
    to: TargetCohorts
    source: SourceCohort = None
    steps: int = Field(20, ge=1, lt=MAX_FRACTIONS)
    top: int = Field(20, ge=1, le=1_000)


class DecodeOptions(FormatOptions):
    latent: Rows = Field(min_length=1, description="One row for each profile.", examples=[[[0.4, -1.2, 0]]])
    to: TargetCohorts | None = Field(None, description="Required for the UFDN. The VAE has no cohorts.")


class ExampleOptions(FormatOptions):
    cohort: str | None = Field(None, description="For the UFDN. By default, one tumor of each cohort.")


class MatrixFields(BaseModel):
    """The samples in a JSON body."""

    genes: Names = Field(
        description="Symbols, Ensembl IDs or Entrez IDs, in any order. They can omit some of the model's genes.",
        examples=[["TP53", "EGFR", "ENSG00000075624"]],
    )
    values: list[list[float]] = Field(description="One row for each sample.", examples=[[[1520, 310, 98214]]])
    units: UnitName
    samples: Names | None = Field(None, examples=[["patient-1"]])
    lengths: GeneLengths | None = Field(
        None, description="The length of each of `genes` in bases, or 0 if unknown, for a model without gene lengths."
    )


class NpyFields(BaseModel):
    """The query parameters that describe a `.npy` body."""

    units: UnitName


class UploadFields(BaseModel):
    """The query parameters that describe uploaded files."""

    units: UnitName | None = Field(None, description="Required if the units cannot be inferred from the files.")
    layer: str | None = Field(None, description="The matrix of an AnnData: `X`, `raw`, or a layer.")
    genes_in: Literal["rows", "columns"] | None = Field(None, description="Required if it cannot be inferred.")
    ignore: list[str] | None = Field(None, description="Rows, columns, worksheets or files to skip, by name or glob.")
