"""Writes the result's and the forecast's schemas from the model. Run it after adding a field."""

import json
from pathlib import Path

import msgspec

from liftcheck.model.result import SCHEMA, Comparison, Forecast, Rank
from liftcheck.model.totals import Foretold, Spent

RATES = {"pass_rate", "score", "held_out_pass_rate", "precision", "recall"}
# By struct: the fields that the output leaves out where they have nothing to say.
OPTIONAL = {
    "CallCounts": {"user"},
    "PlannedCalls": {"user", "editor"},
    "Interval": {"risk"},
    "Results": {"ranking"},
}


class Results(Spent, frozen=True):
    """Several suites, models or candidates."""

    schema: int
    results: list[Comparison]
    ranking: list[Rank]


class Forecasts(Foretold, frozen=True):
    """A dry run of several suites or models."""

    schema: int
    results: list[Forecast]


# By the file's name: what it describes, and the shapes that this can take.
SCHEMAS = {
    "result": ("What `--json` and result.json hold.", [Comparison, Results]),
    "forecast": ("What `--dry-run --json` prints.", [Forecast, Forecasts]),
}


def schema(name="result"):
    about, structs = SCHEMAS[name]
    shapes, definitions = msgspec.json.schema_components(structs)
    for struct, definition in definitions.items():
        fields = definition["properties"]
        # A default is for reading old stores. The output always holds nearly every field.
        definition["required"] = [key for key in fields if key not in OPTIONAL.get(struct, ())]
        for key, field in fields.items():
            field.pop("default", None)
            if key in RATES:
                field |= {"minimum": 0, "maximum": 1}
        if "schema" in fields:
            fields["schema"] = {"const": SCHEMA}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"liftcheck {name}",
        "description": f"{about} Later versions may add fields.",
        "oneOf": list(shapes),
        "$defs": definitions,
    }


if __name__ == "__main__":
    for name in SCHEMAS:
        text = json.dumps(schema(name), indent=2) + "\n"
        Path(__file__).with_name(f"{name}.schema.json").write_text(text, encoding="utf-8")
