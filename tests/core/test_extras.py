"""A missing extra is known for one, whatever lies in the working folder."""

from core.extras import installed


def test_a_folder_with_a_packages_name_is_not_the_package(tmp_path, monkeypatch):
    (tmp_path / "some_extra").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    assert not installed("some_extra")
    (tmp_path / "some_extra" / "__init__.py").touch()
    assert installed("some_extra")
