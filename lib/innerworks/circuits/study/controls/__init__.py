"""The costly controls, a file each, and the types of params.yaml with their switches added.

To add a control, write a file here with a subclass of `Control`, and name it in dvc.yaml's stage
`circuits_control`. The rest of the study imports nothing from here: its params tell it the controls.
"""

import pkgutil
from importlib import import_module
from typing import Any

from pydantic import create_model

from innerworks.circuits.study.control import Control
from innerworks.circuits.study.params import CircuitsParams, ControlParams, ModelPreset, Text
from innerworks.pipeline.settings import ParamsFile

for _module in pkgutil.iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")
_kinds: list[Any] = sorted(Control.__subclasses__(), key=lambda kind: kind.order)
CONTROLS: dict[str, Control] = {(control := kind()).name: control for kind in _kinds}

_switches: dict[str, Any] = {
    name: (c.switch, ... if c.required else c.default) for name, c in CONTROLS.items()
}
ControlsSection = create_model("ControlsSection", __base__=ControlParams, __module__=__name__, **_switches)
ControlsSection.costly = tuple(CONTROLS.values())


class CircuitsSection(CircuitsParams):
    """The section `circuits`, with a switch for each control."""

    controls: ControlsSection  # type: ignore[valid-type]


class CircuitsFile(ParamsFile):
    """params.yaml as the stages of the circuits study read it."""

    model: Text
    models: dict[str, ModelPreset]
    circuits: CircuitsSection

    @property
    def preset(self) -> ModelPreset:
        """What `model` stands for: one of `models`, or else itself as a hub id or a folder."""
        return self.models.get(self.model, ModelPreset(id=self.model))
