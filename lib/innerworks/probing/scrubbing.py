"""Concept scrubbing (Belrose et al. 2023): erase a concept from a model's activations, and see what breaks.

1. Collect the activations at the first site, with a row of labels for each.
2. Fit a LEACE eraser, which leaves no covariance with the labels and changes the activations least.
3. With the erasers so far in place, do the same at each later site.
4. Run the model with all erasers, and compare with erasing as many random directions, or a placebo.

Shapes: N tokens, D width, K labels.
"""

import math
import warnings
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from concept_erasure import LeaceEraser, LeaceFitter
from torch import Tensor, nn
from torch.utils.data import RandomSampler

from innerworks.core.errors import InputError, InputWarning, warn
from innerworks.core.streams import tagged_seed
from innerworks.probing.checks import label_columns, require
from innerworks.probing.erasers import (
    SiteEraser,
    eraser_of_rank,
    probe_auc,
    random_eraser,
    rank,
    residue,
    single_precision,
    statistics,
)
from innerworks.probing.modules import Eraser, Names, editing, evaluating, find_modules, first_names
from innerworks.probing.placebos import predicted_labels

Visit = Callable[[int, Tensor], Eraser | None]
"""A site's number and its activations [N, D] -> the eraser to put there, if any."""
MakeEraser = Callable[[int, LeaceFitter], LeaceEraser]
"""A site's number and its statistics -> its eraser."""


@dataclass(frozen=True)
class Scrubber:
    """The erasers of one concept, to give to `erasing`.

    Attributes:
        erasers: The eraser of each site, in the order in which the model reaches them.
        fitters: The statistics of the activations that reached each site.
        sites: The names of the modules whose outputs are erased.
        axis: The axis of those outputs that holds the D features.
    """

    erasers: list[LeaceEraser]
    fitters: list[LeaceFitter]
    sites: list[str] = field(default_factory=list)
    axis: int = -1

    def residues(self) -> dict[str, dict[str, float]]:
        """Measure how much each eraser removed, and what it left of the labels in the fitted activations.

        Returns:
            By site: `rank`, `cross_covariance_before`, `cross_covariance_after` and `labels_left`.
        """
        return dict(zip(self.sites, map(residue, self.fitters, self.erasers), strict=True))


def leace(site: int, fitter: LeaceFitter) -> LeaceEraser:
    """Build the eraser that leaves no covariance with the labels, and changes the activations least."""
    return fitter.eraser


def erasers_at(sites: Sequence[str], given: Scrubber | Sequence[Eraser], axis: int = -1) -> dict[str, Eraser]:
    """Give each site its eraser, from a scrubber or a list in the sites' order, which may be empty."""
    erasers = given.erasers if isinstance(given, Scrubber) else given
    if not (isinstance(erasers, Iterable) and all(map(callable, erasers := list(erasers)))):
        raise InputError("Give the erasers as a Scrubber, or as a list with a function for each site.")
    if erasers and len(erasers) != len(sites):
        raise InputError(f"There are {len(erasers)} erasers for {len(sites)} sites. Give one for each site.")
    if isinstance(given, Scrubber) and given.axis != axis:
        raise InputError(f"The scrubber was fitted on the features of axis {given.axis}, not of axis {axis}.")
    for site, eraser in zip(sites, erasers, strict=False):
        if isinstance(eraser, SiteEraser) and eraser.site != site:
            raise InputError(
                f"The eraser for {site!r} was fitted at {eraser.site!r}. Use erasers where they were fitted."
            )
    return {site: partial(_erased, site, eraser) for site, eraser in zip(sites, erasers, strict=False)}


def _erased(site: str, eraser: Eraser, x: Tensor) -> Tensor:
    if isinstance(eraser, LeaceEraser) and len(eraser.proj_left) != x.shape[-1]:
        raise InputError(
            f"The eraser for {site!r} was fitted on {len(eraser.proj_left)} features, "
            f"but the output has {x.shape[-1]}."
        )
    # Under autocast an eraser's products would be rounded to bfloat16, and leave some of the concept.
    with torch.autocast("cuda" if x.is_cuda else "cpu", enabled=False):
        return eraser(x)


class BaseSites(Sized):
    """Fitting and probing at the sites whose activations a subclass supplies. Labels need `len` rows."""

    names: list[str]
    """The sites, in the order in which the model reaches them."""
    axis = -1

    @abstractmethod
    def _label_rows(self, labels: Tensor) -> Tensor:
        """Check the labels, and return them as [N, K], row for row with the activations."""

    @abstractmethod
    def _through_sites(self, visit: Visit) -> None:
        """Show `visit` each site in turn, and apply the eraser that it returns before the later ones."""

    def fit(self, labels: Tensor, *, svd_tol: float = 1e-6, make: MakeEraser = leace) -> Scrubber:
        """Fit an eraser at each site, on the activations that the earlier ones cleaned.

        Args:
            labels: A row for each position that counts, and a column for each label or class.
            svd_tol: LEACE leaves the directions whose singular value is below this.
            make: A function that builds an eraser from a site's number and statistics.

        Returns:
            The scrubber that erases the labels.
        """
        require("a number above 0", svd_tol=svd_tol)
        scrubber, labels = Scrubber([], [], self.names, self.axis), self._label_rows(labels)
        if make is leace and (labels == labels[:1]).all():
            warn("The labels are the same at every position, so the scrubber erases nothing.")

        def fit(site: int, x: Tensor) -> Eraser:
            scrubber.fitters.append(statistics(x, labels.to(x.device), svd_tol))
            eraser = make(site, scrubber.fitters[site])
            eraser = eraser if x.dtype == torch.float64 else single_precision(eraser)
            scrubber.erasers.append(
                SiteEraser(eraser.proj_left, eraser.proj_right, eraser.bias, self.names[site])
            )
            return scrubber.erasers[site]

        self._through_sites(fit)
        return scrubber

    def random(self, like: Scrubber, *, whitened: bool = True, seed: int = 0) -> Scrubber:
        """Build the control for a scrubber, which removes as many directions, chosen without the labels.

        Args:
            like: The scrubber whose rank at each site is matched.
            whitened: Whether the directions are random after whitening, where LEACE works, or before.
            seed: The seed of the directions.

        Returns:
            The random scrubber.
        """
        ranks = self._ranks(like, "A random control")
        generator = torch.Generator().manual_seed(tagged_seed(seed, "random erasers", whitened))

        def make(site: int, fitter: LeaceFitter) -> LeaceEraser:
            return random_eraser(fitter, ranks[site], whitened=whitened, generator=generator)

        # Only the activations' mean and covariance are used, so the labels are a column of zeros.
        return self.fit(torch.zeros(len(self), 1), make=make)

    def placebo(self, like: Scrubber, labels: Tensor, *by: Any, seed: int = 0) -> Scrubber:
        """Build the control that erases only what the words predict of the labels, at a scrubber's ranks.

        Args:
            like: The scrubber that `fit` gave for these labels, whose rank at each site is matched.
            labels: The labels, as for `fit`.
            by: One or more factors, as for `predicted_labels`: each position's word, and perhaps its place.
            seed: The seed of the random directions that fill the rank, if the prediction has too few.

        Returns:
            The placebo. If it does the harm that `like` does, that harm shows no use of the concept.
        """
        ranks = self._ranks(like, "A placebo")
        generator = torch.Generator().manual_seed(tagged_seed(seed, "placebo erasers"))

        def make(site: int, fitter: LeaceFitter) -> LeaceEraser:
            return eraser_of_rank(fitter, ranks[site], generator)

        return self.fit(predicted_labels(labels, *by), make=make)

    def balanced(self, labels: Tensor, *by: Any) -> Scrubber:
        """Erase only what the words do not predict of the labels, which is balanced within each word.

        Args:
            labels, by: As for `placebo`.

        Returns:
            A scrubber that leaves each word's mean activation as it is. If it does more harm than `random`,
            the model uses something of the context that goes with the labels. If not, the model may still
            use the concept, in a form that differs from word to word.
        """
        predicted = predicted_labels(labels, *by)
        return self.fit(torch.as_tensor(labels).to(predicted).view_as(predicted) - predicted)

    def _ranks(self, like: Scrubber, control: str) -> list[int]:
        if not (isinstance(like, Scrubber) and erasers_at(self.names, like, self.axis)):
            raise InputError(f"{control} needs the Scrubber that `fit` gave, whose ranks it matches.")
        return [rank(eraser) for eraser in like.erasers]

    def probe(self, labels: Tensor, erasers: Scrubber | Sequence[Eraser] = ()) -> list[float]:
        """Measure how well a linear probe reads the labels from what leaves each site.

        Args:
            labels: The labels, as for `fit`. A position has a label if its value is above 0.
            erasers: A scrubber or its `erasers`, fitted at the same sites on other inputs, or none.

        Returns:
            For each site, the mean area under the ROC curve. 0.5 is chance.
        """
        by_site, labels, areas = erasers_at(self.names, erasers, self.axis), self._label_rows(labels), []

        def read(site: int, x: Tensor) -> Eraser | None:
            eraser = by_site.get(self.names[site])
            areas.append(probe_auc(x if eraser is None else eraser(x), labels.to(x.device)))
            return eraser

        self._through_sites(read)
        if any(map(math.isnan, areas)):
            warn(
                "The probe has no area. It learns from the first half of the positions and is scored on the "
                "second, and no label is both present (above 0) and absent in each half."
            )
        return areas


class _Reached(Exception):
    """Ends a forward pass whose remainder is not needed."""


class Sites(BaseSites):
    """The outputs of any model's modules on some batches, to `fit` erasers to and to `probe`.

    Labels have a row for each position that counts: batch after batch, in the order of `output[positions]`.
    Each site takes a pass over the batches, which stops there. `names` lists the sites in the model's order.

    Args:
        model: The model, which runs in evaluation mode.
        sites: Names of modules, in any order. `*` matches between two dots.
        run: Calls the model on a batch, as a loss does. Its result is not used.
        batches: The inputs, of any type that `run` takes.
        positions: From a batch, a mask that is 0 at padding, with an output's shape less its features.
            Without it, every position counts.
        axis: The axis of the outputs that holds the features: 1 for a convolution's channels.

    Example:
        >>> sites = Sites(model, "encoder.block.*", lambda model, batch: model(**batch), batches)
        >>> with erasing(model, sites.fit(labels)):
        ...     outputs = model(**batches[0])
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
        if isinstance(getattr(batches, "sampler", None), RandomSampler):
            warn(
                "The batches come from a DataLoader that shuffles, so labels in the data's order will not "
                "match them. Pass shuffle=False, or list(loader), and take the labels from that list."
            )
        if not self._batches:
            raise InputError("There are no examples to learn from.")
        with evaluating(model), torch.no_grad():
            outputs = [self._survey(number) for number in range(len(self._batches))]
        self.names = list(outputs[0])
        self._positions = [
            _checked_positions(shapes, None if positions is None else positions(batch))
            for shapes, batch in zip(outputs, self._batches, strict=True)
        ]
        if len(self) < 2:
            raise InputError(
                f"An eraser needs at least 2 positions that are not padding, and there are {len(self)}."
            )

    def __len__(self) -> int:
        return sum(int(kept.sum()) for kept in self._positions)

    def _label_rows(self, labels: Tensor) -> Tensor:
        return label_columns(labels, len(self), f"the batches have {len(self):,} positions that count")

    @torch.no_grad()
    def _through_sites(self, visit: Visit) -> None:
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
            _check_called_once(name, counts[name], number)
        return dict(calls)

    def _activations(self, name: str, erasers: Mapping[str, Eraser]) -> Tensor:
        """[N, D] at one site, with the erasers of the earlier ones in place."""
        found = []

        def take(kept: Tensor, x: Tensor) -> Tensor:
            found.append(x[kept.to(x.device)])
            raise _Reached

        for number, (batch, kept) in enumerate(zip(self._batches, self._positions, strict=True)):
            edits: dict[str, Eraser] = {**erasers, name: partial(take, kept)}
            with editing(self._modules, edits, self.axis), suppress(_Reached):
                self._run(self.model, batch)
            _check_called_once(name, len(found) - number, number)  # erasure can change a batch's route
        x = torch.cat(found)
        if not x.isfinite().all():
            if broken := [key for key, weight in self.model.named_parameters() if weight.isnan().any()]:
                raise InputError(f"The model's weights hold NaN, in {first_names(broken)}.")
            raise InputError(
                f"The output of {name!r} is not finite. Leave out padding with `positions`, "
                "or use a wider dtype."
            )
        return x


def _check_called_once(name: str, calls: int, batch: int) -> None:
    if calls > 1:
        raise InputError(
            f"{name!r} was called {calls} times on batch {batch}, and an eraser is fitted on one call. "
            "Name a module that runs once, and run one forward pass for each batch, without generating."
        )
    if not calls:
        raise InputError(
            f"{name!r} was never called on batch {batch}. A container is not called, nor is a module whose "
            "parent only reads its weights. Name a module inside or around it."
        )


def _checked_positions(shapes: Mapping[str, torch.Size], positions: Tensor | None) -> Tensor:
    """A batch's mask as booleans. Every site must have its shape, since one set of labels serves them all."""
    kept = torch.ones(next(iter(shapes.values()))) if positions is None else torch.as_tensor(positions)
    for name, shape in shapes.items():
        if shape != kept.shape:
            raise InputError(
                f"Without its features, the output of {name!r} has the shape {list(shape)}, "
                f"not {list(kept.shape)}. All sites must have the same positions, and `positions` must give "
                "a mask of that shape."
            )
    return kept != 0


@contextmanager
def erasing(model: nn.Module, erasers: Scrubber | Mapping[str, Eraser]) -> Iterator[None]:
    """Within this block the model is in evaluation mode, and every call of a site has its output erased.

    Args:
        model: The model whose modules the erasers name.
        erasers: What `Sites.fit` gave, or a function of the activations for each name. With `{}` the model
            takes the same route with nothing erased, which is the baseline to compare with.

    Yields:
        Nothing: run `model` itself within the block.
    """
    axis = erasers.axis if isinstance(erasers, Scrubber) else -1
    if isinstance(erasers, Scrubber):
        erasers = dict(zip(erasers.sites, erasers.erasers, strict=True))
    elif not isinstance(erasers, Mapping):
        raise InputError(
            "Give the erasers as a Scrubber, or as a dict with a function for each module's name."
        )
    modules: dict[str, nn.Module] = {}
    edits: dict[str, Eraser] = {}
    called = set()

    def erase(name: str, eraser: Eraser, x: Tensor) -> Tensor:
        called.add(name)
        return _erased(name, eraser, x)

    for pattern, eraser in erasers.items():
        for name, module in find_modules(model, pattern).items():
            if module in modules.values():
                raise InputError(f"Two of the erasers' names match the module {name!r}. Give it one eraser.")
            modules[name], edits[name] = module, partial(erase, name, eraser)
    with evaluating(model), editing(modules, edits, axis):
        yield
    if idle := [name for name in modules if name not in called]:
        message = f"Nothing was erased at {first_names(idle)}, which the block never called."
        warnings.warn(message, InputWarning, stacklevel=3)
