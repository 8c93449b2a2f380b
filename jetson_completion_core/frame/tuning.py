"""Every threshold on a frame's way, with its unit and its reason.

Pixels are those of the network's input, and levels are those of an 8-bit image.
"""

# Surfaces and the neighbour index.
CELL_PX = 4  # The side of a cell. Whatever is not decided for a return or a pixel is for a cell.
RANGE_NOISE_M = 0.05  # About three standard deviations of a low-cost LiDAR.
SAME_SURFACE = 1.1  # Two depths within this ratio count as the same.
OTHER_SURFACE = 1.3  # A return this many times as far as its neighbours lies behind them.
WIDEST_GAP_PX = 64  # Returns that are farther apart say nothing about what lies between them.
LEARNED_PARALLAX_PX = 14.0  # The network corrects less parallax than this, and more finely.
DARK_OBJECT_PARALLAX_PX = 5.0  # With less, the rim of a hole is within the network's own error.

# The least confidence that is published. docs/accuracy.md says what a confidence means.
SURFACE_CONFIDENCE = 0.016
CLOUD_CONFIDENCE = 0.08  # A false point costs a robot more than a false pixel.
CONFIRMED_CONFIDENCE = 0.006  # Beside remembered returns, which the network trusts too little.
# The network sees one beam gap past the outermost returns, within these bounds.
MARGIN_CELLS = 2, 6
SMOOTH_SHARE = 0.02  # Enlarging interpolates only across a smaller step in depth than this.
CLOUD_STEP_M, CLOUD_STEP_SHARE = 0.1, 0.005  # The thinned cloud keeps any larger step per pixel.

# False returns.
WEATHER_RANGE_M = 5.0  # Drops are too faint to be seen from farther away.
FEWEST_DROPS = 5  # Fewer lone returns in a scan are small things, and not weather.
DOUBTFUL_SHARE = 0.01  # Of the returns in view. If fewer are rejected, their pixels are NaN.
COMPANY_GAPS = 2.2  # In gaps between beams: a wire at a slant is hit again within this distance.
# Where the shots are dense, that distance shrinks until it holds about this many of them.
COMPANY_SHOTS = 400
ENOUGH_COMPANY = 6  # Rain does not put so many returns in one place, but a bush does.
MIXED_GAP_M = 2.5  # A pulse is too short to mix two surfaces that are farther apart.
MIXED_RANGE_M = 20.0  # Farther away, neighbouring shots are too far apart to outline an edge.
MIXED_REACH_PX = 12  # Three shots of a spinning LiDAR lie within this distance along their beam.
# On each side of a mixed return, the depth changes by less than this share of its step to that side.
LEVEL_BACKGROUND, LEVEL_OBJECT = 0.5, 0.8
REFLECTION_M = 0.25  # A return that is less far under the floor may lie in a dip.

# The image.
DARK_LEVEL, GLARE_LEVEL = 10, 250  # Beyond these, a camera shows only its noise or its limit.
DIM_LEVEL = 24  # Below this, an object and the floor behind it may well have the same colour.
# The network is shown a dimmer region at this level, but more gain would show mostly noise.
LIFTED_LEVEL, MOST_LIFT = 90, 8
MOST_NOISE_LEVELS = 9.0  # With more noise, the network notices thin things better after smoothing.
DETAIL_LEVELS = 2  # A cell that differs less from its surroundings shows no edge and no texture.
SHADOW_STRUCTURE_LEVELS = 0.6  # A deep shadow still has shapes in it. Rounding and noise give less.
BLIND_SHARE = 0.2  # Of the returns in view. A smaller blank region is a shadow or a lamp.
VISIBLE_LEVELS = 20  # The contrast at which a thin object shows in the image.
COLOUR_SHARE, COLOUR_LEVELS = 0.08, 4.0  # How much noise and shading change a surface's colour.
REPLACED_COLOUR = 3.5  # So many times that much can only be another object.
CHANGED_SHARE = 0.4  # Where this share of the returns has lost its colour, the scene has changed.
NOISE_STRUCTURE = 0.4  # Noise has less contrast in large shapes than this share of its detail.
# A sensor's banding or grain makes the cells differ by less, even at a high gain.
GRAIN_LEVELS = 6.0
# An edge is sharp if it makes this share of its step from one cell to the next. A blur with a standard
# deviation of over a cell leaves less. In a clear image, over this share of the cells near edges have one.
SHARP_EDGE, SHARP_SHARE = 0.4, 0.025
GRAIN_SHARE = 0.25  # Where so many pixels differ from their neighbours, a live image never repeats.
PATTERN_BLOCK_PX = 6 * CELL_PX  # Patterns are compared in squares of this size.
# A part of the image with less contrast may look the same wherever the rig goes.
PATTERN_LEVELS = 2.0
# Noise changes a pattern by less than this share of its contrast, and a small shift by more.
SAME_PATTERN_SHARE = 0.25
OTHER_PATTERN_SHARE = 0.6  # Two patterns that differ by this share of their contrast are not alike.
RELATED_PATTERNS = 0.4  # Other light, or a shift by half a cell, leaves a higher correlation.
COVERING_S = 0.25  # A cover comes to rest within this time. A vehicle cannot start and stop in it.
# At the edges of objects, a true image has at least this many times its usual contrast.
OUTLINED = 1.5
STUCK_SHARE = 0.05  # Of the area with returns. A smaller fixed pattern is a caption or a speck.
MOST_BUFFERS = 8  # A camera's driver seldom has more.
LEAST_LAG_S = 0.25  # A smaller lag cannot be told from a few dropped frames and a change of speed.
JUMP_RATIO = 2.5  # Late images have caught up if a step is so many times as long as the last.
LAG_HELD_S = 15.0  # By then the calibration watch has judged the stamps, from many more images.
MOST_EXPOSURE_GAIN = 1.6  # From one frame to the next.

# The rig's motion.
TRACKS, FEWEST_TRACKS = 112, 20  # Returns that are followed from image to image.
TRACK_ERROR_PX = 0.7  # One standard deviation of optical flow.
TRACKS_THAT_FIT = 0.6  # A motion that explains this share of the tracks outranks the odometry.
NEARLY_ALL_TRACKS = 0.8  # It takes this share, or the scans, to show that a parked rig has set off.
GUESS_FAVOUR = 1.3  # To leave a guess behind, a motion must explain the tracks this much better.
SLIP_M, SLIP_SHARE = 0.03, 0.15  # Sound odometry is off by less: in all, and of the way driven.
SLIP_RAD = 0.06  # This allows for wheel odometry, which knows nothing of pitch and roll.
SLIP_HALF_LIFE_S = 0.35  # Small errors add up, so odometry is judged over about this time.
OVERRULING_MISFIT = 0.6  # The scans overrule a motion if another leaves this share of its misfit.
CHANCE_MISFIT = 0.01  # Of a scan's returns: two equally good motions differ by about so many.
WRONG_MOTION_MISFIT = 0.35  # Even in traffic, the right motion leaves fewer out of place.
STEADY_S = 2.0  # A rig seldom keeps its velocity for longer.
MOVER_MISFIT = 0.05  # A person close by can put about this share of a scan's returns out of place.
PLANE_ERROR_M = 0.03  # One standard deviation of a return's distance from the next scan's plane.
USUAL_RANGE_M = 10.0  # A turn is compared with a shift by how far it moves things at this range.
PLANE_ERROR_RAD = PLANE_ERROR_M / USUAL_RANGE_M
FLATNESS_SHARE = 0.005  # Of the range: how rough a surface may be, beyond the noise, to be a plane.

# Remembered returns.
MOST_RETURNS = 32_000  # Each cell of the view keeps one, and there are about so many cells.
TRUSTED_SIGMA_M, MOST_SIGMA_M = 0.08, 0.25  # A return only fills holes; a return is forgotten.
SIGMA_PER_M, SIGMA_PER_M_S = 0.01, 0.01  # Drift, and the errors of clocks, which grow with speed.
AGEING_PER_S = 0.1  # To keep its cell, a return that is a second older must be this much nearer.
DEPTH_ERROR_SHARE = 0.02  # How far a surface may bend between two beams, as a share of its depth.
ON_THE_SCAN_SHARE = 0.5  # If fewer remembered returns lie on the new scan, the motion was wrong.
ON_THE_SCAN_AT_REST = 0.85  # The same where rest is only assumed, which a moving rig may half fit.
WALKING_M_S = 3.0  # A faster rig is in traffic, where what is ahead often moves along with it.

# Moving things.
SAME_MOMENT_S = 0.015  # In this time a runner moves by less than the range noise.
FASTEST_M_S = 25.0  # Toward or away from the rig. Sideways, the search ends at `WIDEST_GAP_PX`.
SLOWEST_M_S = 0.4  # Less cannot be told from an error in the rig's own motion.
GROUP_GAP_M, GROUP_GAP_SHARE = 0.25, 0.02  # Neighbours that differ less in depth are one object.
RECOLOURED_SHARE, SHIFTED_SHARE = 0.04, 0.3  # With fewer of its returns changed, a group stands.
BETTER_COLOURS, WORSE_COLOURS = 0.7, 1.3  # Of the misfit at rest. Between them is only noise.
BETTER_OVERLAP = 0.15  # The gain in returns that meet the scan before, which chance does not give.
MATCHING_LEVELS = 12  # The usual change of a mid-grey surface, by COLOUR_SHARE and COLOUR_LEVELS.
FEWEST_BY_COLOUR = 24  # A smaller group moves only if the scan before has it too.
MOST_GROUPS = 16  # Only the largest changing groups are followed, which bounds a frame's time.

# The ground.
HEIGHT_ERROR_SHARE = 0.03  # An error in depth lifts the floor by this share of the camera's height.
HEIGHT_ERROR_PER_M = 0.006  # An error in angle lifts it by this share of the range.
MOST_MOUNT_TILT_DEG = 35.0  # Between the ground's normal and a guess at it.
USUAL_MOUNT_TILT_DEG = 1.5  # A sensor that is meant to be level is off by about this much.
# An error in the mounting cannot tilt the floor this much against TF, so such a plane is a ramp.
RAMP_DEG = 3 * USUAL_MOUNT_TILT_DEG
FEWEST_GROUND_RETURNS = 12  # Fewer may lie in one plane by chance.
LONE_OBSTACLE_CONFIDENCE = 0.3  # For a point with no return above or below it but the floor's.
LONE_OBSTACLE_RANGE_M = 3.0  # Any nearer point is kept, since the robot may be about to hit it.
SEEN_SHARE = 0.12  # The ground may slope only across gaps of less than this share of the range.
# A flatter ray passes close to many planes, so it tells nothing about the ground.
FLATTEST_GROUND_RAY = 0.05
SETTLED_M = 3.0  # Once the robot has driven so far on a plane, that was no table.
GROUND_PATIENCE_M = 20.0  # The farthest that a robot drives on a plane on which no return lies.
# A rig that moves along its own vertical by this share of its way is not driving.
CLIMB_SHARE = 0.3
AIRBORNE_M = 3.0  # A higher camera may be a drone's, whose height above the ground is free.
# A flatter ray also passes over a road that only dips. The first is for a LiDAR with no steeper one.
DROP_RAY_SLOPES = 0.09, 0.14
# Of the range to the first miss: an edge that was never in sight is put there.
UNSEEN_EDGE_SHARE = 0.35
BLIND_ZONE_MARGIN = 1.15  # An edge is remembered from a little farther than the nearest floor.
DROP_MARGIN_M = 0.5  # If no floor is seen at a drop, its edge is put so far before the first miss.
