"""A data set on the Hugging Face hub. Only its data files are fetched: no script is ever run."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePosixPath
from typing import NamedTuple, Self

from diagtree.utils.errors import InputError, OutageError

_PREFIX = "hf:"
# A Path drops one of the two slashes.
_NAME = re.compile(r"hf:/*(?:datasets/)?([\w.-]+/[\w.-]+)(?:@([\w.-]+))?(?:/(.*?))?/*")
_SHARD = re.compile(r"-\d+-of-\d+(?:-[0-9a-f]+)?$")
_SUFFIXES = (".parquet", ".jsonl", ".json", ".csv", ".tsv", ".xlsx", ".zip")
_NOT_DATA = ("dataset_infos.json", "dataset_info.json", "dataset_dict.json", "state.json")
_PARTS_SHOWN = 20


def is_on_hub(source: str | Path) -> bool:
    return str(source).startswith(_PREFIX)


class HubSet(NamedTuple):
    repository: str
    revision: str
    part: str
    """A data file, or the shards of one, by the end of its path: `test`, or `anatomy/test`."""

    @classmethod
    def named(cls, source: str | Path) -> Self:
        if not (found := _NAME.fullmatch(str(source))):
            raise InputError(f"{source}: expected hf://datasets/OWNER/NAME[@REVISION][/PART]")
        return cls(*found.groups(""))

    def __str__(self) -> str:
        revision = self.revision and f"@{self.revision}"
        return f"hf://datasets/{self.repository}{revision}/{self.part}".rstrip("/")

    @property
    def set_name(self) -> str:
        words = [self.repository.split("/")[1], _without_suffix(self.part)]
        return re.sub(r"[^\w.]+", "-", " ".join(words)).strip("-")

    def pinned(self) -> Self:
        """At the commit that its revision now stands for."""
        commit, names = self._listing()
        self._chosen(names)
        return self._replace(revision=commit)

    def fetch(self, beside: Collection[str] = ()) -> list[tuple[Path, str]]:
        """Each file, and the name to show for it. Files named in `beside` come along."""
        from huggingface_hub import HfApi

        commit, names = self._listing()
        chosen = self._chosen([name for name in names if PurePosixPath(name).name not in beside])
        others = {str(PurePosixPath(chosen[0]).with_name(name)) for name in beside} & set(names)
        with self._failures():
            get = partial(HfApi().hf_hub_download, repo_type="dataset", revision=commit)
            paths = {name: str(get(self.repository, name)) for name in [*chosen, *others]}
        return [(Path(paths[name]), str(self._replace(part=name))) for name in chosen]

    def _listing(self) -> tuple[str, list[str]]:
        from huggingface_hub import HfApi

        with self._failures():
            info = HfApi().dataset_info(self.repository, revision=self.revision or None, timeout=30)
        return str(info.sha), sorted(file.rfilename for file in info.siblings or ())

    def _chosen(self, names: list[str]) -> list[str]:
        if self.part in names and self.part.lower().endswith(_SUFFIXES):
            return [self.part]
        parts = defaultdict(list)
        for name in names:
            path = PurePosixPath(name)
            if path.suffix.lower() in _SUFFIXES and path.name not in _NOT_DATA:
                parts[_SHARD.sub("", _without_suffix(name)) + path.suffix].append(name)
        if not parts:
            raise InputError(f"{self}: it has no data file, and a loading script is never run")
        meant = [part for part in parts if self._means(part)]
        if len(meant) == 1:
            return parts[meant[0]]
        listed = meant or list(parts)
        shown = ", ".join(listed[:_PARTS_SHOWN]) + (", ..." if len(listed) > _PARTS_SHOWN else "")
        cause = "it has several parts" if meant else "there is no such part"
        raise InputError(f"{self}: {cause}; end the name with one of {shown}")

    def _means(self, part: str) -> bool:
        paths = (f"/{path}/" for path in (part, _without_suffix(part)))
        return not self.part or any(f"/{self.part}/" in path for path in paths)

    @contextmanager
    def _failures(self) -> Iterator[None]:
        from huggingface_hub import errors

        try:
            yield
        except errors.RevisionNotFoundError:
            raise InputError(f"{self}: there is no such revision") from None
        except (errors.RepositoryNotFoundError, errors.HFValidationError):
            cause = "there is no such data set, or it needs a token in HF_TOKEN"
            raise InputError(f"{self}: {cause}") from None
        except Exception as error:  # the hub's HTTP library differs between its releases
            raise OutageError(
                f"{self}: the download failed ({type(error).__name__}). Without a network, give "
                "a copy of its file"
            ) from None


def _without_suffix(name: str) -> str:
    return name.rpartition(".")[0] if name.lower().endswith(_SUFFIXES) else name
