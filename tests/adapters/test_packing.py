import jax
import numpy as np

from jaxswarm.adapters import packing


def test_records_are_read_from_an_array_in_any_order_of_axes():
    tree = {"a": np.arange(12.0).reshape(4, 3), "b": {"c": np.arange(4)}}
    packed = np.asfortranarray(jax.vmap(packing.pack)(tree))
    records = packing.unpack(packed, packing.layout(jax.tree.map(lambda x: x[0], tree)))
    assert (records["a"] == tree["a"]).all()
    assert (records["b"]["c"] == tree["b"]["c"]).all()
