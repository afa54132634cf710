"""cluster.yaml, checked with no cloud: against Ray's own code, botocore's EC2 model and moto."""

import json
import re
import tomllib
from importlib.metadata import version
from pathlib import Path

import boto3
import botocore.session
import jsonschema
import pytest
import yaml
from botocore.exceptions import ParamValidationError
from botocore.validate import validate_parameters
from click import ClickException
from moto import mock_aws
from ray.autoscaler._private.aws import config as aws
from ray.autoscaler._private.aws.utils import resource_cache
from ray.autoscaler._private.util import prepare_config, validate_config

from study.engine import placement as placing
from study.planner.plan import load_plan

ROOT = Path(__file__).parents[1]
TEMPLATE = yaml.load((ROOT / "docs/cluster/access.yaml").read_text(), yaml.BaseLoader)
STUDY = ROOT / "ablations/cluster.yaml"


@pytest.fixture
def config():
    """The file with Ray's defaults merged in, as `ray up` sees it."""
    return prepare_config(yaml.safe_load((ROOT / "cluster.yaml").read_text()))


def node_settings(config):
    return {name: kind["node_config"] for name, kind in config["available_node_types"].items()}


def test_fits_rays_schema(config):
    validate_config(config)
    with pytest.raises(jsonschema.ValidationError, match="idle_timeout_minute"):
        validate_config(config | {"idle_timeout_minute": 5})


def test_ray_reads_every_provider_key(config):
    """The schema lets any provider key through."""
    folder = Path(aws.__file__).parent
    source = "".join(file.read_text() for file in [*folder.glob("*.py"), folder.parent / "providers.py"])
    read = set(re.findall(r'(?:provider_config|\["provider"\])\s*(?:\[|\.get\()\s*"(\w+)"', source))
    assert set(config["provider"]) - read == set()
    assert set(config["provider"] | {"cache_stoped_nodes": False}) - read == {"cache_stoped_nodes"}


def test_node_settings_fit_the_ec2_model(config):
    request = botocore.session.get_session().get_service_model("ec2").operation_model("RunInstances")
    shape, counts = request.input_shape, {"MinCount": 1, "MaxCount": 1}

    def check(value, shape):
        """botocore's validator leaves enumerations to the server."""
        if isinstance(value, dict):
            for key, member in value.items():
                check(member, shape.members[key])
        elif isinstance(value, list):
            for member in value:
                check(member, shape.member)
        elif getattr(shape, "enum", None) and value not in shape.enum:
            raise ParamValidationError(report=value)

    def validate(settings):
        validate_parameters(settings | counts, shape)
        check(settings, shape)

    for settings in node_settings(config).values():
        validate(settings)
    for wrong in (
        {"InstanceTyp": "g6.xlarge"},
        {"InstanceType": "g6.xlarg"},
        {"BlockDeviceMappings": [{"Ebs": {"VolumSize": 200}}]},
        {"InstanceMarketOptions": {"MarketType": "sport"}},
    ):
        with pytest.raises(ParamValidationError):
            validate(settings | wrong)


def test_nodes_install_the_pinned_ray_and_nothing_unpinned_by_default(config):
    constraints = (ROOT / "constraints.txt").read_text()
    assert f"\nray=={version('ray')}\n" in constraints  # so the other tests read the Ray that nodes run
    python = re.search(r"Python (3\.\d+)", constraints)[1]
    for commands in (config["head_setup_commands"], config["worker_setup_commands"]):
        [install] = [command for command in commands if "pip install" in command]
        assert "pip install -c constraints.txt . " in install
        assert any(f"--python {python} " in command for command in commands)


def test_mounts_hold_what_an_install_needs_and_no_more(config):
    mounted = set(config["file_mounts"].values())
    assert config["file_mounts"] == {f"~/checkout/{name}": name for name in mounted}
    linked = {path.resolve().name for path in (ROOT / "study").iterdir() if path.is_symlink()}
    readme = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["readme"]
    assert mounted == {"study", "pyproject.toml", "constraints.txt", readme, *linked}


def test_ray_is_private_and_idle_nodes_cost_nothing(config):
    assert config["auth_mode"] == "token"
    assert re.findall(r"--dashboard-host=(\S+)", str(config["head_start_ray_commands"])) == ["127.0.0.1"]
    assert config["provider"]["cache_stopped_nodes"] is False
    for name, kind in config["available_node_types"].items():
        assert kind["min_workers"] == 0
        assert ("InstanceMarketOptions" in kind["node_config"]) == (name != config["head_node_type"])


def test_the_file_for_own_machines_installs_the_same_and_starts_every_address(config):
    own = prepare_config(yaml.safe_load((ROOT / "docs/cluster/machines.yaml").read_text()))
    validate_config(own)
    assert set(own["file_mounts"].values()) == set(config["file_mounts"].values())
    for pinned in (r"uv/[\d.]+/", r"--python \S+", r"install -c \S+ \. \S+"):
        [ours], [clouds] = (re.findall(pinned, " ".join(each["setup_commands"])) for each in (own, config))
        assert ours == clouds
    [kind] = own["available_node_types"].values()
    assert kind["min_workers"] == len(own["provider"]["worker_ips"])


def test_workers_reach_only_archives_below_the_prefix():
    [policy] = TEMPLATE["Resources"]["Worker"]["Properties"]["Policies"]
    [statement] = policy["PolicyDocument"]["Statement"]
    assert statement["Resource"] == "arn:aws:s3:::${Bucket}/${Prefix}/.store/*.zip"
    allowed = TEMPLATE["Parameters"]["Prefix"]["AllowedPattern"]
    assert [bool(re.fullmatch(allowed, each)) for each in ("a/b", "", "*", "a/")] == [
        True,
        False,
        False,
        False,
    ]


def test_the_template_creates_what_the_file_names(config):
    resources = {name: resource["Properties"] for name, resource in TEMPLATE["Resources"].items()}
    roles = {each["InstanceProfileName"]: each["Roles"] for each in resources.values() if "Roles" in each}
    for name, settings in node_settings(config).items():
        expected = "Head" if name == config["head_node_type"] else "Worker"
        assert roles[settings["IamInstanceProfile"]["Name"]] == [expected]
    assert f'ray-cluster-name": "{config["cluster_name"]}"' in json.dumps(resources["Head"])
    allowed = TEMPLATE["Parameters"]["SshFrom"]["AllowedPattern"]
    assert re.fullmatch(allowed, "192.0.2.1/32") and not re.fullmatch(allowed, "0.0.0.0/0")


@pytest.fixture
def ec2(config, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))  # Ray writes an SSH key there
    for name in ("AWS_PROFILE", "AWS_ENDPOINT_URL"):
        monkeypatch.delenv(name, raising=False)
    with mock_aws():
        yield boto3.client("ec2", config["provider"]["region"])
    resource_cache.cache_clear()


def test_bootstrap_opens_no_port(config, ec2):
    def open_ports():
        rules = [
            rule
            for group in ec2.describe_security_groups()["SecurityGroups"]
            for rule in group["IpPermissions"]
        ]
        return [rule["FromPort"] for rule in rules if "0.0.0.0/0" in str(rule)]

    with pytest.raises((AssertionError, ClickException)):  # no group has the placeholder id
        aws.bootstrap_aws(config)

    group = ec2.create_security_group(GroupName="own", Description="own")["GroupId"]
    for settings in node_settings(config).values():
        settings["SecurityGroupIds"] = [group]
    resolved = aws.bootstrap_aws(config)
    assert open_ports() == []
    assert resolved["head_node"] == {}  # where Ray would put its own, all-powerful role
    for settings in node_settings(resolved).values():
        assert settings["SecurityGroupIds"] == [group]
        assert settings["ImageId"].startswith("resolve:ssm:/aws/service/")

    for settings in node_settings(config).values():
        del settings["SecurityGroupIds"]
    aws.bootstrap_aws(config)
    assert open_ports() == [22]  # Ray's default, which the file is there to avoid


def test_a_study_on_the_bare_head_counts_the_workers_to_come(config, monkeypatch, tmp_path):
    (tmp_path / "ray_bootstrap_config.yaml").write_text(json.dumps(config))
    monkeypatch.setenv("HOME", str(tmp_path))
    wanted = load_plan(STUDY, ["data=demo", "encoder=random"]).spec.resources
    placement = placing.place(wanted, placing.possible_nodes())
    assert placement.in_trainer
    assert placement.slots == config["max_workers"]


def test_the_guides_study_also_fits_two_cores():
    overrides = ["data=demo", "encoder=random", "resources.gpu=0", "resources.workers=2"]
    assert placing.place(load_plan(STUDY, overrides).spec.resources, [{"CPU": 2}]).in_trainer
