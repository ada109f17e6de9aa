"""The tags of MLflow runs and model versions, as typed records.

Each alias is the stored name of a tag. Later runs read these tags, so the aliases are released names.
"""

from collections.abc import Mapping
from typing import Annotated, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from oncolatent.lifecycle.registry.names import DEFAULT_FAMILY

# MLflow stores every tag as a string.
_Boolean = Annotated[bool, BeforeValidator(lambda value: str(value) == "True")]


class _Tags(BaseModel):
    """An absent tag reads as its field's default. Only the fields that were set explicitly are written."""

    model_config = ConfigDict(frozen=True, extra="forbid", validate_by_name=True)

    @classmethod
    def from_stored(cls, stored_tags: Mapping[str, str]) -> Self:
        """Parse the tags that this class defines, and ignore those of users and of MLflow."""
        return cls.model_validate(dict(stored_tags), extra="ignore", by_alias=True, by_name=False)

    @classmethod
    def get_stored_name(cls, field_name: str) -> str:
        return str(cls.model_fields[field_name].alias)

    def to_stored(self) -> dict[str, str]:
        return {name: str(value) for name, value in self.model_dump(by_alias=True, exclude_unset=True).items()}


class RunTags(_Tags):
    """The tags of a job's run, and of the child run of each model."""

    # Identity
    job_id: Annotated[str, Field(alias="job")] = ""
    """Kubeflow's ID of the job. A child run does not have it."""
    launch: Annotated[str, Field(alias="launch")] = ""
    """The pipeline's `run_name` parameter. A child run does not have it."""
    name: Annotated[str, Field(alias="mlflow.runName")] = ""
    title: Annotated[str, Field(alias="title")] = ""
    """The name without the outcome."""
    parent_run_id: Annotated[str, Field(alias="mlflow.parentRunId")] = ""
    family: Annotated[str, Field(alias="family")] = DEFAULT_FAMILY

    # Provenance
    code_version: Annotated[str, Field(alias="code_version")] = ""
    git_commit: Annotated[str, Field(alias="mlflow.source.git.commit")] = ""
    source: Annotated[str, Field(alias="source")] = "files"
    """Release 0.1 had no other source, and did not write this tag."""
    manifest_digest: Annotated[str, Field(alias="manifest")] = ""
    dvc_digest: Annotated[str, Field(alias="dvc_digest")] = ""
    is_simulated: Annotated[_Boolean, Field(alias="simulated")] = False

    # Results of a job
    bento_tag: Annotated[str, Field(alias="bento")] = ""
    decision_state: Annotated[str, Field(alias="decisions")] = ""
    decided_by: Annotated[str, Field(alias="decided_by")] = ""
    """The ID of the earlier run that decided on the same manifest, if this job ended for that reason."""

    # Failure of a job
    error: Annotated[str, Field(alias="error")] = ""
    is_input_error: Annotated[_Boolean, Field(alias="error_in_input")] = False
    failed_step: Annotated[str, Field(alias="failed_step")] = ""

    # Child runs
    model_name: Annotated[str, Field(alias="model")] = ""
    model_version: Annotated[str, Field(alias="model_version")] = ""
    verdict: Annotated[str, Field(alias="gate")] = ""
    has_data_conflict: Annotated[_Boolean, Field(alias="data_conflict")] = False
    """Whether the gate found the job's data unrelated to the champion's, or contradicting it."""
    transition_report_error: Annotated[str, Field(alias="no_transition_report")] = ""
    cell_report_error: Annotated[str, Field(alias="no_cells_report")] = ""


class VersionTags(_Tags):
    """The tags of a version in the model registry."""

    is_simulated: Annotated[_Boolean, Field(alias="simulated")] = False
    dvc_digest: Annotated[str, Field(alias="dvc_digest")] = ""
    code_version: Annotated[str, Field(alias="code_version")] = ""

    verdict: Annotated[str, Field(alias="gate")] = ""
    reason: Annotated[str, Field(alias="gate_reason")] = ""
    compared_with: Annotated[str, Field(alias="compared_with")] = ""
    """The version that was champion when the gate decided."""

    previous_champion: Annotated[str, Field(alias="previous_champion")] = ""
    """The version that this one replaced as champion."""
    champion_since: Annotated[int, Field(alias="champion_since")] = 0
    """The time of that replacement, in milliseconds since the epoch."""
