"""Seeded JSON of every shape, for tests that a reader either takes it or refuses it."""

import random


class OddData:
    """Nests `scalars` in lists, and in mappings under `keys`."""

    def __init__(self, scalars, keys):
        self.chance = random.Random(0)
        self._scalars = [*scalars, None, True, False]
        self._keys = keys.split()

    def value(self, depth=3):
        shape = self.chance.choice(["scalar", "scalar", "list", "mapping"]) if depth else "scalar"
        if shape == "scalar":
            return self.chance.choice(self._scalars)
        inner = [self.value(depth - 1) for _ in range(self.chance.randrange(4))]
        return inner if shape == "list" else {self.chance.choice(self._keys): v for v in inner}

    def mapping(self, keys, most=3):
        """Gives values to a few of the keys."""
        chosen = self.chance.choices(keys.split(), k=self.chance.randint(0, most))
        return {key: self.value() for key in chosen}
