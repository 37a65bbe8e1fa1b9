"""Pin the model and load it once. A model that cannot be used stops the pipeline here."""

from innerworks.circuits.engine.pinning import PinnedModel
from innerworks.circuits.study.layout import Study
from innerworks.pipeline.errors import InputError
from innerworks.pipeline.params.circuits import ModelPreset
from innerworks.pipeline.stage import Run, run_stage
from innerworks.pipeline.workers import is_leader


def main(run: Run) -> None:
    """Write models/language_model.json."""
    params = run.params
    preset = params.models.get(params.model, ModelPreset(id=params.model))
    try:
        pinned = PinnedModel.resolve(preset.id, preset.revision, params.circuits.dtype, run.device)
    except InputError as error:
        presets = "" if params.model in params.models else f"\nThe presets are {', '.join(params.models)}."
        raise InputError(f"{error}{presets}") from error
    if is_leader():
        pinned.save(Study(params.circuits).model)


if __name__ == "__main__":
    run_stage(main, parallel=True)
