"""What a call costs, by the settings' prices or the list that genai-prices ships, and who pays."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import cache, lru_cache, partial
from urllib.parse import urlsplit

from msgspec import Struct, structs

from liftcheck.model.agent import AgentSpec, Price
from liftcheck.model.transcript import Outcome, Transcript, Usage

# An open model's name says nothing of who hosts it, or whether it costs anything at all.
_VENDORS = {"anthropic": "claude", "openai": "", "google": "gemini"}
_SNAPSHOT = re.compile(r"(-\d{8}|-\d{4}-\d\d-\d\d)?(\[\w+\])?$")

FROM_DOTENV = " (from .env)"


class PricedUsage(Struct, frozen=True):
    """The tokens and the cost of one request."""

    usage: Usage = Usage()
    # What the prompt cache saved. Writing to it costs more, which makes this negative.
    saved_usd: float = 0.0


class PriceList(Struct, frozen=True):
    given: Mapping[str, Price] = {}
    base_url: str | None = None

    def knows(self, model: str | None) -> bool:
        return bool(self.given_for(model) or _listing(model, self.base_url))

    def given_for(self, model: str | None) -> Price | None:
        """Finds the user's price for a model. One for `acme-2` also serves `acme-2-20260101`."""
        return self.given.get(model or "") or self.given.get(_SNAPSHOT.sub("", model or ""))

    def bill(
        self,
        model: str | None,
        *,
        input_tokens: int | None,
        output_tokens: int | None,
        cached_tokens: int | None = None,
        written_tokens: int | None = None,
    ) -> PricedUsage:
        """Prices a request. `input_tokens` includes those read from or written to the cache."""
        usage = Usage(input_tokens, cached_tokens, output_tokens)
        if input_tokens is None or output_tokens is None:
            return PricedUsage(usage)
        cost_with = partial(self._cost, model, input_tokens, output_tokens)
        cost, uncached = cost_with(cached_tokens or 0, written_tokens or 0), cost_with(0, 0)
        saved = 0.0 if cost is None or uncached is None else uncached - cost
        return PricedUsage(structs.replace(usage, cost_usd=cost), saved)

    def _cost(
        self, model: str | None, input_tokens: int, output_tokens: int, cached: int, written: int
    ) -> float | None:
        if price := self.given_for(model):
            rates = ((cached, price.cache_read), (written, price.cache_write))
            cache_cost = sum(n * (price.input if rate is None else rate) for n, rate in rates)
            fresh = max(0, input_tokens - cached - written)
            return (fresh * price.input + cache_cost + output_tokens * price.output) / 1e6
        listing = _listing(model, self.base_url)
        return listing and _listed_cost(listing, input_tokens, output_tokens, cached, written)


def billed(outcome: Outcome, bills: Collection[PricedUsage]) -> Outcome:
    """Gives the outcome the usage of all of its requests. A sum with an unknown part is unknown."""
    columns = zip(*(structs.astuple(bill.usage) for bill in bills), strict=True)
    usage = Usage(*(None if None in column else sum(column) for column in columns))
    saved = sum(bill.saved_usd for bill in bills)
    if saved and usage.cost_usd is not None and isinstance(outcome, Transcript):
        return structs.replace(outcome, usage=usage, uncached_cost_usd=usage.cost_usd + saved)
    return structs.replace(outcome, usage=usage)


@cache
def _listing(model: str | None, base_url: str | None) -> tuple[str, str] | None:
    """Finds a model in genai-prices, and gives its provider and its name there."""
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
def _listed_cost(
    listing: tuple[str, str], input_tokens: int, output_tokens: int, cached: int, written: int
) -> float | None:
    import genai_prices

    provider, model = listing
    try:
        counts = genai_prices.Usage(
            input_tokens=input_tokens,
            output_tokens=output_tokens,
            cache_read_tokens=cached,
            cache_write_tokens=written,
        )
        return float(genai_prices.calc_price(counts, model, provider_id=provider).total_price)
    except ValueError:  # The server's counts contradict each other.
        return None


def key_payer(spec: AgentSpec, variables: Mapping[str, str], *names: str) -> str | None:
    """Names the first of these keys that is set, by its variable and never by its value."""
    name = next((name for name in names if variables.get(name)), None)
    if name is None:
        return None
    from_file = name in spec.from_dotenv and variables[name] == spec.env.get(name)
    return f"the key in {name}{FROM_DOTENV if from_file else ''}"


def through(payer: str | None, base_url: str | None) -> str | None:
    """Adds to the payer's name the host through which requests go, if one was chosen."""
    host = urlsplit(base_url or "").netloc.rpartition("@")[2]
    return f"{payer}, through {host}" if payer and host else payer
