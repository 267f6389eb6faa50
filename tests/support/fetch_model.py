"""Downloads the embedded model before the tests, which have no network."""

from liftcheck.agents.local import DEFAULT_MODEL, weights

if __name__ == "__main__":
    weights.fetch(DEFAULT_MODEL, None)
