"""The parameters, their file, and the rig that they resolve to."""
