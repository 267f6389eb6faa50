"""Writes result.schema.json from the model. Run it after adding a field to a result."""

import json
from pathlib import Path

import msgspec

from liftcheck.model.result import SCHEMA, Comparison

RATES = {"pass_rate", "score", "held_out_pass_rate", "precision", "recall"}


class Results(msgspec.Struct):
    """Several suites or models."""

    schema: int
    results: list[Comparison]


def schema():
    shapes, definitions = msgspec.json.schema_components([Comparison, Results])
    for definition in definitions.values():
        fields = definition["properties"]
        # A default is for reading old stores. The output always holds every field.
        definition["required"] = list(fields)
        for name, field in fields.items():
            field.pop("default", None)
            if name in RATES:
                field |= {"minimum": 0, "maximum": 1}
        if "schema" in fields:
            fields["schema"] = {"const": SCHEMA}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "liftcheck result",
        "description": "What `--json` and result.json hold. Later versions may add fields.",
        "oneOf": list(shapes),
        "$defs": definitions,
    }


if __name__ == "__main__":
    text = json.dumps(schema(), indent=2) + "\n"
    Path(__file__).with_name("result.schema.json").write_text(text, encoding="utf-8")
