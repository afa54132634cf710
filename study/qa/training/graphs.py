"""CUDA graphs: a step's many small kernels are recorded once, and then launched as one."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from study.support.gc_pause import uncollected


def tensors_in(nested: Any) -> Iterator[Tensor]:
    if isinstance(nested, Tensor):
        yield nested
    elif nested is not None:
        for part in nested:
            yield from tensors_in(part)


class Graphs:
    """The recordings of one step, one for each shape of its arguments.

    The step takes tensors in nested tuples. It leaves its results in tensors that outlive it, and reads no value
    back to the host.
    """

    def __init__(self) -> None:
        self.stream, self.memory = torch.cuda.Stream(), torch.cuda.graph_pool_handle()
        self.recorded: dict[tuple[torch.Size, ...], tuple[torch.cuda.CUDAGraph, list[Tensor]]] = {}

    def run(self, step: Callable[..., None], *arguments: Any) -> None:
        tensors = list(tensors_in(arguments))
        shapes = tuple(tensor.shape for tensor in tensors)
        if shapes not in self.recorded:
            self.recorded[shapes] = self._run_and_record(step, arguments), tensors
            return
        graph, inputs = self.recorded[shapes]
        for held, tensor in zip(inputs, tensors, strict=True):
            if held is not tensor:
                held.copy_(tensor)
        graph.replay()

    def _run_and_record(self, step: Callable[..., None], arguments: tuple[Any, ...]) -> torch.cuda.CUDAGraph:
        """Recording computes nothing, and cannot set a library up. The real step before it does both."""
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):
            step(*arguments)
        graph = torch.cuda.CUDAGraph()
        # To collect an earlier graph meanwhile would spoil the recording.
        with uncollected(), torch.cuda.graph(graph, self.memory, self.stream):
            step(*arguments)
        torch.cuda.current_stream().wait_stream(self.stream)
        return graph
