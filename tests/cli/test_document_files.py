"""Which files `knowledge add` takes from a folder."""

import pytest

from context_mode.cli.knowledge import files_under
from context_mode.errors import RequestError


def saved(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def test_a_folder_gives_its_documents_by_their_paths_within_it_and_names_all_that_is_left_out(tmp_path):
    for name in (
        "b.TXT",
        "guide/a.md",
        "prices.csv",
        "~$terms.docx",
        "logo.png",
        ".git/notes.md",
        "node_modules/x/README.md",
    ):
        saved(tmp_path / "docs" / name, b"Text.")
    (tmp_path / "docs" / "loop").symlink_to(tmp_path / "docs")
    given = [tmp_path / "docs", saved(tmp_path / "NOTICE", b"Text."), tmp_path / "NOTICE"]
    files, left_out = files_under(given)
    assert [name for name, _ in files] == ["NOTICE", "b.TXT", "guide/a.md", "prices.csv"]
    assert left_out == [
        ".git (hidden)",
        "logo.png (not a kind that is read)",
        "loop (a linked folder)",
        "node_modules (installed packages)",
        "~$terms.docx (hidden)",
    ]


def test_a_missing_path_an_empty_folder_and_a_clash_of_names_are_refused(tmp_path):
    (tmp_path / "empty").mkdir()
    clash = [saved(tmp_path / folder / "README.md", b"Text.") for folder in "ab"]
    for paths, cause in [([tmp_path / "absent"], "no file"), ([tmp_path / "empty"], "no documents"), (clash, "both")]:
        with pytest.raises(RequestError, match=cause):
            files_under(paths)
