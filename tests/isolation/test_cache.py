"""`sources` and `generates`."""

import pytest

from orxtra.files.attempt.cache import covered_by

BUILD = """
    [inputs]
    flag = { default = "-a" }
    unused = { default = "" }

    [[tasks]]
    name = "build"
    sources = "src"
    generates = "out"
    command = "echo x >> $OUT/ran; cat src/* > out; echo built {flag}"
    postchecks.commands = "sh check.sh"
"""


@pytest.fixture(autouse=True)
def sample(project, outside):
    project.write("src/a", "a\n")
    project.write("check.sh", "true\n")
    project.workflow(BUILD)


@pytest.mark.parametrize(
    ("change", "options", "cached"),
    [
        (lambda project: project.write("src/a", "a\n"), {}, True),
        (lambda project: project.workflow(BUILD + "retry = 3"), {"inputs": {"unused": "1"}}, True),
        (lambda project: project.write("src/a", "b\n"), {}, False),
        (lambda project: project.write("src/new"), {}, False),
        (lambda project: (project.folder / "out").unlink(), {}, False),
        (lambda project: project.write("check.sh", ": stricter\n"), {}, False),
        (lambda project: project.workflow(BUILD + "env.A = 1"), {}, False),
        (lambda project: None, {"inputs": {"flag": "-b"}}, False),
        (lambda project: None, {"no_cache": True}, False),
    ],
)
def test_what_makes_a_task_run_again(project, outside, change, options, cached):
    assert not project.run().task("build").cached
    change(project)
    build = project.run(**options).task("build")
    assert (build.state, build.cached, len(outside.lines("ran"))) == ("completed", cached, 2 - cached)
    assert build.output.startswith("built -")


def test_from_runs_a_cached_task(project, outside):
    project.run(), project.run()
    assert not project.resume(from_paths="build").task("build").cached and len(outside.lines("ran")) == 2


def test_a_group_is_cached_by_the_values_that_its_children_use(project, outside):
    project.workflow("""
        [inputs]
        word = {}
        [[tasks]]
        name = "say"
        command = "echo {word}"
        [[tasks]]
        name = "group"
        depends_on = "say"
        sources = "src/*"
        subtasks = [{ name = "each", for_each = [1], command = "echo {item} {say_output}" }]
    """)
    runs = [project.run(inputs={"word": word}) for word in "aab"]
    assert [run.task("group").cached for run in runs] == [False, True, False]
    assert runs[1].task("group").output == {"each": ["1 a"]} and runs[1].task("group/each").state == "skipped"


@pytest.mark.parametrize("isolate", ["true", "false"])
def test_its_own_edit_of_a_source_is_done_and_someone_elses_is_not(project, monkeypatch, isolate):
    monkeypatch.setenv("WORKSPACE", str(project.folder))
    project.workflow(f"""
        [[tasks]]
        name = "own"
        for_each = {{ glob = "src/*" }}
        isolate = {isolate}
        sources = "{{item}}"
        command = "echo more >> {{item}}"

        [[tasks]]
        name = "meanwhile"
        isolate = {isolate}
        sources = "check.sh"
        command = 'echo >> "$WORKSPACE/check.sh"'
    """)
    project.commit_all()
    project.run()
    again = project.run()
    assert again.task("own[0]").cached and not again.task("meanwhile").cached


def test_work_that_never_landed_is_not_taken_as_done(project):
    project.workflow("""
        [[tasks]]
        name = "group"
        isolate = true
        postchecks.commands = "sh check.sh"
        subtasks = [{ name = "build", sources = "src/a", generates = "out", command = "cp src/a out" }]
    """)
    project.write("out", "stale\n"), project.write("check.sh", "false")
    project.commit_all()
    project.run()
    project.write("check.sh", "true")
    assert not project.run().task("group/build").cached and project.read("out") == "a\n"
    assert project.run().task("group/build").cached


def test_a_rehearsal_and_a_glob_that_matches_nothing_are_never_taken_as_done(project):
    replies = project.write("replies.toml", '[[replies]]\ntext = "Done."')
    project.run(rehearse=replies)
    assert not project.run().task("build").cached
    project.workflow(BUILD.replace('"src"', '"scr/**"'))
    project.run()
    assert (
        not project.run().task("build").cached and "matches no file" in project.events("run.warning")[0].data["message"]
    )


def test_a_result_from_a_source_that_was_changed_and_changed_back_is_not_reused(project):
    project.workflow('[[tasks]]\nname = "build"\nsources = "src"\ncommand = "grep b src/a"')
    assert project.run().state == "failed"
    project.write("src/a", "b\n")
    assert project.resume().state == "completed"
    project.write("src/a", "a\n")
    assert project.run().state == "failed"


def test_the_diff_of_another_task_is_one_of_its_values(project):
    project.workflow("""
        [[tasks]]
        name = "edit"
        isolate = true
        command = "echo x >> notes"

        [[tasks]]
        name = "describe"
        depends_on = ["edit"]
        sources = "src"
        command = "echo {edit_diff}"
    """)
    project.commit_all()
    assert project.run().task("describe").output != project.run().task("describe").output


@pytest.mark.parametrize("around", ["{ %s, isolate = true }", '{ name = "all", isolate = true, subtasks = [{ %s }] }'])
def test_an_ignored_file_that_it_generates_in_a_worktree_replaces_the_older_one(project, around):
    task = 'name = "build", sources = "src", generates = "out", command = "cp src/a out; echo task > other"'
    project.write("workflow.toml", f"tasks = [{around % task}]")
    project.write(".gitignore", "out\nother\n")
    project.commit_all()
    project.write("out", "old\n")
    project.write("other", "mine\n")
    assert project.run().state == "completed" and (project.read("out"), project.read("other")) == ("a\n", "mine\n")
    assert [file.read_text() for file in project.folder.glob(".orxtra/displaced/**/out.saved")] == ["old\n"]


def test_work_in_an_isolated_group_is_remembered_across_a_pause(project):
    project.workflow("""
        [[tasks]]
        name = "all"
        isolate = true
        postchecks.ask = "Keep?"
        subtasks = [{ name = "build", sources = "src", generates = "out", command = "cp src/a out" }]
    """)
    project.commit_all()
    project.answer(project.run().inbox[0], "approve")
    assert project.resume().state == "completed" and project.run().task("all/build").cached


@pytest.mark.parametrize("pattern", ["site", "site/", "site/**", "{site,other}", "s*/**", "./site/**/*"])
def test_a_folder_stands_for_its_hidden_files_and_linked_folders(project, pattern):
    for name in ("site/.theme/colours", "site/page", "site/page.log", "../shared/.font"):
        project.write(name)
    project.write(".gitignore", "*.log\n")
    (project.folder / "site/fonts").symlink_to("../../shared")
    (project.folder / "site/.theme/up").symlink_to("..")
    found = {path for path in covered_by(project.folder, pattern) if path.startswith("site/")}
    assert found == {"site/.theme/colours", "site/fonts/.font", "site/page"}


@pytest.mark.parametrize("isolate", ["true", "false"])
def test_a_generated_file_that_has_changed_is_saved_and_made_again(project, isolate):
    project.workflow(f"""
        [[tasks]]
        name = "build"
        isolate = {isolate}
        generates = "out/*"
        command = "mkdir -p out; echo made | tee out/a out/b"
    """)
    project.commit_all()
    project.run()
    project.write("out/other")
    assert project.run().task("build").cached
    project.write("out/b", "mine\n")
    assert not project.run().task("build").cached and project.read("out/b") == "made\n"
    assert [file.read_text() for file in project.folder.glob(".orxtra/displaced/**/*.saved")] == ["mine\n"]


def test_a_group_in_which_a_task_failed_is_not_cached(project):
    project.workflow("""
        [[tasks]]
        name = "all"
        sources = "src"
        subtasks = [{ name = "try", command = "test -e ready", allow_failure = true }]
    """)
    assert project.run().state == "completed"
    project.write("ready")
    assert [project.run().task("all").cached for _ in range(2)] == [False, True]


def test_a_result_that_its_group_refused_is_made_again(project, outside):
    project.workflow("""
        [[tasks]]
        name = "all"
        retry = 1
        postchecks.commands = "test $(wc -l < $OUT/ran) = 3"
        subtasks = [{ name = "try", sources = "src", command = "echo x >> $OUT/ran" }]
    """)
    assert [project.run().state for _ in range(2)] == ["failed", "completed"]
    assert project.run().task("all/try").cached
