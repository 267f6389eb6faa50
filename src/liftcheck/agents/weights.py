"""Finds the embedded model's files: in a folder, in the hub's cache, or by a download."""

import fnmatch
import io
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from liftcheck.diagnostics import UsageError

# Told the bytes that are done, and the bytes in all.
OnDownload = Callable[[int, int], None]

# Repositories also carry the same weights in other formats, which are several times the size.
_WANTED = (
    "config.json",
    "generation_config.json",
    "chat_template.*",
    "tokenizer.json",
    "tokenizer_config.json",
    "model*.safetensors",
    "model.safetensors.index.json",
)
_HINT = "--model takes a folder, or a hub model as OWNER/NAME, whose first use needs the network"


def fetch_weights(model: str, env: Mapping[str, str], progress: OnDownload | None) -> Path:
    folder = Path(model).expanduser()
    verb = "read" if folder.is_dir() else "download"
    try:
        if not folder.is_dir():
            folder = _cached(model, env) or _download(model, env, progress)
        missing = _missing_file(folder)
    except Exception as error:  # The hub's, its HTTP client's, or the disk's.
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise UsageError(f"cannot {verb} the model {model}: {cause}", _HINT) from None
    if missing:
        raise UsageError(f"the model {model} has no {missing}", _HINT)
    return folder


def _missing_file(folder: Path) -> str | None:
    names = ["config.json", "tokenizer.json", "tokenizer_config.json"]
    index = folder / "model.safetensors.index.json"
    if index.is_file():
        names += json.loads(index.read_bytes())["weight_map"].values()
    else:
        names.append("model.safetensors")
    return next((name for name in names if not (folder / name).is_file()), None)


def _cache_folder(env: Mapping[str, str]) -> Path | None:
    home = env.get("HF_HOME")
    folder = env.get("HF_HUB_CACHE") or (home and f"{home}/hub")
    return Path(folder).expanduser() if folder else None


def _cached(model: str, env: Mapping[str, str]) -> Path | None:
    """Finds the model in the hub's cache, unless its download was cut off."""
    from huggingface_hub import try_to_load_from_cache

    config = try_to_load_from_cache(model, "config.json", _cache_folder(env))
    if isinstance(config, str) and not _missing_file(Path(config).parent):
        return Path(config).parent
    return None


def _download(model: str, env: Mapping[str, str], progress: OnDownload | None) -> Path:
    from huggingface_hub import HfApi, hf_hub_url
    from tqdm import tqdm  # type: ignore[import-untyped]

    endpoint, token = env.get("HF_ENDPOINT"), env.get("HF_TOKEN")
    hub = HfApi(endpoint, token)
    listed = hub.model_info(model).siblings or []
    # A mirror may leave the sizes out of its listing.
    sizes = {
        file.rfilename: hub.get_hf_file_metadata(
            url=hf_hub_url(model, file.rfilename, endpoint=endpoint)
        ).size
        or 0
        for file in listed
        if any(fnmatch.fnmatch(file.rfilename, pattern) for pattern in _WANTED)
    }
    if not any(name.endswith(".safetensors") for name in sizes):
        raise LookupError("it has no safetensors weights")
    report = progress or (lambda done, total: None)
    done, total = 0, sum(sizes.values())

    class Relay(tqdm):  # type: ignore[misc]
        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **options | {"file": io.StringIO(), "disable": False})

        def display(self, *_: Any, **__: Any) -> None:
            report(min(total, done + int(self.n)), total)

    # config.json comes last, so that finding it means that the rest came too.
    for name in sorted(sizes, key="config.json".__eq__):
        path = hub.hf_hub_download(model, name, cache_dir=_cache_folder(env), tqdm_class=Relay)
        done += sizes[name]
        report(done, total)
    return Path(path).parent
