"""A stand-in for GitHub Enterprise on the loopback: one repository, with real git behind it.

Its methods without an underscore are what people do there. `tests/forges/gitea_server.py` has the same for Gitea.
"""

import base64
import itertools
import json
import os
import re
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

from tests.forges.openapi import pattern_of

REPOSITORY = "/repos/{owner}/{repo}"
PAGE = 3
PERMISSIONS = {"owner": "admin", "robot": "write", "visitor": "read"}
ROUTES = {}


def route(method, path):
    return lambda handler: ROUTES.setdefault((method, REPOSITORY + path), handler)


def serve(answer):
    """`answer(method, target, headers, content)` returns a status, headers and bytes. The status None hangs up."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, headers, content = answer(self.command, self.path, self.headers, content)
            if status:
                self.send_response(status)
                for name, value in {**headers, "Content-Length": len(content)}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(content)

        do_POST = do_GET

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    return server, f"http://127.0.0.1:{server.server_port}"


class GitHubSite:
    kind, token = "github", "token-of-the-robot"

    def __init__(self, folder, description=None):
        self._folder, self._description, self._ids = folder, description, itertools.count(100)
        self.git_url = str(folder / "acme/shop.git")  # for people
        subprocess.run(["git", "init", "--quiet", "--bare", "--initial-branch=main", self.git_url], check=True)
        self._issues, self._statuses, self._runs, self._logs = {}, {}, {}, {}
        self._servers = [serve(self._answer), serve(self._answer_from_storage)]
        (_, self.url), (_, self._storage) = self._servers
        self.origin = f"{self.url}/acme/shop.git"
        self.requests, self.faults, self.forbidden = [], [], set()
        self.interfere = lambda method, path, answer: answer()
        self.mergeable = None  # it has yet to find out
        self._clock = int(time.time())

    def close(self):
        for server, _ in self._servers:
            server.shutdown()
            server.server_close()
        assert not self.faults

    # What people do.

    def settle(self):
        pass

    def notice_conflict(self, number):
        """It goes on saying that it does not know, so orxtra has to ask git."""

    def let_time_pass(self):
        self._clock += 1

    def open_issue(self, title, body=None, *, by="owner"):
        number = len(self._issues) + 1
        lists = {name: [] for name in ("labels", "timeline", "edits", "comments", "reviews", "lines")}
        fields = {"number": number, "title": title, "body": body, "user": _user(by), "state": "open"}
        self._issues[number] = {**fields, "html_url": f"{self.url}/acme/shop/issues/{number}", **lists}
        return number

    def label(self, number, name="agent", *, by="owner"):
        self._issues[number]["labels"] = list({*self._issues[number]["labels"], name})
        self._happen(number, "labeled", by, label={"name": name, "color": "ededed"})

    def edit(self, number, *, by, title=None, body=None):
        issue = self._issues[number]
        if title:
            self._happen(number, "renamed", by, rename={"from": issue["title"], "to": title})
        if body:
            issue["edits"].insert(0, {"editedAt": self._now(), "editor": {"login": by}})
        issue.update(title=title or issue["title"], body=body or issue["body"])

    def comment(self, number, text, *, by="owner"):
        self._issues[number]["comments"].append(made := {"id": next(self._ids), "body": text, "user": _user(by)})
        self._happen(number, "commented", by, body=text)
        return made

    def review(self, number, text, *, by="owner", state="CHANGES_REQUESTED", on_line=None):
        review = {"id": next(self._ids), "user": _user(by), "body": text, "state": state}
        self._issues[number]["reviews"].append(review)
        if on_line:
            path, said = on_line
            line = {"id": next(self._ids), "path": path, "diff_hunk": "@@ -0,0 +1 @@\n+turn 1", "body": said}
            self._issues[number]["lines"].append({**line, "user": _user(by), "pull_request_review_id": review["id"]})

    def set_status(self, branch, name, state, description=None):
        status = {"context": name, "state": state, "description": description}
        self._statuses.setdefault(self.git("rev-parse", branch), {})[name] = status

    def fail_job(self, branch, name, log):
        run = {"id": next(self._ids), "name": name, "conclusion": "failure", "app": {"slug": "github-actions"}}
        self._runs.setdefault(self.git("rev-parse", branch), []).append(run)
        self._logs[f"/{run['id']}"] = log

    def merge(self, number):
        """Squashes, and leaves both the branch and the issue as they are."""
        pull = self._issues[number]
        tree = self.git("merge-tree", "--write-tree", pull["base"], pull["head"])
        self.git("update-ref", f"refs/heads/{pull['base']}", self.git("commit-tree", tree, "-p", pull["base"], "-mx"))
        pull["merged_at"] = self._now()
        self.close_pull(number)

    def close_pull(self, number):
        self._issues[number]["state"] = "closed"
        self.git("update-ref", f"refs/pull/{number}/head", self._issues[number]["head"])

    def delete_branch(self, name):
        self.git("branch", "-D", name)

    def pulls(self):
        """Oldest first."""
        keys = ("number", "title", "body", "head", "base", "labels", "draft")
        return [{key: each[key] for key in keys} for each in self._issues.values() if "head" in each]

    def comments(self, number):
        """The robot's."""
        return [each["body"] for each in self._issues[number]["comments"] if each["user"]["login"] == "robot"]

    def git(self, *args, check=True):
        argv = ["git", "-C", self.git_url, "-c", "user.name=owner", "-c", "user.email=owner@example.invalid", *args]
        return subprocess.run(argv, capture_output=True, text=True, check=check).stdout.strip()

    def _now(self):
        return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(self._clock))

    def _happen(self, number, event, by, **more):
        self._issues[number]["timeline"].append({"event": event, "actor": _user(by), "created_at": self._now(), **more})

    # HTTP.

    def _answer(self, method, target, headers, content):
        address = urlsplit(target)
        self.requests.append((method, address.path))
        answer = self._answer_api if address.path.startswith("/api/") else self._answer_git
        try:
            return self.interfere(method, address.path, lambda: answer(method, address, headers, content))
        except Exception as fault:
            self.faults.append((method, target, repr(fault)))
            return 400, {}, b"{}"

    def _answer_from_storage(self, method, target, headers, content):
        if "Authorization" in headers:
            self.faults.append("the token was sent to another host")
        return 200, {}, self._logs[target].encode()

    def _answer_git(self, method, address, headers, content):
        login = base64.b64decode(headers.get("Authorization", "").removeprefix("Basic ")).decode()
        if login.partition(":")[2] != self.token:
            return 401, {"WWW-Authenticate": 'Basic realm="GitHub"'}, b""
        if "push" in self.forbidden and "receive-pack" in address.geturl():
            return 403, {"Content-Type": "text/plain"}, b"Write access to repository not granted."
        variables = {"GIT_PROJECT_ROOT": str(self._folder), "GIT_HTTP_EXPORT_ALL": "1", "REMOTE_USER": "robot"}
        variables |= {"PATH_INFO": address.path, "QUERY_STRING": address.query, "REQUEST_METHOD": method}
        variables |= {f"HTTP_{name.upper().replace('-', '_')}": value for name, value in headers.items()}
        variables |= {"CONTENT_TYPE": headers.get("Content-Type", ""), "PATH": os.environ["PATH"]}
        printed = subprocess.run(["git", "http-backend"], input=content, env=variables, capture_output=True).stdout
        head, _, body = printed.partition(b"\r\n\r\n")
        fields = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return int(fields.pop("Status", "200")[:3]), fields, body

    def _answer_api(self, method, address, headers, content):
        if headers.get("Authorization") != f"Bearer {self.token}":
            return 401, {}, b'{"message": "Bad credentials"}'
        assert headers["Accept"] == "application/vnd.github+json" and headers["X-GitHub-Api-Version"]
        body, query = json.loads(content or "null"), dict(parse_qsl(address.query))
        if address.path == "/api/graphql":
            return 200, {}, json.dumps(self._answer_query(**body)).encode()
        [(template, handler, found)] = [
            (template, handler, found.groupdict())
            for (verb, template), handler in ROUTES.items()
            if verb == method and (found := re.fullmatch(f"/api/v3{pattern_of(template)}", address.path))
        ]
        assert (found.pop("owner"), found.pop("repo")) == ("acme", "shop")
        if self._description:
            self._description.check_request(method, template, query, body)
        status, reply = (
            (403, {"message": "Resource not accessible by personal access token"})
            if handler.__name__ in self.forbidden
            else handler(self, *(int(it) if it.isdecimal() else it for it in found.values()), **query, **body or {})
        )
        more, reply = ({"Location": reply}, {}) if status == 302 else ({}, reply)
        lists = [reply] if isinstance(reply, list) else [reply.get("statuses"), reply.get("check_runs")]
        for listed in filter(None, lists):
            page, size = int(query.get("page", 1)), min(int(query.get("per_page", 30)), PAGE)
            if listed[page * size :]:
                more["Link"] = f'<{self.url}{address.path}?{urlencode(query | {"page": page + 1})}>; rel="next"'
            listed[:] = listed[(page - 1) * size : page * size]
        if self._description:
            reply = self._description.completed_reply(method, template, status, reply)
        return status, {"Content-Type": "application/json", **more}, json.dumps(reply).encode()

    def _answer_query(self, query, variables):
        assert variables == {"owner": "acme", "name": "shop"}
        if found := re.search(r"issue\(number: (\d+)\)", query):
            fields = {"issue": {"userContentEdits": {"nodes": self._issues[int(found[1])]["edits"]}}}
        elif "_check_runs" in self.forbidden:
            return {"data": None, "errors": [{"type": "FORBIDDEN", "message": "Resource not accessible"}]}
        else:
            listed = self.git("for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", "refs/heads/")
            heads, asked = dict(map(str.split, listed.splitlines())), re.findall(r"(\w+): pullRequest\D+(\d+)", query)
            fields = {alias: self._as_node(self._issues[int(number)], heads) for alias, number in asked}
        return {"data": {"repository": fields}}

    def _as_node(self, pull, heads):
        """Its jobs are as if started by hand, which keeps them out of the roll-up."""

        def nodes(said):
            return {"nodes": [{"fullDatabaseId": str(it["id"]), "lastEditedAt": None} for it in said[-100:]]}

        head = heads.get(pull["head"], "0" * 40)
        states = [each["state"].upper() for each in self._statuses.get(head, {}).values()]
        counts = [{"state": each, "count": states.count(each)} for each in ("ERROR", "FAILURE", "PENDING", "SUCCESS")]
        rollup = {"contexts": {"checkRunCountsByState": [], "statusContextCountsByState": counts}}
        suites = [{"conclusion": each["conclusion"].upper()} for each in self._runs.get(head, ())]
        commit = {"oid": head, "checkSuites": {"nodes": suites}, "statusCheckRollup": rollup if states else None}
        return {
            "number": pull["number"],
            "url": pull["html_url"],
            "state": "MERGED" if pull["merged_at"] else pull["state"].upper(),
            "mergeable": {True: "MERGEABLE", False: "CONFLICTING", None: "UNKNOWN"}[self.mergeable],
            "baseRefName": pull["base"],
            "comment": nodes(pull["comments"]),
            "review": nodes([each for each in pull["reviews"] if each["state"] not in ("PENDING", "DISMISSED")]),
            "commits": {"nodes": [{"commit": commit}]},
        }

    def _as_issue(self, issue):
        shown = {key: issue[key] for key in ("number", "title", "body", "user", "state", "html_url")}
        shown |= {"labels": [{"name": name} for name in issue["labels"]], "repository_url": f"{self.url}/acme/shop"}
        return shown | ({"pull_request": {"merged_at": issue["merged_at"]}} if "head" in issue else {})

    def _as_pull(self, pull):
        shown = {key: pull[key] for key in ("number", "title", "body", "user", "state", "html_url", "merged_at")}
        return shown | {"base": {"ref": pull["base"]}}

    @route("GET", "")
    def _repository(self):
        return 200, {"full_name": "acme/shop", "owner": _user("acme"), "default_branch": "main"}

    @route("GET", "/collaborators/{username}/permission")
    def _permission(self, login):
        return (200, {"permission": PERMISSIONS[login]}) if login in PERMISSIONS else (404, {"message": "Not Found"})

    @route("GET", "/issues")
    def _list_issues(self, state, labels, **_):
        issues = [each for each in self._issues.values() if each["state"] == state and labels in each["labels"]]
        return 200, [self._as_issue(each) for each in reversed(issues)]

    @route("GET", "/issues/{issue_number}/timeline")
    def _timeline(self, number, **_):
        events = self._issues[number]["timeline"]
        return 200, [
            it | {"source": {"issue": self._as_issue(it["source"])}} if "source" in it else it for it in events
        ]

    @route("GET", "/issues/{issue_number}/comments")
    def _comments(self, number, **_):
        return 200, list(self._issues[number]["comments"])

    @route("POST", "/issues/{issue_number}/comments")
    def _add_comment(self, number, body):
        return (201, self.comment(number, body, by="robot")) if number in self._issues else (404, {"message": "No"})

    @route("POST", "/issues/{issue_number}/labels")
    def _add_labels(self, number, labels):
        for name in labels:
            self.label(number, name, by="robot")
        return 200, [{"name": name} for name in labels]

    @route("GET", "/pulls")
    def _list_pulls(self, state, head, **_):
        assert state == "all"
        return 200, [self._as_pull(it) for it in reversed(self._issues.values()) if f"acme:{it.get('head')}" == head]

    @route("POST", "/pulls")
    def _add_pull(self, head, base, title, body=None, draft=False):
        exists = any((each.get("head"), each["state"]) == (head, "open") for each in self._issues.values())
        if exists or not self.git("rev-list", f"{base}..{head}", check=False):
            return 422, {"message": "Validation Failed", "errors": [{"code": "custom", "message": "No commits"}]}
        pull = self._issues[self.open_issue(title, body, by="robot")]
        pull.update(
            head=head, base=base, draft=draft, merged_at=None, html_url=pull["html_url"].replace("issues", "pull")
        )
        for number in re.findall(r"#(\d+)", body):
            self._happen(int(number), "cross-referenced", "robot", source=pull)
        return 201, self._as_pull(pull)

    @route("GET", "/pulls/{pull_number}")
    def _pull(self, number):
        return 200, self._as_pull(self._issues[number]) | {"mergeable": self.mergeable}

    @route("GET", "/pulls/{pull_number}/reviews")
    def _reviews(self, number, **_):
        return 200, list(self._issues[number]["reviews"])

    @route("GET", "/pulls/{pull_number}/comments")
    def _line_comments(self, number, **_):
        return 200, list(self._issues[number]["lines"])

    @route("GET", "/commits/{ref}/status")
    def _status(self, commit, **_):
        return 200, {"statuses": list(self._statuses.get(commit, {}).values())}

    @route("GET", "/commits/{ref}/check-runs")
    def _check_runs(self, commit, **_):
        return 200, {"check_runs": [each | {"output": {"title": None}} for each in self._runs.get(commit, ())]}

    @route("GET", "/actions/jobs/{job_id}/logs")
    def _job_log(self, job):
        return 302, f"{self._storage}/{job}"


def _user(login):
    return login and {"login": login, "type": "Bot" if login.endswith("[bot]") else "User"}
