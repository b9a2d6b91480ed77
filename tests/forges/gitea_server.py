"""A real Gitea on the loopback, with three accounts. Each test gets a repository of its own in it."""

import base64
import getpass
import itertools
import json
import os
import re
import socket
import subprocess
import time
import urllib.error
import urllib.request
from contextlib import suppress

from tests.support.project import eventually

PROGRAM = os.environ.get("GITEA", "gitea")
ACCOUNTS = ("owner", "robot", "visitor")


def _send(method, url, body, headers):
    request = urllib.request.Request(url, None if body is None else json.dumps(body).encode(), headers, method=method)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        return json.loads(response.read() or "null")


class GiteaServer:
    def __init__(self, folder):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        self.url, self.folder, self._numbers = f"http://127.0.0.1:{port}", folder, itertools.count(1)
        sections = {
            "server": {"HTTP_ADDR": "127.0.0.1", "HTTP_PORT": port, "ROOT_URL": self.url, "DISABLE_SSH": "true"}
            | {"OFFLINE_MODE": "true", "LFS_START_SERVER": "true"},
            "database": {"DB_TYPE": "sqlite3", "SQLITE_JOURNAL_MODE": "WAL"},
            "security": {"INSTALL_LOCK": "true"},
            "api": {"MAX_RESPONSE_ITEMS": 3},  # so that short lists have several pages
            "cron.update_checker": {"ENABLED": "false"},
        }
        lines = [f"RUN_USER = {getpass.getuser()}", "I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true"]
        for section, keys in sections.items():
            lines += [f"[{section}]", *(f"{key} = {value}" for key, value in keys.items())]
        (folder / "app.ini").write_text("\n".join(lines))
        self._gitea("migrate")
        self.tokens = {}
        for name in ACCOUNTS:
            flags = f"--username {name} --email {name}@example.invalid --random-password --must-change-password=false"
            self._gitea("admin", "user", "create", *flags.split())
            self.tokens[name] = self.new_token(name, "write:repository,write:issue" if name == "robot" else "all")
        self._process = self._gitea("web", run=subprocess.Popen, stdout=subprocess.DEVNULL)
        eventually(self._answers)

    def new_token(self, account, scopes):
        flags = f"--username {account} --token-name t{next(self._numbers)} --scopes {scopes} --raw"
        printed = self._gitea("admin", "user", "generate-access-token", *flags.split(), text=True)
        return re.search("^[0-9a-f]{40}$", printed, re.MULTILINE)[0]  # its log goes there too

    def call(self, method, path, body=None, by="owner"):
        headers = {"Authorization": f"token {self.tokens[by]}", "Content-Type": "application/json"}
        return _send(method, f"{self.url}/api/v1{path}", body, headers)

    def new_name(self):
        return f"n{next(self._numbers)}"

    def close(self):
        self._process.kill()
        self._process.wait()

    def _gitea(self, *args, run=subprocess.check_output, **options):
        environment = {"PATH": os.environ["PATH"], "HOME": str(self.folder), "USER": getpass.getuser()}
        argv = [PROGRAM, "--work-path", self.folder, "--config", self.folder / "app.ini", *args]
        return run(argv, env=environment, **options)

    def _answers(self):
        try:
            return self.call("GET", "/version")
        except urllib.error.URLError:
            return None


class GiteaSite:
    """One repository, and what people do there. `tests/forges/github_server.py` has the same for GitHub."""

    kind = "gitea"

    def __init__(self, server, *, private=False, organization=None):
        self.server, self.url, self.token, name = server, server.url, server.tokens["robot"], server.new_name()
        made = {"name": name, "default_branch": "main", "private": private}
        self.name = server.call("POST", f"/orgs/{organization}/repos" if organization else "/user/repos", made)[
            "full_name"
        ]
        self.origin = f"{self.url}/{self.name}.git"
        self.git_url = self.origin.replace("//", f"//owner:{server.tokens['owner']}@")  # for people
        for account, permission in () if organization else (("robot", "write"), ("visitor", "read")):
            self.call("PUT", f"/collaborators/{account}", {"permission": permission})
        self._labels = {
            it: self.call("POST", "/labels", {"name": it, "color": "#ededed"})["id"] for it in ("agent", "bot")
        }

    def call(self, method, path, body=None, by="owner"):
        return self.server.call(method, f"/repos/{self.name}{path}", body, by)

    def close(self):
        pass

    def settle(self):
        """It takes note of a push in the background."""
        eventually(lambda: not self.call("GET", "")["empty"])

    def notice_conflict(self, number):
        """It looks for them in the background, and until then calls the pull request mergeable."""
        eventually(lambda: not self.call("GET", f"/pulls/{number}")["mergeable"])

    def let_time_pass(self):
        time.sleep(1.1)  # its times are in whole seconds

    def open_issue(self, title, body=None, *, by="owner"):
        return self.call("POST", "/issues", {"title": title, "body": body}, by)["number"]

    def label(self, number, name="agent", *, by="owner"):
        self.call("DELETE", f"/issues/{number}/labels/{self._labels[name]}", by=by)
        self.call("POST", f"/issues/{number}/labels", {"labels": [name]}, by)

    def edit(self, number, *, by, **texts):
        self.call("PATCH", f"/issues/{number}", texts, by)

    def comment(self, number, text, *, by="owner"):
        self.call("POST", f"/issues/{number}/comments", {"body": text}, by)

    def review(self, number, text, *, by="owner", state="CHANGES_REQUESTED", on_line=None):
        lines = [{"path": on_line[0], "new_position": 1, "body": on_line[1]}] if on_line else []
        event = {"CHANGES_REQUESTED": "REQUEST_CHANGES", "COMMENTED": "COMMENT"}.get(state, state)
        self.call("POST", f"/pulls/{number}/reviews", {"event": event, "body": text, "comments": lines}, by)

    def set_status(self, branch, name, state, description=None):
        status = {"context": name, "state": state, "description": description}
        self.call("POST", f"/statuses/{self.git('rev-parse', branch)}", status)

    def fail_job(self, branch, name, log):
        """Start a job of Gitea Actions on the branch, and play the runner that it fails on."""
        steps = {"on": {"push": {"branches": [branch]}}, "jobs": {name: {"runs-on": "any", "steps": [{"run": "x"}]}}}
        content = base64.b64encode(json.dumps(steps).encode()).decode()
        self.call("POST", "/contents/.gitea/workflows/ci.yaml", {"branch": branch, "content": content})
        headers = {"Content-Type": "application/json"}

        def runner(method, **body):
            return _send("POST", f"{self.url}/api/actions/runner.v1.RunnerService/{method}", body, headers)

        token = self.call("POST", "/actions/runners/registration-token")["token"]
        registered = runner("Register", name="stand-in", token=token, labels=["any"])["runner"]
        headers |= {"x-runner-uuid": registered["uuid"], "x-runner-token": registered["token"]}
        task = eventually(lambda: runner("FetchTask").get("task"))["id"]
        runner("UpdateLog", taskId=task, rows=[{"content": line} for line in log.splitlines()], noMore=True)
        runner("UpdateTask", state={"id": task, "result": "RESULT_FAILURE"})

    def merge(self, number):
        """Squashes, and leaves both the branch and the issues as they are."""
        still_open = self.call("GET", "/issues?type=issues")

        def merged():
            with suppress(urllib.error.HTTPError):  # it is still looking for conflicts
                return self.call("POST", f"/pulls/{number}/merge", {"Do": "squash"}) is None

        self.call(
            "PATCH", f"/pulls/{number}", {"body": self.call("GET", f"/pulls/{number}")["body"].replace("Closes", "For")}
        )
        eventually(merged)
        assert len(self.call("GET", "/issues?type=issues")) == len(still_open)

    def close_pull(self, number):
        self.call("PATCH", f"/pulls/{number}", {"state": "closed"})

    def delete_branch(self, name):
        self.call("DELETE", f"/branches/{name}")

    def pulls(self):
        """Oldest first."""
        found = [each for page in (1, 2, 3) for each in self.call("GET", f"/pulls?state=all&sort=oldest&page={page}")]
        return [
            {key: each[key] for key in ("number", "body", "draft")}
            | {"title": each["title"].removeprefix("WIP: "), "labels": [label["name"] for label in each["labels"]]}
            | {"head": each["head"]["label"], "base": each["base"]["label"]}
            for each in found
        ]

    def comments(self, number):
        """The robot's."""
        return [it["body"] for it in self.call("GET", f"/issues/{number}/comments") if it["user"]["login"] == "robot"]

    def git(self, *args):
        folder = self.server.folder / f"data/gitea-repositories/{self.name}.git"
        return subprocess.check_output(["git", "-C", folder, *args], text=True).strip()
