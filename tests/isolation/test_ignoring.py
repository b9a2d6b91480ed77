"""The rules for ignoring files agree with git's own."""

import os
import random
import time

import pytest

from orxtra.files.git.ignoring import IgnoreRules, files_under

FOLDERS = ["", "a/", "b/", "a/a/", "a/b/", "b/a.log/"]
FILES = [folder + name for folder in FOLDERS for name in ("x.py", "X.log", "c", "#h", "!n", "s p", "1", ".d", "t ")]
USUAL = ["a", "b", "c", "*", "**", "*.log", "x.*"]
RARE = [
    "?",
    "[a-c]",
    "[!a]",
    "[[:digit:]]",
    "[]c]",
    "[",
    "\\",
    r"\#h",
    r"\!n",
    "t\\ ",
    "c ",
    " c",
    ".*",
    "***",
    "{a,b}",
]


def rules_text(dice):
    def rule():
        parts = (dice.choice(USUAL if dice.random() < 0.7 else RARE) for _ in range(dice.choice([1, 1, 2, 3])))
        return dice.choice(["", "", "!", "/", "!/"]) + "/".join(parts) + dice.choice(["", "", "/"])

    return dice.choice(["\n", "\r\n"]).join(rule() for _ in range(dice.randint(0, 3))).encode()


@pytest.mark.parametrize("any_case", ["false", "true"])
def test_random_rules_leave_the_files_that_git_lists(project, any_case):
    dice, top = random.Random(any_case), project.folder
    project.git("init")
    project.git("config", "core.ignoreCase", any_case)
    project.git("config", "core.excludesFile", str(top / ".git/personal"))
    for name in FILES:
        project.write(name)
    for _ in range(40):
        texts = {
            name: rules_text(dice) for name in (".gitignore", "a/.gitignore", ".git/info/exclude", ".git/personal")
        }
        for name, text in texts.items():
            (top / name).write_bytes(text)
        listed = set(project.git("ls-files", "-z", "--others", "--exclude-standard").split("\0")) & set(FILES)
        rules = IgnoreRules.above(top)

        assert {name for name in FILES if not rules.copy().ignores(top, name)} == listed, texts
        assert set(files_under(top, "", rules)) & set(FILES) == listed, texts


def test_a_file_is_found_in_a_folder_that_was_listed_before_and_has_its_old_times(project):
    project.write("a/x.py")
    time.sleep(0.05)  # a folder that has only just changed is not remembered
    assert "a/y.py" not in files_under(project.folder, "", IgnoreRules())
    old = (project.folder / "a").stat()
    project.write("a/y.py")
    os.utime(project.folder / "a", ns=(old.st_atime_ns, old.st_mtime_ns))
    time.sleep(0.05)
    assert "a/y.py" in files_under(project.folder, "", IgnoreRules())


def test_a_rule_that_is_added_later_hides_nothing(project):
    project.write("a/.gitignore", "\ufeff*.log\n")
    rules = IgnoreRules.above(project.folder)
    assert rules.ignores(project.folder, "a/x.log")
    project.write("a/.gitignore", "*\n")
    project.write(".gitignore", "*\n")
    assert not rules.ignores(project.folder, "a/x.py")
