"""`calibrate`: refine the extrinsic calibration and the time offset, and write a parameter file."""
