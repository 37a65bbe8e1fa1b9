from .masks import apply_mask, fit_mask, load_mask, save_mask
from .optimise import Schedule
from .scrubbing import Scrubber, Sites, erasing

__all__ = ["Schedule", "Scrubber", "Sites", "apply_mask", "erasing", "fit_mask", "load_mask", "save_mask"]
