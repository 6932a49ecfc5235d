"""The byte layout of records."""

from fractile.hw.records import Record
from fractile.model.formats import Field


def test_fields_are_aligned_and_padded_to_a_power_of_two():
    record = Record([Field("a", 3), Field("b", 17, True), Field("c", 9, True), Field("d", 8)])
    data = bytes.fromhex("05000000 feffffff fdff c8 00 00000000")
    assert record.unpack(data).tolist() == [[5, -2, -3, 200]]
    assert record.pack(record.unpack(data)) == data
