"""`diagtree run`: compose the settings, then let DVC reproduce what is stale."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from diagtree.config import STAGES, TRAINING_STAGES, Config, load_config
from diagtree.models.config import NewModel
from diagtree.ops.compose import Composition, compose_settings
from diagtree.ops.dvc_commands import clear_leftovers, stale_stages
from diagtree.ops.experiments import keep_applied_experiment
from diagtree.ops.inputs import check_inputs, keep_earlier_models, pin_hub_sets
from diagtree.ops.layout import (
    CONF,
    EVALUATE,
    PARAMS,
    REFERENCE,
    REPORT,
    STATE,
    WORLD_MODEL,
    is_project,
)
from diagtree.ops.ownership import owning_folder
from diagtree.ops.project import refresh_fingerprints
from diagtree.ops.repeating import lacking
from diagtree.ops.stage import planned, quieten, reproduce_forking
from diagtree.ops.upgrade import upgrade_project
from diagtree.report.table import compare_with_reference, print_fidelity, print_results
from diagtree.utils.errors import InputError
from diagtree.utils.files import read_json, read_yaml
from diagtree.utils.settings import flatten
from diagtree.utils.terminal import notify


def run_pipeline(overrides: Sequence[str], until: str | None = None) -> Composition:
    if until not in (None, *STAGES):
        raise InputError(f"there is no stage {until!r}; choose from {', '.join(STAGES)}")
    with in_project():
        composition = choose_settings(overrides)
        reproduce(*filter(None, [until]))
    return composition


def require_project() -> None:
    if not is_project():
        raise InputError("this is not a project's folder; `diagtree init DIR` makes one")


@contextmanager
def in_project() -> Iterator[None]:
    """Inside, no other run can start in this folder."""
    require_project()
    with owning_folder():
        clear_leftovers()
        upgrade_project()
        refresh_fingerprints()
        yield


def choose_settings(overrides: Sequence[str]) -> Composition:
    """Puts the overrides in force, if the settings that they give can be used."""
    if not any(one.startswith("profile=") for one in overrides):
        keep_applied_experiment()
    composition = compose_settings(CONF, keep_earlier_models(pin_hub_sets(overrides)))
    check_inputs(composition.config)
    if not overrides and PARAMS.is_file():
        with suppress(InputError):  # a damaged file is simply replaced
            if changed := lacking(flatten(read_yaml(PARAMS) or {}), composition):
                notify(f"{CONF} gives other values than {PARAMS} had of {', '.join(changed):.1000}")
    composition.put_in_force()
    if composition.overrides:
        listed = " ".join(f"{key}={value}" for key, value in composition.overrides.items())
        notify(f"Overrides in force (name a profile to drop them): {listed:.1000}")
    if "data.train" in composition.overrides:
        _advise_on_own_cases(composition.config)
    return composition


def _advise_on_own_cases(config: Config) -> None:
    if config.data.test == config.data.train:
        notify(f"The test cases are held out from {config.data.train}, unless you set data.test")
    if config.profile == "quick" and isinstance(config.model, NewModel):
        notify(
            "The default model starts from nothing, and needs thousands of cases whose findings "
            "recur word for word. For other cases, use a pretrained one, as profile=smol does."
        )


def reproduce(*stages: str) -> None:
    """These stages and those before them, or else all."""
    if not (stale := stale_stages(*stages)):
        notify(f"Every stage {'that is needed ' if stages else ''}is up to date.")
        if any(STATE.glob("outbox/*/*")):
            quieten()
            from diagtree.ops.tracking.outbox import outbox

            outbox().deliver()
        return
    if TRAINING_STAGES.keys() & stale and (
        not stages or {"train", "evaluate", "report"} & {*stages}
    ):
        planned(load_config(PARAMS), rl_is_due=True)
    reproduce_forking(stale, stages)


def print_outputs(composition: Composition, until: str | None) -> None:
    """A run of a profile as it is shipped, with any seed, is compared with its reference."""
    results = {}
    if until in (None, "world_model"):
        results["world_model"] = read_json(WORLD_MODEL / "metrics.json")
        print_fidelity(results["world_model"])
    if until in (None, "evaluate", "report"):
        results["evaluate"] = read_json(EVALUATE / "metrics.json")
        print_results(results["evaluate"])
    reference = REFERENCE / f"{composition.config.profile}.json"
    if not until and composition.overrides.keys() <= {"profile", "seed"} and reference.is_file():
        print("\n".join(compare_with_reference(reference, results)))
    if until in (None, "report"):
        print(f"\n  Open {REPORT} for the report, or try `diagtree chat` and `diagtree ui`.")
