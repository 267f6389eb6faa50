"""Downloads the embedded model before the tests, which have no network."""

import os

from liftcheck.agents.local import DEFAULT_MODEL
from liftcheck.agents.weights import fetch_weights

if __name__ == "__main__":
    fetch_weights(DEFAULT_MODEL, os.environ, None)
