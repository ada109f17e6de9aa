from mlflow.tracking.context.git_context import GitRunContext


def test_git_remote_is_not_recorded(create_job, bulk_vae, workspace, monkeypatch):
    monkeypatch.setattr(GitRunContext, "in_context", lambda _: True)
    git_tags = {"mlflow.source.git.repoURL": "https://git.invalid/a?token=secret1", "mlflow.source.git.branch": "dev1"}
    monkeypatch.setattr(GitRunContext, "tags", lambda _: git_tags)
    create_job(bulk_vae)
    content = b"".join(path.read_bytes() for path in workspace.root.rglob("*") if path.is_file())
    assert b"dev1" in content and b"secret1" not in content
