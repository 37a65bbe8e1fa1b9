import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from innerworks.circuits.backends.native.rewiring import mixer


@given(
    st.integers(0, 12), st.integers(1, 20), st.sampled_from([0, 0.05, 0.3, 0.9, 0.97, 1]), st.integers(0, 99)
)
def test_each_destination_gets_the_sum_of_its_sources_however_dense_the_circuit(rows, sources, share, seed):
    rng = np.random.default_rng(seed)
    kept = rng.random((rows, sources)) < share
    changes = rng.normal(size=(sources + 2, 3, 8)).astype(np.float32)
    changes[sources:] = np.nan  # room for later sources, which must not be read
    mixed = mixer(kept, torch.device("cpu"), torch.float32)(torch.from_numpy(changes))
    np.testing.assert_allclose(mixed, np.einsum("ds,snw->dnw", kept, changes[:sources]), atol=1e-5)
