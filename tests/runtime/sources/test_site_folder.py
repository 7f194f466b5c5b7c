import pytest

from edgeguard_runtime.errors import InputError
from edgeguard_runtime.sources.site_folder import site_folders


def make(folder, *files):
    folder.mkdir()
    for name in files:
        (folder / name).touch()
    return folder


def test_a_site_or_its_links_file_is_itself(tmp_path):
    site = make(tmp_path / "site", "nodes.csv", "links.csv")
    assert site_folders(site) == [site]
    assert site_folders(site / "links.csv") == [site / "links.csv"]


def test_sites_inside_a_folder_are_sorted_and_incomplete_ones_reported(tmp_path, caplog):
    b = make(tmp_path / "b", "nodes.csv", "day.k7.gz")
    a = make(tmp_path / "a", "Nodes.csv", "links.tsv")
    make(tmp_path / "half", "links.csv")
    make(tmp_path / "plots", "map.png")
    (tmp_path / "notes.txt").touch()
    assert site_folders(tmp_path) == [a, b]
    assert len(caplog.messages) == 1
    assert "half: skipped" in caplog.text


def test_no_site(tmp_path):
    with pytest.raises(InputError, match="no folder in it is one"):
        site_folders(tmp_path)
    with pytest.raises(InputError, match="does not exist"):
        site_folders(tmp_path / "absent")
