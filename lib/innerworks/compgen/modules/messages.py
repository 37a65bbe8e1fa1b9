"""What masks and scrubbing say about a user's model, its sites, its loss and its labels."""

import difflib
import warnings
from collections.abc import Iterable, Sequence

from torch import Tensor

from innerworks.core.errors import InputError, InputWarning

NO_RECOMPUTING = (
    "fit_mask cannot train through activation checkpointing or other hooks on saved tensors, since the "
    "backward pass would run layers again without their gates. Switch it off in the model."
)


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - 5:,} more" if len(names) > 5 else ""
    return ", ".join(map(repr, names[:5])) + more


def no_site_names() -> InputError:
    """For no sites, or for modules given in place of their names."""
    return InputError("Give the sites as one or more names, such as those of model.named_modules().")


def unknown_site(name: str, kind: str, known: Iterable[str]) -> InputError:
    """For a name or a pattern that matches nothing."""
    near = difflib.get_close_matches(name, [other for other in known if other], cutoff=0)
    hint = f" The nearest names are {_some(near)}." if near else ""
    star = " A * matches only between two dots." if "*" in name else ""
    return InputError(f"The model has no {kind} {name!r}.{hint}{star}")


def no_matrices(name: str) -> InputError:
    """For a module, such as a norm, that has nothing to gate."""
    return InputError(f"There is no matrix in {name!r}. To gate a vector, give its parameter's full name.")


def no_examples() -> InputError:
    """For fitting on nothing."""
    return InputError("There are no examples to learn from.")


def dropout_of_another_model() -> InputError:
    """For a schedule's dropout, which only our Transformer can apply."""
    return InputError("fit_mask runs the model in evaluation mode, so the schedule's dropout must be 0.")


def cannot_gate(name: str, dtype: str, device: str, first_device: str) -> InputError:
    """For a quantised weight, or one on another device than the rest."""
    return InputError(
        f"{name!r} is {dtype} on {device}. Gated weights must be floating-point and all on {first_device}."
    )


def loss_is_no_number(value: object) -> InputError:
    """For a loss that returns a model's whole output, a float, or a loss per example."""
    found = f"the shape {list(value.shape)}" if isinstance(value, Tensor) else f"a {type(value).__name__}"
    return InputError(f"The loss must return a tensor of one number, and returned {found}.")


def loss_is_not_finite(value: float) -> InputError:
    """For a loss that is broken whatever the gates do."""
    return InputError(f"The loss is {value} on the unmasked model, before any training.")


def weights_not_reached(names: Sequence[str]) -> InputError:
    """For gated weights that get no gradient."""
    return InputError(
        f"The loss does not depend on {_some(names)} for any example. Leave out sites that never run, "
        "and compute the loss from the model that it is given, without detach() or no_grad()."
    )


def site_not_called_once(name: str, calls: int, batch: int) -> InputError:
    """For a site without one output for each batch."""
    if calls:
        return InputError(
            f"{name!r} was called {calls} times on batch {batch}, and an eraser is fitted on one call. "
            "Name a module that runs once, and run one forward pass for each batch, without generating."
        )
    return InputError(
        f"{name!r} was never called on batch {batch}. A container is not called, nor is a module whose "
        "parent only reads its weights. Name a module inside or around it."
    )


def other_positions(name: str, shape: Sequence[int], expected: Sequence[int]) -> InputError:
    """For a site whose positions are not those of the mask, or of the first site."""
    return InputError(
        f"Without its features, the output of {name!r} has the shape {list(shape)}, not {list(expected)}. "
        "All sites must have the same positions, and `positions` must give a mask of that shape."
    )


def too_few_positions(count: int) -> InputError:
    """For batches from which no covariance follows."""
    return InputError(f"An eraser needs at least 2 positions that are not padding, and there are {count}.")


def labels_of_other_positions(shape: Sequence[int], positions: int) -> InputError:
    """For labels that still have their batches' shape, or their padding."""
    return InputError(
        f"The labels have the shape {list(shape)}, but the batches have {positions:,} positions that count. "
        "Give a row for each, and a column for each label."
    )


def labels_not_finite() -> InputError:
    """For labels with a NaN or an infinity."""
    return InputError("The labels hold a value that is not finite.")


def labels_are_classes() -> InputError:
    """For a vector of class numbers."""
    return InputError(
        "The labels look like class numbers. Give a column for each class, as from "
        "torch.nn.functional.one_hot, or floats if they are one quantity."
    )


def activations_not_finite(name: str) -> InputError:
    """For a site with a NaN or an infinity, as padding or float16 can cause."""
    return InputError(
        f"The output of {name!r} is not finite. Leave out padding with `positions`, or use a wider dtype."
    )


def eraser_of_other_width(name: str, eraser: int, output: int) -> InputError:
    """For an eraser of another model or site."""
    return InputError(
        f"The eraser for {name!r} was fitted on {eraser} features, but the output has {output}."
    )


def two_erasers(name: str) -> InputError:
    """For names that overlap."""
    return InputError(f"Two of the erasers' names match the module {name!r}. Give it one eraser.")


def warn_nothing_erased(names: Sequence[str]) -> None:
    """Say that a block ran without some of its sites, as when it used a copy of the model."""
    warnings.warn(
        f"Nothing was erased at {_some(names)}, which the block never called.", InputWarning, stacklevel=4
    )
