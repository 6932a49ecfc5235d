"""Port formats and the packing of their codes."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fractile.model.formats import Field, pack_fields, unpack_fields


@given(st.lists(st.tuples(st.integers(1, 32), st.booleans()), min_size=1, max_size=6), st.data())
def test_unpack_inverts_pack(shapes, data):
    fields = [Field("f", *shape) for shape in shapes]
    codes = np.array([[data.draw(st.integers(field.low, field.high)) for field in fields]])
    (word,) = pack_fields(fields, codes)
    assert word % (1 << fields[0].bits) == codes[0, 0] % (1 << fields[0].bits)
    assert (unpack_fields(fields, [word]) == codes).all()
