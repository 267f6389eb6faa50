"""How the CPU time of the `literals` check grows on text that is made to be slow."""

import sys
import time
from pathlib import Path

from liftcheck.checks import literals
from liftcheck.checks.text import normal

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.literal_examples import SLOW_PIECES, repeating

FEW, MANY = 2_000, 20_000


def seconds(piece, times):
    began = time.process_time()
    original, reply = map(normal, repeating(piece, times))
    literals.check(original, reply, told=original, translated=False)
    return time.process_time() - began


if __name__ == "__main__":
    for piece in SLOW_PIECES:
        seconds(piece, 1)  # This compiles the patterns.
    ratio, piece = max((seconds(p, MANY) / seconds(p, FEW), p) for p in SLOW_PIECES)
    print(f"{MANY:,} repeats ÷ {FEW:,}, at worst: {ratio:.1f}, for {piece!a}")
    print(f"Linear time gives {MANY // FEW}, and quadratic time {(MANY // FEW) ** 2}.")
