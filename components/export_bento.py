from kfp.dsl import Artifact, Output

from oncolatent.components import component


@component
def export_bento(job_id: str, bento: Output[Artifact]) -> None:
    """Build a bento of the versions that the job has registered, as downloaded from the registry."""
    from pathlib import Path

    from oncolatent.lifecycle.steps.bento_export import list_model_uris
    from oncolatent.lifecycle.tracking.step import track_step
    from oncolatent.lifecycle.tracking.tags import RunTags
    from oncolatent.serving.bento.build import build_bento

    with track_step(job_id, "Exporting a bento") as job:
        bento_tag = build_bento(list_model_uris(job), Path(bento.path))
        job.set_tags(RunTags(bento_tag=bento_tag))
