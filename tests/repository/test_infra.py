"""What can be checked of `infra/` without Docker or Kubernetes."""

import re
import subprocess
import sys
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from diagtree.ops.compose import compose_settings

ROOT = Path(__file__).parents[2]
INFRA = ROOT / "infra"
SERVICES = yaml.safe_load((INFRA / "compose.yaml").read_text())["services"]
MANIFESTS = {
    manifest["kind"]: manifest
    for name in yaml.safe_load((INFRA / "kuberay/kustomization.yaml").read_text())["resources"]
    for manifest in yaml.safe_load_all((INFRA / "kuberay" / name).read_text())
}
CLUSTER = MANIFESTS["RayCluster"]["spec"]
[WORKERS] = CLUSTER["workerGroupSpecs"]
PODS = {
    "head": CLUSTER["headGroupSpec"]["template"],
    "worker": WORKERS["template"],
    "driver": MANIFESTS["Job"]["spec"]["template"],
}


@pytest.mark.slow
def test_the_compose_file_fits_its_schema():
    check = [sys.executable, "-m", "check_jsonschema", "--builtin-schema", "vendor.compose-spec"]
    subprocess.run([*check, INFRA / "compose.yaml"], check=True)


def test_ports_are_published_on_loopback_only():
    ports = [port for service in SERVICES.values() for port in service.get("ports", [])]
    assert {str(port).rsplit(":", 2)[0] for port in ports} == {"127.0.0.1"}
    assert not any("network_mode" in service for service in SERVICES.values())


def test_every_secret_is_required_and_has_no_default():
    secrets = [
        value
        for service in SERVICES.values()
        for name, value in service["environment"].items()
        if re.search("PASSWORD|SECRET|KEY|TOKEN", name)
    ]
    required = [re.fullmatch(r"\$\{(\w+):\?[^}]+\}", value) for value in secrets]
    assert all(required), secrets
    example = re.findall(r"^\w.*", (INFRA / ".env.example").read_text(), re.MULTILINE)
    assert set(example) == {f"{match[1]}=" for match in required}
    assert not re.search(r"://[^/\s]*:[^/\s]*@", str(SERVICES)), "a password is in a URL"


def test_secrets_and_cases_stay_out_of_git_and_images():
    assert "*.env" in (INFRA / ".gitignore").read_text().split()
    rules = re.findall(r"^[^#\n].*", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    assert rules[0] == "*"
    copied = [path for rule in rules if rule[0] == "!" for path in ROOT.glob(rule[1:])]
    for private in ("infra/.env", ".dvc/config.local", ".dvc/cache", ".git", "data", "outputs"):
        assert not any((ROOT / private).is_relative_to(path) for path in copied), private
    links = [path.resolve() for path in (ROOT / "src/diagtree").iterdir() if path.is_symlink()]
    assert set(links) <= {path.resolve() for path in copied}


@pytest.mark.parametrize("kind", sorted(MANIFESTS.keys() - {"RayCluster"}))
def test_a_manifest_fits_its_schema(kind):
    kubernetes_validate.validate(MANIFESTS[kind], "1.31", strict=True)


@pytest.mark.parametrize("name", PODS)
def test_a_pod_fits_its_schema_and_is_under_the_network_policy(name):
    pod = {"apiVersion": "v1", "kind": "Pod", **PODS[name]}
    kubernetes_validate.validate(pod, "1.31", strict=True)
    policy = MANIFESTS["NetworkPolicy"]["spec"]
    assert policy["ingress"] == [{"from": [{"podSelector": policy["podSelector"]}]}]
    assert policy["podSelector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()


def test_the_cluster_names_the_pinned_ray():
    pins = (ROOT / "requirements/constraints.txt").read_text().splitlines()
    assert f"ray=={CLUSTER['rayVersion']}" in pins


def test_the_jobs_overrides_compose_and_its_actors_fit_the_workers():
    [driver], [worker] = (PODS[name]["spec"]["containers"] for name in ("driver", "worker"))
    config = compose_settings(ROOT / "conf", driver["args"]).config
    cluster, limits = config.cluster, worker["resources"]["limits"]
    assert cluster.kind == "ray"
    assert cluster.gpus_per_worker == cluster.gpus_per_rank == 1
    room = min(int(limits["nvidia.com/gpu"]), int(limits["cpu"]) // config.threads)
    assert cluster.rollout_workers + cluster.trainer_ranks <= WORKERS["replicas"] * room


def test_the_job_replaces_the_volumes_settings_but_keeps_its_pinned_splits(tmp_path):
    [driver] = PODS["driver"]["spec"]["containers"]
    copying = driver["command"][2].partition("until ray")[0]
    copying = copying.replace("/volume/project", "volume").replace("/project/.", "../image/.")

    def start_with(*names):
        for path in (tmp_path / name for name in names):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
        subprocess.run(["bash", "-euc", copying], cwd=tmp_path, check=True)
        return {path.name for path in (tmp_path / "volume").rglob("*.*")}

    assert start_with("image/conf/config.yaml") == {"config.yaml"}
    kept = start_with("volume/conf/sets/splits.json", "volume/conf/old.yaml", "volume/src/old.py")
    assert kept == {"config.yaml", "splits.json"}


def test_a_worker_has_rays_token_in_env_which_the_operator_copies_to_its_init_container():
    [worker] = PODS["worker"]["spec"]["containers"]
    source = {"secretKeyRef": {"name": "diagtree-ray", "key": "RAY_AUTH_TOKEN"}}
    assert {"name": "RAY_AUTH_TOKEN", "valueFrom": source} in worker["env"]
