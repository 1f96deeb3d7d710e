"""Data sets by name, from a stand-in for the hub on loopback."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from test_ddxplus import patients, release
from test_public_layouts import MEDMCQA, MEDQA, saved

from diagtree.data.readers import read_cases
from diagtree.data.splits import SetReader
from diagtree.ops.inputs import check_inputs, pin_hub_sets
from diagtree.utils.errors import InputError, OutageError
from helpers import make_config

NAME = "hf://datasets/ward/eyes"
FIRST, SECOND = "1" * 40, "2" * 40


class Hub(BaseHTTPRequestHandler):
    """Serves `ward/eyes`, with a folder for each commit."""

    def do_GET(self):
        hub, path = self.server, self.path.partition("?")[0]
        if hub.is_down:
            return self.send(503)
        if path.startswith("/datasets/ward/eyes/resolve/"):
            commit, name = path.split("/", 6)[5:]
            hub.fetched.add(name)
            return self.send(200, (hub.folder / commit / name).read_bytes(), commit)
        if not path.startswith("/api/datasets/ward/eyes"):
            return self.send(404, error="RepoNotFound")
        commit = path.partition("/revision/")[2] or hub.head
        if not (folder := hub.folder / commit).is_dir():
            return self.send(404, error="RevisionNotFound")
        files = [{"rfilename": str(file.relative_to(folder))} for file in folder.rglob("*.*")]
        info = {"id": "ward/eyes", "sha": commit, "siblings": files}
        return self.send(200, json.dumps(info).encode())

    def do_HEAD(self):
        self.do_GET()

    def send(self, status, body=b"", commit="", error=""):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("X-Repo-Commit", commit)
        self.send_header("X-Error-Code", error)
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    def log_message(self, *_):
        """Keeps the tests' output clean."""


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.folder, server.head, server.fetched, server.is_down = tmp_path, FIRST, set(), False
        url = f"http://127.0.0.1:{server.server_port}"
        settings = {  # the first two are what HF_ENDPOINT sets, on import
            "ENDPOINT": url,
            "HUGGINGFACE_CO_URL_TEMPLATE": url + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "cache"),
            "HF_HUB_OFFLINE": False,
        }
        for name, value in settings.items():
            monkeypatch.setattr(f"huggingface_hub.constants.{name}", value)
        (data := tmp_path / FIRST / "data").mkdir(parents=True)
        saved(data / "test-00000-of-00002.parquet", MEDMCQA | {"cop": 2})
        saved(data / "test-00001-of-00002.parquet", MEDMCQA | {"cop": 0})
        saved(data / "train.jsonl", MEDQA)
        for name in ("eyes.py", "test.pkl"):
            (data / name).write_text("raise SystemExit")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("name", [f"{NAME}/test", f"hf:ward/eyes@{FIRST}/data/test"])
def test_a_parts_shards_are_one_set_and_nothing_else_is_fetched(hub, name):
    cases = read_cases(Path(name))
    assert [case.truth for case in cases] == ["Arc eye", "Stye"]
    assert cases[0].id != cases[1].id
    assert {Path(name).suffix for name in hub.fetched} == {".parquet"}


def test_a_lone_part_needs_no_name_and_its_tables_come_with_it(hub):
    hub.head = SECOND
    (folder := hub.folder / SECOND).mkdir()
    patients(folder, release(folder))
    assert [case.truth for case in read_cases(Path(NAME))] == ["Gout"]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        (NAME, "several parts; end the name with one of data/test.parquet, data/train.jsonl$"),
        (f"{NAME}/data/test.pkl", "no such part"),
        (f"{NAME}@v9/test", "no such revision"),
        ("hf://datasets/ward/ears", "no such data set"),
        ("hf://eyes", "expected hf://datasets/OWNER/NAME"),
    ],
)
def test_a_name_that_gives_no_one_part_is_refused(hub, name, cause):
    with pytest.raises(InputError, match=cause):
        read_cases(Path(name))
    assert not hub.fetched


def test_a_hub_that_is_down_is_an_outage(hub):
    hub.is_down = True
    with pytest.raises(OutageError, match=f"{NAME}/test: the download failed"):
        read_cases(Path(f"{NAME}/test"))


def test_a_run_depends_on_a_file_that_pins_the_commit(hub, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    overrides = ["seed=1", f"data.train={NAME}/train"]
    with pytest.raises(InputError, match=r"data\.train: a run needs a file"):
        check_inputs(make_config(*overrides))
    data = make_config(*pin_hub_sets(overrides)).data
    before = Path(data.train).read_text()
    hub.head = SECOND
    (hub.folder / SECOND).mkdir()
    saved(hub.folder / SECOND / "train.jsonl", MEDQA, MEDQA)
    [one] = SetReader(data).sets(data.train)
    assert (one.name, len(one.drafts)) == ("eyes-train", 1)
    pin_hub_sets(overrides)
    assert Path(data.train).read_text() != before
    assert len(SetReader(data).sets(data.train)[0].drafts) == 2
