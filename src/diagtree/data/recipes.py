"""Recipes: YAML files that stand for cases, as public sets pinned by checksum or as a generator."""

import os
from abc import abstractmethod
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import Annotated, ClassVar, Literal
from urllib.parse import urlsplit

from pydantic import Field

from diagtree.data.case import Case
from diagtree.data.config import DataConfig
from diagtree.data.hub import HubSet
from diagtree.data.readers import BESIDE
from diagtree.utils.errors import InputError, OutageError, explain
from diagtree.utils.files import read_yaml, sha256
from diagtree.utils.settings import Count, Plugin, Settings

MIRROR_VARIABLE = "DIAGTREE_DATA_MIRROR"


class Download(Settings):
    name: str
    url: str
    sha256: Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
    sample: Count | None = None

    @property
    def file_name(self) -> str:
        return PurePosixPath(urlsplit(self.url).path).name


class Downloads(Settings):
    kind: Literal["downloads"]
    files: list[Download]


class OnHub(Settings):
    kind: Literal["hub"]
    name: Annotated[str, Field(pattern="^hf:")]


class CaseGenerator(Plugin):
    """A recipe that makes up its cases."""

    note: ClassVar[str] = ""
    """What a model card should say of them."""

    @abstractmethod
    def generate(self, split: str, seed: int) -> Iterator[Case]:
        """Endless cases. Each depends only on the seed, the split and its number."""


def is_recipe(path: Path) -> bool:
    return path.suffix in (".yaml", ".yml")


def read_recipe(path: Path) -> CaseGenerator | Downloads | OnHub:
    if not isinstance(recipe := read_yaml(path), dict):
        raise InputError(f"{path}: expected a recipe, with its kind")
    if base := recipe.pop("extends", None):
        if not isinstance(inherited := read_yaml(path.parent / str(base)), dict):
            raise InputError(f"{path}: extends {base}, which is not a recipe")
        recipe = inherited | recipe
    try:
        if recipe.get("kind") == "downloads":
            return Downloads.model_validate(recipe)
        if recipe.get("kind") == "hub":
            return OnHub.model_validate(recipe)
        return CaseGenerator.named_by(recipe)
    except ValueError as error:
        raise InputError(f"{path}: {explain(error)}") from None


def download_sets(config: DataConfig) -> None:
    """Fetches the files of each public set. Any other source needs nothing."""
    for path in map(Path, dict.fromkeys([config.train, config.valid, config.test])):
        recipe = read_recipe(path) if is_recipe(path) else None
        if isinstance(recipe, Downloads):
            for file in recipe.files:
                fetch(file)
        elif isinstance(recipe, OnHub):
            HubSet.named(recipe.name).fetch(BESIDE)


def fetch(download: Download) -> Path:
    """The file with this checksum: from the mirror folder, else the cache, else its address."""
    if mirrored := _find_in_mirror(download):
        return mirrored
    import pooch

    name, cache = f"{download.sha256[:16]}-{download.file_name}", pooch.os_cache("diagtree")
    try:
        return Path(pooch.retrieve(download.url, f"sha256:{download.sha256}", name, cache))
    except ValueError as error:
        raise InputError(f"{download.url}: {error}") from None
    except OSError as error:
        raise OutageError(
            f"{download.url}: the download failed ({type(error).__name__}). Without a network, "
            f"set {MIRROR_VARIABLE} to a folder that holds a copy with sha256 {download.sha256}"
        ) from None


def _find_in_mirror(download: Download) -> Path | None:
    if not (folder := os.environ.get(MIRROR_VARIABLE)):
        return None
    if not Path(folder).is_dir():
        raise InputError(f"{MIRROR_VARIABLE}: {folder} is not a folder")
    files = [path for path in Path(folder).rglob("*") if path.is_file()]
    files.sort(key=lambda path: path.name != download.file_name)
    return next((path for path in files if _checksum(path) == download.sha256), None)


def _checksum(path: Path) -> str:
    """A file is fetched and then read, and is hashed again only if it has changed between."""
    status = path.stat()
    return _remembered_checksum(path.resolve(), status.st_size, status.st_ctime_ns)


@lru_cache(maxsize=1024)
def _remembered_checksum(path: Path, size: int, changed: int) -> str:
    return sha256(path)
