import sys

import pytest


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS always passes UTF-8")
def test_a_locale_that_cannot_pass_an_accent_is_named_as_the_cause(new_project, monkeypatch):
    project = new_project("plain")
    project.workflow('[[tasks]]\nname = "say"\ncommand = "echo café"')
    monkeypatch.setenv("LC_ALL", "C")
    monkeypatch.setenv("PYTHONUTF8", "0")
    assert "use a UTF-8 locale, or set PYTHONUTF8=1" in project.cli("run", "workflow.toml", expect=1).stderr
    monkeypatch.setenv("PYTHONUTF8", "1")
    assert project.cli("resume", "latest").stdout == "café\n"
