import copy
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from parbo.usercode import arrays
from parbo.usercode.digest import digest

SCALARS = st.none() | st.booleans() | st.integers(0, 2) | st.sampled_from([1.0, "1", "a", ""])
TREES = st.recursive(
    SCALARS, lambda inner: st.lists(inner) | st.dictionaries(st.text("ab ", max_size=2), inner)
)


@pytest.mark.slow
@settings(max_examples=40)
@given(st.lists(TREES, max_size=6))
def test_values_have_one_digest_exactly_when_they_read_the_same(trees):
    trees += [[tree] * 9 for tree in trees]  # long lists take another way
    texts = [json.dumps(tree, sort_keys=True) for tree in trees]
    assert [digest(json.loads(text)) for text in texts] == list(map(digest, trees))
    assert len(set(map(digest, trees))) == len(set(texts))


@pytest.mark.parametrize("dtype", ["f4", "c16", "?", "U2", "M8[s]", "O", "i1,f8"])
def test_an_array_counts_by_each_item_and_not_by_its_layout(dtype, monkeypatch):
    monkeypatch.setattr(arrays, "_CHUNK_BYTES", 16)
    monkeypatch.setattr(arrays, "_BLOCK_BYTES", 50)
    array = np.zeros((5, 4), int).astype(dtype)
    changed = [array.copy() for _ in range(array.size)]
    for index, other in enumerate(changed):
        other.flat[index] = np.ones((), int).astype(dtype)[()]
        assert (
            digest(other) == digest(np.asfortranarray(other)) == digest(other.repeat(2, 1)[:, ::2])
        )
    assert len(set(map(digest, [array, *changed]))) == array.size + 1


def test_a_generators_state_counts_only_in_an_exact_digest():
    first, second = np.random.default_rng(0), np.random.default_rng(1)
    assert digest(first) == digest(second)
    assert digest(first, is_exact=True) != digest(second, is_exact=True)
    assert digest(first, is_exact=True) == digest(copy.deepcopy(first), is_exact=True)


def test_an_object_that_never_ends_has_a_digest(monkeypatch):
    class Endless:
        def __reduce__(self):
            return Endless, (), {"next": Endless()}

    monkeypatch.setattr("parbo.usercode.digest._DEEPEST", 2000)
    assert digest(Endless()) == digest(Endless())
