"""Pipelines the logic that alkaid traced, and writes it as the Verilog module `peer`."""

from pathlib import Path
from tempfile import TemporaryDirectory

from alkaid.codegen import RTLModel

# alkaid's opcodes of the operations that need less than a pipeline stage.
_WIRING_OPCODES = (-1, 3, 5)  # input, truncation and constant
_GATE_OPCODES = (6, 9, 10)  # multiplexer, unary and binary bitwise operation
_GATES_PER_STAGE = 4  # in series, which take about two levels of LUTs


def assign_stages(logic, merges_gates):
    """Return `logic` with each operation's latency set to its pipeline stage.

    alkaid's delays are those of another FPGA, and leave up to three adders in a stage at any
    cutoff. Here every operation has its own stage, except that with `merges_gates` several gates
    share one, so that synthesis can pack them into LUTs.
    """
    operations, depths = [], []
    for operation in logic.ops:
        depth = max((depths[index] for index in operation.input_ids), default=None)
        if depth is None:
            depth = 0
        elif merges_gates and operation.opcode in _GATE_OPCODES:
            depth += 1
        elif not (merges_gates and operation.opcode in _WIRING_OPCODES):
            depth = (_get_stage(depth) + 1) * _GATES_PER_STAGE
        depths.append(depth)
        operations.append(operation._replace(latency=_get_stage(depth)))
    return logic._replace(ops=operations)


def _get_stage(depth):
    return -(-depth // _GATES_PER_STAGE)


def generate_verilog(logic):
    """Return the Verilog of `logic`, with registers between the stages of `assign_stages`."""
    with TemporaryDirectory() as directory:
        RTLModel(
            logic,
            directory,
            "peer",
            latency_cutoff=1,
            ternary_fuse=False,
            print_latency=False,
        ).write()
        sources = sorted(Path(directory, "src").rglob("*.v"))
        return "\n".join(path.read_text() for path in sources if "wrapper" not in path.name)
