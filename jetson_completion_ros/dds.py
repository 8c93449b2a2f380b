"""Choosing the Fast DDS profile. Run as a module, it prints the file for the user's drivers."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Mapping

from jetson_completion_core.inference.model_file import shipped_folder

PROFILE_VARIABLE = "FASTRTPS_DEFAULT_PROFILES_FILE"


def fastdds_profile(environment: Mapping[str, str]) -> str:
    """The user's own profile if there is one, or else the shipped one for this environment.

    For ROS_LOCALHOST_ONLY=1, Foxy and Humble only add a loopback transport to those of the profile.
    So the profile itself must not have a transport that reaches the network.
    """
    config = shipped_folder("config")
    usual, given = config / "fastdds.xml", environment.get(PROFILE_VARIABLE)
    # The usual profile may have been exported before ROS_LOCALHOST_ONLY was.
    if given is not None and not _same_content(Path(given), usual):
        return given
    if environment.get("ROS_LOCALHOST_ONLY") == "1":  # The only value that ROS accepts.
        return str(config / "fastdds_localhost.xml")
    return str(usual)


def _same_content(path: Path, shipped: Path) -> bool:
    return path.is_file() and path.read_bytes() == shipped.read_bytes()


if __name__ == "__main__":
    print(fastdds_profile(os.environ))
