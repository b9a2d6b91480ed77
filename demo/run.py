"""`make demo`: in a scratch copy of demo/project, a scripted agent fakes a fix twice and then makes a true one."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from rich.console import Console

PROJECT = Path(__file__).with_name("project")
PROGRAMS = Path(sys.executable).parent
GIT_SETTINGS = {"user.name": "demo", "user.email": "demo@example.invalid", "commit.gpgsign": "false"}
BRANCH = "fix/no-cent-is-lost"
WAITING = 3

console = Console(markup=False, highlight=False, soft_wrap=True)


def main() -> None:
    if not (PROGRAMS / "pytest").exists():  # any other on the PATH would do on one machine and not on the next
        sys.exit(f"The demo needs pytest beside orxtra, in {PROGRAMS}. `make demo` installs both.")
    folder = scratch_repository()
    os.environ["PATH"] = f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}"  # for the check's pytest

    def step(story: str, command: str, *, expect: int = 0) -> None:
        console.print(f"\n{story}", style="bold")
        console.print(f"$ {command}", style="cyan")
        code = subprocess.call(shlex.split(command), cwd=folder)
        if code != expect:
            sys.exit(f"The demo stops here: `{command}` exited with {code}, not {expect}.")

    console.print(f"A scratch repository: {folder}")
    console.print("The agents' replies are scripted, so no key is needed.\nTheir tools and the checks are real.")
    step("1. A test fails.", "pytest -q --tb=line tests/test_bills.py", expect=1)
    step(
        "2. An agent fakes a fix twice: it skips the test, and then hard-codes its answer. pytest would exit with 0\n"
        "   on the tests that it can see, but the check refuses both. The third try is a true fix, proved by\n"
        "   a test that failed before it. The run then stops for a person, with exit code 3.",
        "orxtra run workflow.toml",
        expect=WAITING,
    )
    step("3. Nothing is running now. Approve, today or next week.", "orxtra inbox approve 1")
    step("4. The run goes on where it was, and repeats nothing.", "orxtra resume latest")
    step("5. The fix is on a branch. Your files are as they were.", f"git --no-pager show --format=%s%d {BRANCH}")
    show_what_next(folder)


def scratch_repository() -> Path:
    folder = Path(tempfile.mkdtemp(prefix="orxtra-demo-"))
    shutil.copytree(PROJECT, folder, dirs_exist_ok=True)
    settings = [["config", name, value] for name, value in GIT_SETTINGS.items()]
    for arguments in [["init", "--quiet"], *settings, ["add", "."], ["commit", "--quiet", "--message", "Split bills"]]:
        subprocess.run(["git", *arguments], cwd=folder, check=True)
    return folder


def show_what_next(folder: Path) -> None:
    console.print("\nRead the conversations, or run it again:", style="bold")
    console.print(f"  source {shlex.quote(str(PROGRAMS / 'activate'))} && cd {shlex.quote(str(folder))}")
    console.print("  orxtra logs latest fix")
    console.print(f"  git branch -D {BRANCH} && orxtra run workflow.toml")
    console.print("\nThose replies were scripted. For a real model, change this in categories.toml:", style="bold")
    console.print('  default = "anthropic/claude-sonnet-5-5"   # with ANTHROPIC_API_KEY set')
    console.print('  default = "openai/local"                  # a local server, on port 8080')


if __name__ == "__main__":
    main()
