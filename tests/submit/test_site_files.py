"""The ready files in clusters/."""

import json
from importlib import metadata, resources
from pathlib import Path

import jsonschema
import pytest
import yaml

CLUSTERS = Path(__file__).parents[2] / "clusters"


@pytest.mark.slow
@pytest.mark.parametrize("file", sorted(CLUSTERS.glob("*.toml")), ids=lambda file: file.name)
def test_a_sweep_file_renders_for_its_scheduler_and_runs_without_one(cli, file):
    assert f"runs/{file.stem}" in cli("submit", file.stem.partition("-")[0], file, "--dry-run")
    assert "1 done" in cli("run", file, "--workers", 0, "--trials", 1, "--path", "study")


def test_the_launchers_config_fits_rays_schema():
    schema = json.loads(resources.files("ray.autoscaler").joinpath("ray-schema.json").read_text())
    config = yaml.safe_load((CLUSTERS / "aws.yaml").read_text())
    jsonschema.validate(config, schema)
    assert config["head_node_type"] in config["available_node_types"]


def test_the_image_has_the_ray_that_parbo_needs():
    series = metadata.version("ray").rpartition(".")[0]
    assert f"FROM rayproject/ray:{series}." in (CLUSTERS / "Dockerfile").read_text()
