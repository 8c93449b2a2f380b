"""Judging the extrinsic calibration of a rig, and searching for a better one."""
