import numpy as np
import pytest

from tastemaker.kernels import encoding
from tastemaker.kernels.encoding import Encoder, Values


def as_values(texts):
    return Values.of(np.cumsum([0, *map(len, texts)]), np.frombuffer(b"".join(texts), np.uint8))


@pytest.mark.parametrize("is_text", [False, True])
def test_codes_follow_first_appearance_as_the_table_grows(is_text):
    random = np.random.default_rng(0)
    if is_text:
        choices = [b"x" * size for size in range(40)] + [b"\0" * size for size in range(10)]
        choices += [bytes(random.choice([0, 97, 255], random.integers(30)).tolist()) for _ in range(5000)]
    else:
        choices = [0, -1, 2**63 - 1, -(2**63), *(number << 40 for number in range(5000))]
    encoder, expected = Encoder(is_text=is_text), {}
    for size in (0, 1, 10, 300, 5000, 0, 20_000):
        batch = [choices[at] for at in random.integers(len(choices), size=size)]
        rows = np.flatnonzero(random.random(size) < 0.9)
        codes = encoder.encode(as_values(batch) if is_text else Values.of(np.array(batch, np.int64)), rows)
        assert codes.tolist() == [expected.setdefault(batch[row], len(expected)) for row in rows]
    numbers, text = encoder.known
    known = [part.tobytes() for part in np.split(text, numbers)[1:-1]] if is_text else numbers.tolist()
    assert known == list(expected)


def test_strings_with_the_same_hash_stay_apart():
    def mixed(bits):
        bits = bits * encoding._MIXER % 2**64
        return bits ^ bits >> 32

    # The second word undoes the difference that the first one made.
    texts = [np.array([first, mixed(16 ^ first)], np.uint64).tobytes() for first in (1, 2, 1)]
    assert Encoder(is_text=True).encode(as_values(texts), np.arange(3)).tolist() == [0, 1, 0]
