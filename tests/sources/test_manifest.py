import json

from oncolatent.sources.manifest import FileEntry, Manifest


def test_stored_keys_and_digest_are_stable(tmp_path):
    entry = FileEntry(name="bulk/counts.tsv", version="0" * 32, size=3)
    manifest = Manifest(source="files", title="counts.tsv", files=[], user_files=[entry])
    manifest.save(path := tmp_path / "manifest.json")
    assert list(json.loads(path.read_text())) == ["source", "title", "files", "own_files"]
    assert Manifest.load(path) == manifest
    # MLflow tags hold the digests of past runs, so a different digest would trigger retraining on unchanged data.
    assert manifest.digest == "9e0097b9dfa83ef596e451e007f7e2bf"
