"""Concept scrubbing on any model, through forward hooks.

Nothing is known of how the sites are wired. So each site takes a pass over the batches, which stops as soon
as it gets there. One site's activations are held at a time.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import torch
from concept_erasure import LeaceEraser
from torch import Tensor, nn

from innerworks.compgen.analysis.hooks import editing
from innerworks.compgen.analysis.scrubber import Scrubber, Visit, Walk
from innerworks.compgen.modules import messages
from innerworks.compgen.modules.mode import evaluating
from innerworks.compgen.modules.names import Names, find_modules
from innerworks.compgen.seq2seq.model import Eraser


class _Reached(Exception):
    """Ends a forward pass whose remainder is not needed."""


class Sites(Walk):
    """The outputs of a model's modules on some batches, to `fit` erasers to and to `probe`.

    Labels have a row for each position that counts: batch after batch, in the order of `output[positions]`.

    Args:
        sites: Names of modules, in any order. `*` matches between two dots.
        run: Calls the model on a batch, as a loss does. Its result is not used.
        positions: From a batch, a mask that is 0 at padding, with an output's shape less its features.
            Without it, every position counts.
        axis: The axis of the outputs that holds the features: 1 for a convolution's channels.
    """

    def __init__(
        self,
        model: nn.Module,
        sites: Names,
        run: Callable[[Any, Any], object],
        batches: Iterable[Any],
        positions: Callable[[Any], Tensor] | None = None,
        *,
        axis: int = -1,
    ) -> None:
        self.model, self.axis, self._run, self._batches = model, axis, run, list(batches)
        self._modules = find_modules(model, sites)
        if not self._batches:
            raise messages.no_examples()
        with evaluating(model), torch.no_grad():
            outputs = [self._survey(number) for number in range(len(self._batches))]
        self.names = list(outputs[0])
        self._positions = [
            _checked_positions(shapes, None if positions is None else positions(batch))
            for shapes, batch in zip(outputs, self._batches, strict=True)
        ]
        if len(self) < 2:
            raise messages.too_few_positions(len(self))

    def __len__(self) -> int:
        return sum(int(kept.sum()) for kept in self._positions)

    def rows(self, labels: Tensor) -> Tensor:
        """The labels as floats [N, K], if they fit the positions. A vector is a single label."""
        labels = torch.as_tensor(labels)
        if labels.dim() not in (1, 2) or len(labels) != len(self):
            raise messages.labels_of_other_positions(labels.shape, len(self))
        if not labels.isfinite().all():
            raise messages.labels_not_finite()
        # As one number, three or more classes would lose only the direction along which that number grows.
        if labels.dim() == 1 and not labels.is_floating_point() and len(labels.unique()) > 2:
            raise messages.labels_are_classes()
        return labels.reshape(len(self), -1).double()

    @torch.no_grad()
    def through_sites(self, visit: Visit) -> None:
        """Show `visit` each site in turn, and apply the eraser that it returns before the later ones."""
        erasers: dict[str, Eraser] = {}
        with evaluating(self.model):
            for site, name in enumerate(self.names):
                if (eraser := visit(site, self._activations(name, erasers))) is not None:
                    erasers[name] = eraser

    def _survey(self, number: int) -> dict[str, torch.Size]:
        """Run a batch whole. Returns each site's shape less its features, in the order that they finish."""
        calls: list[tuple[str, torch.Size]] = []

        def note(name: str, x: Tensor) -> Tensor:
            calls.append((name, x.shape[:-1]))
            return x

        with editing(self._modules, {name: partial(note, name) for name in self._modules}, self.axis):
            self._run(self.model, self._batches[number])
        counts = Counter(name for name, _ in calls)
        for name in self._modules:
            if counts[name] != 1:
                raise messages.site_not_called_once(name, counts[name], number)
        return dict(calls)

    def _activations(self, name: str, erasers: Mapping[str, Eraser]) -> Tensor:
        """[N, D] at one site, with the erasers of the earlier ones in place."""
        found = []

        def take(kept: Tensor, x: Tensor) -> Tensor:
            found.append(x[kept.to(x.device)])
            raise _Reached

        for number, (batch, kept) in enumerate(zip(self._batches, self._positions, strict=True)):
            with (
                editing(self._modules, {**erasers, name: partial(take, kept)}, self.axis),
                suppress(_Reached),
            ):
                self._run(self.model, batch)
            if len(found) != number + 1:  # erasure can change the route that a batch takes
                raise messages.site_not_called_once(name, len(found) - number, number)
        x = torch.cat(found)
        if not x.isfinite().all():
            raise messages.activations_not_finite(name)
        return x


def _checked_positions(shapes: Mapping[str, torch.Size], positions: Tensor | None) -> Tensor:
    """A batch's mask as booleans. Every site must have its shape, since one set of labels serves them all."""
    kept = torch.ones(next(iter(shapes.values()))) if positions is None else torch.as_tensor(positions)
    for name, shape in shapes.items():
        if shape != kept.shape:
            raise messages.other_positions(name, shape, kept.shape)
    return kept != 0


@contextmanager
def erasing(model: nn.Module, erasers: Scrubber | Mapping[str, Eraser]) -> Iterator[None]:
    """Within this block the model is in evaluation mode, and every call of a site has its output erased.

    `erasers` is what `Sites.fit` gave, or a function of the activations for each name. With `{}` the model
    takes the same route with nothing erased, which is the baseline to compare with.
    """
    axis = erasers.axis if isinstance(erasers, Scrubber) else -1
    if isinstance(erasers, Scrubber):
        erasers = dict(zip(erasers.sites, erasers.erasers, strict=True))
    modules: dict[str, nn.Module] = {}
    edits: dict[str, Eraser] = {}
    called = set()

    def erase(name: str, eraser: Eraser, x: Tensor) -> Tensor:
        called.add(name)
        if isinstance(eraser, LeaceEraser) and len(eraser.proj_left) != x.shape[-1]:
            raise messages.eraser_of_other_width(name, len(eraser.proj_left), x.shape[-1])
        return eraser(x)

    for pattern, eraser in erasers.items():
        for name, module in find_modules(model, pattern).items():
            if module in modules.values():
                raise messages.two_erasers(name)
            modules[name], edits[name] = module, partial(erase, name, eraser)
    with evaluating(model), editing(modules, edits, axis):
        yield
    if idle := [name for name in modules if name not in called]:
        messages.warn_nothing_erased(idle)
