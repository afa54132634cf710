"""Print the JSON Schema of a spec, for editors. It is generated from the classes that check a spec."""

import argparse
import json
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pydantic import BaseModel

Schema = dict[str, Any]
TEXT = {"type": "string"}
INTRODUCTION = """\
# Settings

Every key of a [spec](specs.md). `study schema --markdown` generates this page. For completion and checks in an editor,
save `study schema > spec.schema.json` and start a spec with `# yaml-language-server: $schema=spec.schema.json`.

Beside the keys below, `extends` names specs to inherit from, `params` holds the settings of
[your own function](own-code.md), and `train.timeout` is the most seconds that any run may take. `transfer.data` and
`transfer.train` describe a first training stage, with the keys of `data` and `train`. The defaults under `model` and
`train` hold where the model's [preset](models.md) gives none.
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--markdown", action="store_true", help="print the reference page instead")


def main(args: argparse.Namespace) -> int:
    print(reference() if args.markdown else json.dumps(json_schema(), indent=1) + "\n", end="")
    return 0


def sections() -> dict[str, list[tuple[str, type[BaseModel]]]]:
    """Each section's classes, with what a class applies to."""
    from study.qa.data import DataSettings
    from study.qa.encoders.static import ENCODERS, Glove, SpacyPackage
    from study.qa.settings import TrainSettings, TransformerSettings
    from study.spec.schema import Metric, Paper, Resources, Search, Spec
    from study.zoo.registry import BY_TASK

    families: dict[type, str] = {Glove: "GloVe", SpacyPackage: "spaCy"}
    encoders = [(families.get(kind, name), kind.Settings) for name, kind in ENCODERS.items()]
    return {
        "": [("", Spec)],
        "metric": [("", Metric)],
        "search": [("", Search)],
        "resources": [("", Resources)],
        "paper": [("", Paper)],
        "data": [("", DataSettings)],
        "encoder": [*encoders, ("transformers", TransformerSettings)],
        "model": [
            (f"{name} on spans" if task == "span" else name, preset.settings)
            for task, zoo in BY_TASK.items()
            for name, preset in zoo.items()
        ],
        "train": [("", TrainSettings)],
    }


def json_schema() -> Schema:
    definitions: Schema = {}

    def mapping(properties: Schema, strict: bool = True) -> Schema:
        dotted = {"patternProperties": {r"\.": {}}, "additionalProperties": not strict}
        return {"type": "object", "properties": properties, **dotted}

    def properties(section: str) -> Schema:
        schemas = [kind.model_json_schema() for _, kind in reversed(sections()[section])]
        definitions.update(item for schema in schemas for item in schema.get("$defs", {}).items())
        return {name: field for schema in schemas for name, field in schema["properties"].items()}

    def named(section: str) -> Schema:
        # A user's own model takes any key.
        return {"anyOf": [TEXT, mapping({"name": TEXT, **properties(section)}, strict=section != "model")]}

    keys, train = properties(""), mapping({**properties("train"), "timeout": {"type": "number"}})
    count = {"type": "integer", "minimum": 1}
    seeds = {"anyOf": [count, mapping({"min": count, "max": count})]}
    shorthands = {"seeds": seeds, "metric": TEXT, "inputs": {"type": "array"}}
    keys |= {key: {"anyOf": [keys[key], short]} for key, short in shorthands.items()}
    keys |= {section: named(section) for section in ("data", "encoder", "model")}
    keys |= {"train": train, "transfer": mapping({"data": named("data"), "train": train})}
    keys |= {"params": {"type": "object"}, "extends": {"type": ["string", "array"]}}
    for definition in definitions.values():
        definition.pop("required", None)  # an extended file may hold them
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **mapping(keys), "$defs": definitions}


def reference() -> str:
    return "\n".join([INTRODUCTION, *(line for item in sections().items() for line in _table(*item))])


def _table(section: str, kinds: list[tuple[str, type[BaseModel]]]) -> Iterator[str]:
    users: dict[tuple[str, ...], dict[str, None]] = {}
    for user, kind in kinds:
        for name, field in kind.model_json_schema()["properties"].items():
            users.setdefault(_row(name, field), {})[user] = None
    everyone = len(dict(kinds))
    yield f"## {section or 'The spec'}\n"
    titles = ["Key", "Default", "Meaning", "For"] if everyone > 1 else ["Key", "Default", "Meaning"]
    yield f"| {' | '.join(titles)} |"
    yield "|" + "---|" * len(titles)
    for row, names in users.items():
        cells = [*row, "all" if len(names) == everyone else ", ".join(names)][: len(titles)]
        yield f"| {' | '.join(cells)} |"
    yield ""


def _row(name: str, field: Mapping[str, Any]) -> tuple[str, ...]:
    default = field.get("default")
    shown = (
        ""
        if default in (None, "") or isinstance(default, dict)
        else f"`{json.dumps(default).strip(chr(34))}`"
    )
    choices = [choice for option in field.get("anyOf", [field]) for choice in option.get("enum", [])]
    listed = f" One of {', '.join(f'`{choice}`' for choice in choices)}." if choices else ""
    return f"`{name}`", shown, field.get("description", "") + listed
