"""What the forward pass, attribution and patching ask of a sublayer. `attention` and `mlp` answer.

A node's output is kept in its own space, [nodes, N, size], which for a head is far smaller than the residual
stream. It is expanded to the stream's width only where single edges are needed.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from innerworks.circuits.backends.base import Model
from innerworks.circuits.backends.native.rules import Rules
from innerworks.circuits.backends.native.segment import Segment
from innerworks.circuits.graph import Place


@dataclass(frozen=True)
class Activations:
    """What a sublayer did in one run. All float32."""

    residual: Tensor
    """What it read, [N, d]."""
    taps: tuple[Tensor, ...]
    """One for each kind of input: the tensor whose gradient gives the gradients at those destinations."""
    output: Tensor
    """[nodes, N, size]"""


@dataclass(frozen=True)
class Rerun:
    """The nodes of a sublayer that run again, and which of their inputs differ from the base run's."""

    nodes: Tensor
    changed: tuple[Tensor, ...]
    """For each kind of input: places in `nodes`."""


class GradientSum(ABC):
    """The gradients at a sublayer's destinations, summed over several runs."""

    @abstractmethod
    def add(self, record: Activations, at_taps: Sequence[Tensor]) -> None:
        """Add one run, from the gradients at its taps."""

    @abstractmethod
    def expand(self, tokens: slice, out: Tensor) -> None:
        """Fill `out` [destinations, tokens, d] with the sums."""


class Sublayer(ABC):
    """The arithmetic of one place in the graph. It knows nothing of the sublayers around it."""

    def __init__(self, model: Model, place: Place) -> None:
        self.model, self.place, self.weights = model, place, model.layers[place.layer]

    @property
    @abstractmethod
    def size(self) -> int:
        """Of a node's output, in its own space."""

    @abstractmethod
    def run(self, segment: Segment, residual: Tensor, output: Tensor | None = None) -> Activations:
        """Read the stream [N, d]. A given `output` is recorded in place of the one that it would compute."""

    @abstractmethod
    def write(self, output: Tensor) -> Tensor:
        """What all its nodes together add to the stream, [N, d]."""

    @abstractmethod
    def expand(self, change: Tensor, out: Tensor) -> None:
        """Fill `out` [nodes, tokens, d] with what a change of each node's output does to the stream."""

    @abstractmethod
    def gradient_sum(self, stream: Tensor, rules: Rules) -> GradientSum:
        """An empty sum, for runs on as many tokens as `stream` [N, d] has."""

    @abstractmethod
    def rerun(self, segment: Segment, base: Activations, which: Rerun, shift: Tensor, out: Tensor) -> None:
        """Fill `out` [nodes that run, N, d] with how their outputs change when their inputs are shifted.

        `shift` [changed inputs, N, d] is added to what the base run read.
        """

    @abstractmethod
    def respond(self, segment: Segment, base: Activations, shift: Tensor) -> Tensor:
        """`rerun` with gradients, for all nodes and inputs: [destinations, N, d] -> [nodes, N, d]."""
