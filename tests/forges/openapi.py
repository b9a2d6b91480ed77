"""Holds the stand-in for GitHub to GitHub's own description of its API, which `make test-forges` installs."""

import gc
import json
import re
from functools import cache

import jsonschema

from tests.support.project import ROOT

PACKAGES = ROOT / "build/forges/node_modules/@octokit"
EMPTY = {"string": "", "integer": 1, "number": 1, "boolean": False, "array": []}


class Description:
    def __init__(self, name):
        self._whole = json.loads((PACKAGES / f"openapi/generated/{name}.json").read_text())
        gc.freeze()  # or every full collection would go through it

    def check_request(self, method, template, query, body):
        operation = self._whole["paths"][template][method.lower()]
        parameters = {each["name"]: each for each in map(self._resolved, operation["parameters"])}
        for name, value in query.items():
            assert parameters[name]["in"] == "query"
            schema = parameters[name]["schema"]
            self._check(int(value) if schema["type"] == "integer" else value, schema)
        if body is not None:
            self._check(body, operation["requestBody"]["content"]["application/json"]["schema"])

    def completed_reply(self, method, template, status, body):
        """The stand-in gives only the fields that matter. The required ones that it leaves out are added here."""
        response = self._resolved(self._whole["paths"][template][method.lower()]["responses"][str(status)])
        return self._check(body, response["content"]["application/json"]["schema"], fill=True) if body else body

    def _check(self, value, schema, *, fill=False):
        """Unlike JSON Schema, it refuses a field that is not described."""
        schema = self._resolved(schema)
        if value is None:
            assert schema.get("nullable"), f"{schema.get('title')} cannot be null"
            return None
        if options := schema.get("anyOf") or schema.get("oneOf"):
            faults = []
            for option in options:
                try:
                    return self._check(value, option, fill=fill)
                except (AssertionError, jsonschema.ValidationError) as fault:
                    faults.append(str(fault))
            raise AssertionError(f"{value} fits none of its options: {faults}")
        simple = {key: schema[key] for key in ("type", "enum", "minItems") if key in schema}
        jsonschema.Draft4Validator(simple).validate(value)  # `jsonschema.validate` would check the schema each time
        if isinstance(value, list):
            return [self._check(each, schema["items"], fill=fill) for each in value]
        if not isinstance(value, dict):
            return value
        known, missing = schema.get("properties", {}), set(schema.get("required", ())) - value.keys()
        assert value.keys() <= known.keys(), f"{schema.get('title')} has no {value.keys() - known.keys()}"
        assert fill or not missing, f"{missing} is missing"
        checked = {key: self._check(each, known[key], fill=fill) for key, each in value.items()}
        return checked | {key: self._least(known[key]) for key in missing}

    def _least(self, schema):
        schema = self._resolved(schema)
        if schema.get("nullable"):
            return None
        if options := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
            return self._least(options[0])
        if schema.get("type", "object") == "object":
            return {key: self._least(schema["properties"][key]) for key in schema.get("required", ())}
        return schema["enum"][0] if "enum" in schema else EMPTY[schema["type"]]

    def _resolved(self, node):
        if "$ref" not in node:
            return node
        _, _, section, name = node["$ref"].split("/")
        return self._whole["components"][section][name]


@cache
def description(name):
    return Description(name)


def pattern_of(template):
    return re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", template)
