"""The files in cluster/, as far as they can be checked without starting anything."""

import json
import os
import re
import shlex
import subprocess
import tomllib
from importlib.resources import files
from pathlib import Path
from pkgutil import resolve_name

import jsonschema
import pytest
import yaml

from earvox.cli import earvox

ROOT = Path(__file__).parents[2]
CLUSTER, PAGE = ROOT / "cluster", ROOT / "docs" / "clusters.md"
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
TEXTS = {path.name: path.read_text() for path in [*CLUSTER.iterdir(), PAGE]}
MANIFESTS = ["raycluster", "rayjob", "rayservice"]


def load(name):
    return yaml.safe_load(TEXTS[f"{name}.yaml"])


def cluster_of(name):
    spec = load(name)["spec"]
    return spec.get("rayClusterSpec") or spec.get("rayClusterConfig") or spec


def containers(cluster):
    """The head's, and then the workers'."""
    groups = [cluster["headGroupSpec"], *cluster["workerGroupSpecs"]]
    return [group["template"]["spec"]["containers"][0] for group in groups]


def most_gpus(name):
    groups = {group["groupName"]: group for group in cluster_of(name)["workerGroupSpecs"]}
    return groups["gpu"]["maxReplicas"]


def closed(schema):
    """Kubernetes knows no field that a CRD does not name, whereas JSON Schema allows any."""
    if "properties" in schema:
        schema.setdefault("additionalProperties", False)
    for part in [*schema.get("properties", {}).values(), schema.get("items")]:
        if part:
            closed(part)
    return schema


@pytest.mark.parametrize("name", MANIFESTS)
def test_manifest_fits_kuberays_schema(name):
    if not (folder := os.environ.get("KUBERAY_CRDS")):
        pytest.skip("needs KUBERAY_CRDS, the folder of KubeRay's CRDs")
    crd = yaml.load(Path(folder, f"ray.io_{name}s.yaml").read_text(), yaml.CSafeLoader)["spec"]
    schemas = {f"{crd['group']}/{v['name']}": v["schema"] for v in crd["versions"]}
    manifest = load(name)
    assert manifest["kind"] == crd["names"]["kind"]
    schema = closed(schemas[manifest["apiVersion"]]["openAPIV3Schema"])
    jsonschema.Draft4Validator(schema).validate(manifest)


@pytest.mark.parametrize("name", MANIFESTS)
def test_manifest_scales_and_takes_the_documented_secrets(name):
    cluster = cluster_of(name)
    assert cluster["enableInTreeAutoscaling"]
    assert all(g["minReplicas"] < g["maxReplicas"] for g in cluster["workerGroupSpecs"])
    assert cluster["authOptions"]["mode"] == "token"
    named = {c["envFrom"][0]["secretRef"]["name"] for c in containers(cluster)}
    made = re.findall(r"create secret generic (\S+)", TEXTS[PAGE.name])
    assert named | {cluster["authOptions"]["secretName"]} == set(made)


def test_launcher_config_fits_rays_schema():
    config = load("aws")
    schema = json.loads((files("ray") / "autoscaler" / "ray-schema.json").read_text())
    jsonschema.validate(config, schema)
    assert config["auth_mode"] == "token"
    assert config["head_node_type"] in config["available_node_types"]


@pytest.mark.filterwarnings("ignore::DeprecationWarning:ray")
def test_service_config_parses_and_its_gateway_can_be_reached():
    from ray.serve.schema import ServeDeploySchema

    from earvox.serving.settings import ServeSettings

    config = ServeDeploySchema(**yaml.safe_load(load("rayservice")["spec"]["serveConfigV2"]))
    (application,) = config.applications
    assert callable(resolve_name(application.import_path))
    settings = ServeSettings.parse_keys("args.", application.args)
    assert settings.max_replicas <= most_gpus("rayservice")

    head, *workers = containers(cluster_of("rayservice"))
    assert settings.host == "0.0.0.0"
    assert {"name": "serve", "containerPort": settings.port} in head["ports"]
    # The proxy would take that port. Without it, KubeRay's own probe finds no worker ready.
    assert config.proxy_location == "Disabled"
    assert all("readinessProbe" in worker for worker in workers)


def parsed_job(line):
    script, *arguments = shlex.split(line, comments=True)
    assert (ROOT / script).is_file()
    command = earvox.commands[Path(script).stem.replace("_", "-")]
    return command.make_context(script, arguments).params


def test_ray_job_asks_for_gpus_that_its_cluster_can_add():
    options = parsed_job(load("rayjob")["spec"]["entrypoint"].removeprefix("python "))
    assert options["device"] == "cuda"
    assert options["replicas"] <= most_gpus("rayjob")


@pytest.mark.parametrize("name", [PAGE.name, "slurm.sh"])
def test_example_commands_parse(name):
    lines = re.findall(r"(?:python|slurm\.sh) (jobs/.*)", TEXTS[name].replace("\\\n", ""))
    assert lines
    for line in lines:
        parsed_job(line)


def test_versions_agree_with_pyproject():
    pins = dict(pin.split("==") for pin in PROJECT["tool"]["uv"]["constraint-dependencies"])
    assert {cluster_of(name)["rayVersion"] for name in MANIFESTS} == {pins["ray"]}
    assert f"ray[default]=={pins['ray']}" in TEXTS[PAGE.name]
    tags = re.findall(r"REGISTRY/earvox:(\S+)", "\n".join(TEXTS.values()))
    assert set(tags) == {PROJECT["project"]["version"]}


def test_image_is_built_from_what_there_is():
    allowed = re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.M)
    copies = re.findall(r"^COPY --chown=\S+ (.+) \S+$", TEXTS["Dockerfile"], re.M)
    assert set(" ".join(copies).split()) == set(allowed)
    assert all((ROOT / path).exists() for path in allowed)
    extras = set(re.findall(r"--extra (\S+)", TEXTS["Dockerfile"]))
    assert extras == set(PROJECT["project"]["optional-dependencies"])


@pytest.mark.parametrize("name", sorted(TEXTS))
def test_no_secret_is_written_out(name):
    variable = r"\w*(?:TOKEN|_KEY|_KEY_ID|PASSWORD|auth_token)"
    value = r"""(?:=|: |,?\s+value: )["']?[^\s$"']"""
    assert not re.search(rf"{variable}{value}|kind: Secret|AKIA\w{{16}}", TEXTS[name])


def test_slurm_script_points_the_job_at_its_cluster(tmp_path):
    script = CLUSTER / "slurm.sh"
    subprocess.run(["bash", "-n", script], check=True)
    stubs = {"srun": 'printf "%s\\n" "$RAY_AUTH_MODE $RAY_AUTH_TOKEN" "$@"', "python": "echo made"}
    for name, body in stubs.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    slurm = {"SLURM_CPUS_PER_TASK": "4", "SLURM_JOB_NUM_NODES": "2", "HEAD_IP": "127.0.0.1"}
    environment = slurm | {"PATH": f"{tmp_path}:{os.defpath}"}
    job = ["jobs/synthesize.py", "my talks"]
    output = subprocess.check_output(["bash", script, *job], env=environment, text=True)
    authentication, *words = output.splitlines()
    assert authentication == "token made"
    assert words[words.index("--") + 1 :] == ["env", "RAY_ADDRESS=127.0.0.1:6379", "python", *job]
