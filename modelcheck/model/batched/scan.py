"""Batched loops: each step of a Scan runs once, for all rows."""

from typing import Any

import numpy as np
from pytensor.graph import Apply
from pytensor.scan.op import Scan
from pytensor.tensor.random.type import RandomType

from modelcheck.model.batched.program import Batch, Program, Step, rule, shared
from modelcheck.model.batched.shapes import with_rows


@rule.register
def _scan(op: Scan, node: Apply) -> Step:
    body, info = Program(op.inner_inputs, op.inner_outputs), op.info
    reads = info.tap_array
    writes = (*info.mit_mot_out_slices, *[(0,)] * (info.n_mit_sot + info.n_sit_sot))
    random = any(isinstance(variable.type, RandomType) for variable in node.inputs)
    starts = [-min(0, *taps) for taps in reads]

    def step(batch: Batch, n_steps: Any, *inputs: Any) -> list[Any]:
        rest = iter(inputs)
        sequences, initial, carried, _lengths = (
            [next(rest) for _ in range(count)]
            for count in (info.n_seqs, len(reads), info.n_untraced_sit_sot, info.n_nit_sot)
        )
        constants = list(rest)
        size = batch.size if random else max(map(len, inputs))
        traces = [np.array(with_rows(x, size)) for x in initial]
        emitted: list[list[Any]] = [[] for _ in range(info.n_nit_sot)]
        for t in range(shared(n_steps)):
            past = [
                trace[:, start + t + tap].copy()
                for trace, start, taps in zip(traces, starts, reads, strict=True)
                for tap in taps
            ]
            now = iter(body.run(batch, *(x[:, t] for x in sequences), *past, *carried, *constants))
            for trace, start, taps in zip(traces, starts, writes, strict=True):
                for tap in taps:
                    trace[:, start + t + tap] = next(now)
            for values in emitted:
                values.append(with_rows(next(now), size))
            carried = [next(now) for _ in carried]
            if info.as_while and shared(next(now)):
                traces = [x[:, : start + t + 1] for x, start in zip(traces, starts, strict=True)]
                break
        stacked = [
            np.stack(values, axis=1) if values else np.empty((1, *[0] * output.ndim), output.dtype)
            for values, output in zip(emitted, node.outputs[len(traces) :], strict=False)
        ]
        return [*traces, *stacked, *carried]

    return step
