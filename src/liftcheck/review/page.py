"""The page that a reviewer gets. It would be the same, byte for byte, with the arms swapped."""

from collections.abc import Sequence

import msgspec

from liftcheck import documents
from liftcheck.display import page, wording
from liftcheck.display.wording import visible
from liftcheck.documents import preview
from liftcheck.model.content import Json, digest
from liftcheck.model.review import ANSWERS_SCHEMA, NO_PREFERENCE
from liftcheck.review.excerpts import excerpt
from liftcheck.review.pairs import ArmOutput, Pair, Review


def render(run: str, reviews: Sequence[Review], *, served: bool) -> str:
    pairs = {pair.id: _pair(pair) for review in reviews for pair in review.pairs}
    content = {
        "schema": ANSWERS_SCHEMA,
        "run": run,
        "id": digest(sorted(pairs)),
        "served": served,
        "noPreference": NO_PREFERENCE,
        "pairs": [pairs[key] for key in sorted(pairs)],
    }
    return page.render(
        __package__,
        "review.html",
        connects=served,
        served=served,
        pairs=wording.count(len(pairs), "pair"),
        content=page.embedded_json(content),
    )


def _pair(pair: Pair) -> Json:
    has_turns = any(output.shown.earlier for output in pair.outputs.values())
    return {
        "id": pair.id,
        "channel": visible(pair.case.context or ""),
        "history": visible(wording.history(pair.case)),
        # Where the outputs are conversations, each shows these in their place.
        "follow-ups": "" if has_turns else visible("\n".join(pair.case.follow_ups)),
        "request": visible(wording.request(pair.case)),
        "original": visible(pair.case.input or ""),
        "originalFiles": [
            {"path": path, "text": excerpt(text, _versions(path, pair))}
            for path, text in pair.originals.items()
        ],
        "questions": pair.questions,
        "outputs": [_output(pair.outputs[key], pair) for key in sorted(pair.outputs)],
    }


def _output(output: ArmOutput, pair: Pair) -> Json:
    shown = output.shown
    files: dict[str, Json] = {path: {"state": "left as it was"} for path in pair.originals}
    files |= {documents.bulk_name(path) or path: {"state": "deleted"} for path in shown.deleted}
    files |= {path: {"state": "generated, not shown"} for path in shown.bulk}
    looks, paths = _looks(output, pair), output.shown_paths
    for own_path, path in paths.items():
        text = shown.files[path]
        others = [version for version in _versions(path, pair) if version != text]
        files[path] = {"text": excerpt(text, others or [pair.originals.get(path, "")])}
        if own_path in output.not_kept:
            files[path] = {"state": "too large to keep"}
        elif own_path in looks:
            files[path] |= msgspec.structs.asdict(looks[own_path])
    in_order = [{"path": path, **files[path]} for path in sorted(files)]
    return {"id": output.id, "earlier": shown.earlier, "text": shown.text, "files": in_order}


def _versions(path: str, pair: Pair) -> list[str]:
    """What each output that wrote this file made of it."""
    return [o.shown.files[path] for o in pair.outputs.values() if path in o.shown.files]


def _looks(output: ArmOutput, pair: Pair) -> dict[str, preview.Preview]:
    """By path, how the output's files look and are saved."""
    # A page or a saved file would show the name that its text hides.
    hides_words = any(
        list(side.shown.files.values()) != list(side.made.files.values())
        for side in pair.outputs.values()
    )
    drawn = (file for file in output.work if not (hides_words and documents.has_pages(file.path)))
    previews = preview.previews(drawn, output.present)
    looks = {}
    for file in output.work:
        look = previews.get(file.path, preview.Preview(note="Only its text is shown."))
        if file.is_binary and not (look.images or look.note or documents.is_document(file.path)):
            size = wording.count(len(file.content), "byte")
            look = msgspec.structs.replace(look, note=f"{size} that are not text.")
        looks[visible(file.path)] = msgspec.structs.replace(look, save="") if hides_words else look
    return looks
