"""Stores in a fitted network what only its table knows: units, and fills for missing inputs."""

from dataclasses import replace

import numpy as np

from ..model.history import parse_lagged_name
from ..model.missing import list_measured_columns
from ..model.parameters import Column
from ..model.table import Table
from ..model.validation import encode_categories
from .models import Network


def annotate_network(network: Network, table: Table) -> None:
    """Add `table.units` and `table.fills` to `network`, which was fitted to `table`."""

    def attach_fill(column: Column) -> Column:
        if column.name not in table.fills:
            return column
        fill = table.fills[column.name]
        value = encode_categories([fill], column)[0] if column.categories else fill
        return replace(column, fill=float(value))

    parameters = network.parameters_
    columns = tuple(map(attach_fill, parameters.gate.columns))
    names = [*(column.name for column in columns), table.target]
    series_names = {
        name: name if name in table.units else parse_lagged_name(name)[0] for name in names
    }
    units = [
        (name, table.units[series])
        for name, series in series_names.items()
        if series in table.units
    ]
    gate = replace(parameters.gate, columns=columns)
    network.parameters_ = replace(parameters, gate=gate, units=tuple(units) or None)
    if table.fills:  # callers pass NaN, and no valid bits
        measured_names = [column.name for column in list_measured_columns(columns)]
        network.n_features_in_ = len(measured_names)
        network.feature_names_in_ = np.array(measured_names, dtype=object)
