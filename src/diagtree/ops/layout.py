"""Where things are in a project, relative to its root. `dvc.yaml` names the same paths."""

from pathlib import Path

from diagtree.utils.files import read_yaml

PARAMS = Path("params.yaml")
STAGE_GRAPH = Path("dvc.yaml")
LOCK = Path("dvc.lock")
CONF = Path("conf")
OWN, CHOSEN, LAYERS = "config.yaml", "chosen.yaml", "layers.yaml"
"""In `CONF`: the user's own settings, the overrides in force, and the order in which they apply."""
REFERENCE = Path("reference")
SOURCE = Path("src/diagtree")
FINGERPRINTS = Path("fingerprints")
"""A clone has the one, and a project that `diagtree init` made the other."""
STATE = Path(".diagtree")
"""The local MLflow and Prefect databases, and the locks."""

OUTPUTS = Path("outputs")
CASES = Path("outputs/prepare")
VALIDATE = Path("outputs/validate")
WORLD_MODEL = Path("outputs/world_model")
SFT = Path("outputs/sft")
TRAIN = Path("outputs/train")
EVALUATE = Path("outputs/evaluate")
REPORT = Path("outputs/report/index.html")
COMPARE = Path("outputs/compare")
"""Not a stage: `diagtree compare` writes it."""
CHECKPOINTS = Path("outputs/checkpoints")
"""No stage's output either, or DVC would remove them before it ran that stage again."""


def is_project() -> bool:
    return STAGE_GRAPH.is_file() and CONF.is_dir()


def new_file(path: Path) -> str:
    """What a new project has there."""
    text: str = read_yaml(Path(__file__).with_name("new_project.yaml"))[str(path)]
    return text
