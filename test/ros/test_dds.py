"""Which Fast DDS profile the node chooses. These tests start no DDS."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from jetson_completion_ros.dds import PROFILE_VARIABLE, fastdds_profile


def transports(profile):
    """The type of each transport in use, with the only addresses that it may use."""
    root = ElementTree.parse(profile).getroot()
    assert root.findtext(".//{*}useBuiltinTransports") == "false"
    used = {element.text for element in root.findall(".//{*}userTransports/{*}transport_id")}
    return {
        each.findtext("{*}type"): [address.text for address in each.findall(".//{*}address")]
        for each in root.findall(".//{*}transport_descriptor")
        if each.findtext("{*}transport_id") in used
    }


@pytest.mark.parametrize(
    ("environment", "addresses"),
    [({}, []), ({"ROS_LOCALHOST_ONLY": "0"}, []), ({"ROS_LOCALHOST_ONLY": "1"}, ["127.0.0.1"])],
)
def test_udp_stays_on_loopback_exactly_when_the_user_asks(environment, addresses):
    assert transports(fastdds_profile(environment)) == {"SHM": [], "UDPv4": addresses}


def test_an_exported_copy_of_our_profile_gives_way_but_the_users_own_does_not(tmp_path):
    copy = shutil.copy(fastdds_profile({}), tmp_path)
    environment = {"ROS_LOCALHOST_ONLY": "1", PROFILE_VARIABLE: copy}
    assert transports(fastdds_profile(environment))["UDPv4"] == ["127.0.0.1"]
    (tmp_path / "fastdds.xml").write_text("<profiles/>")
    assert fastdds_profile(environment) == copy


@pytest.mark.parametrize("page", ["README.md", "docs/install.md", "docs/node.md"])
def test_each_quick_start_gives_the_drivers_the_profile_that_the_node_uses(page):
    lines = (Path(__file__).parents[2] / page).read_text("utf-8").splitlines()
    (export,) = (line for line in lines if line.lstrip().startswith(f"export {PROFILE_VARIABLE}"))
    script = f"{export.replace('python3', sys.executable)}\nprintenv {PROFILE_VARIABLE}"
    environment = {**os.environ, "ROS_LOCALHOST_ONLY": "1"}
    printed = subprocess.check_output(["sh", "-c", script], env=environment, text=True)
    assert printed.strip() == fastdds_profile(environment)
