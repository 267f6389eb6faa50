"""Turns token counts into a Usage with its cost, from the price list that genai-prices ships."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cache, lru_cache

from liftcheck.model.transcript import Usage

# An open model's name says nothing of who hosts it, or whether it costs anything at all.
_VENDORS = {"anthropic": "claude", "openai": "", "google": "gemini"}


def known(model: str | None, base_url: str | None = None) -> bool:
    return _listing(model, base_url) is not None


def usage(
    model: str | None,
    *,
    input_tokens: int | None,
    output_tokens: int | None,
    cached_tokens: int | None = None,
    written_tokens: int | None = None,
    base_url: str | None = None,
) -> Usage:
    """`input_tokens` includes those read from the cache and those written to it."""
    cost = None
    if input_tokens is not None and output_tokens is not None:
        listing = _listing(model, base_url)
        counts = (input_tokens, output_tokens, cached_tokens or 0, written_tokens or 0)
        cost = _cost(listing, *counts) if listing else None
    return Usage(input_tokens, cached_tokens, output_tokens, cost)


def total(usages: Iterable[Usage]) -> Usage:
    """A sum with an unknown part is unknown."""
    parts = list(usages)
    if len(parts) <= 1:
        return parts[0] if parts else Usage()
    sums = {}
    for field in Usage.__struct_fields__:
        values = [getattr(part, field) for part in parts]
        if None not in values:
            sums[field] = sum(values)
    return Usage(**sums)


@cache
def _listing(model: str | None, base_url: str | None) -> tuple[str, str] | None:
    if not model:
        return None
    from genai_prices.data_snapshot import get_snapshot

    name = model.rpartition("/")[2]
    places = [(model, None, base_url)] if base_url else []
    vendors = [(name, id, None) for id, start in _VENDORS.items() if name.startswith(start)]
    for named, vendor, url in (*places, *(() if "gpt-oss" in name else vendors)):
        with suppress(LookupError):
            provider, _ = get_snapshot().find_provider_model(named, None, vendor, url)
            return provider.id, named
    return None


@lru_cache(maxsize=4096)
def _cost(
    listing: tuple[str, str], read: int, made: int, cached: int, written: int
) -> float | None:
    import genai_prices

    provider, model = listing
    try:
        counts = genai_prices.Usage(
            input_tokens=read,
            output_tokens=made,
            cache_read_tokens=cached,
            cache_write_tokens=written,
        )
        return float(genai_prices.calc_price(counts, model, provider_id=provider).total_price)
    except ValueError:  # The server's counts contradict each other.
        return None
