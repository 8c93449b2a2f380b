// The loops of a frame. Each checks its arrays' shapes, and takes its thresholds from the caller.
// The arrays that a kernel writes come last, and must not overlap any other.
#pragma once

#include "arrays.h"

// project.cpp

// Deskews and projects Nx3 points: each is moved by `at_start` plus its offset times `per_second`.
// Those in view get their position, their pixel and their LiDAR's position in the table, and their
// number in `shots`. Returns how many they are.
Index project(Floats points, Floats offsets_s, Matrix at_start, Matrix per_second, Camera camera,
              float nearest_m, float farthest_m, Array<float> table, Array<int32_t> shots);
// Carries the returns into another view.
void move(Array<float> table, Matrix after_from_before, Camera camera, float nearest_m,
          Array<uint8_t> in_view);
void copy_chosen(Floats table, Flags chosen, Array<float> copy);
// Each cell of the map gets the depth of its nearest return, unless it holds a nearer one already.
void draw(Floats table, Flags chosen, float cell_px, Array<float> depth_m);
// The map's value at each return, or 0 outside it.
void look_up(Floats table, Floats map, float cell_px, Array<float> values);
// Adds each return's weight to its cell.
void add_up(Floats table, Floats weights, float cell_px, Array<float> sums);

// neighbours.cpp

// For each cell: the depth of its nearest return or 0, and the numbers of the closest returns in
// its column of cells, at or above it and at or below it, or -1.
void index_returns(Floats table, Flags chosen, float cell_px, Array<float> nearest_m,
                   Array<int32_t> above, Array<int32_t> below);
// The inverse of a map of depths, in which 0 is no depth, after a morphological closing whose
// window reaches so many cells down and across on each side.
void close_gaps(Floats nearest_m, int down, int across, Array<float> inverse);
// For each return of the table, from the scan's returns above and below it: the nearer depth, the
// farther one, the depth of a plane through both, and the lesser of the two differences in colour.
// All four are 0 unless both lie within reach.
void between(Floats table, Floats scan, Numbers above, Numbers below, float cell_px, float reach_px,
             Array<float> found);
// Counts the neighbours in 3D of each return, within its own radius if that is not 0, up to
// `enough`. Where it lies halfway between two of them, all three are marked.
void find_company(Floats table, Floats radii_px, Camera camera, float widest_px, float noise_px,
                  float noise_m, int enough, Array<int32_t> counts, Array<uint8_t> on_a_line);

// Joins the indexed returns that are neighbours in the image and in depth. Each return gets the
// number of one member of its group.
void group(Floats table, Flags chosen, Numbers above, float cell_px, float reach_px, float gap_m,
           float gap_share, Array<int32_t> groups);

// mixed.cpp

// For each return that hangs between an edge and its background, alone or with one neighbour along
// its beam: the depth of that edge. The others get 0. The three maps are the table's index, and
// `from_lidar` is the same table with the pixels that a camera at the LiDAR would give it.
void find_mixed(Floats table, Floats from_lidar, Floats nearest_m, Numbers above, Numbers below,
                float cell_px, Camera camera, float reach_px, float farthest_m, float noise_m,
                float gap_m, float level_background, float level_object, Array<float> edges_m);

// motion.cpp

// Improves a camera's motion, so that 3xN points land on the Nx2 pixels where they were seen. There
// is one round for each width, in which a point that is farther off hardly counts. `stiffness`
// holds the translation and the rotation to their first values. Gives each point's final error.
// `on_planes` is 7xM: further points p, each with the n and d of a plane n.p = d that it should
// land on, which are scaled so that a misfit of 1 counts as much as a pixel.
void fit_motion(Floats points, Floats seen_px, Floats on_planes, Camera camera, Floats widths_px,
                Floats stiffness, Array<double> motion, Array<float> errors_px);
// Fits a plane v.p = 1 to the 3xN points of each numbered patch, as a LiDAR at the origin measured
// them, and writes v to that row of `planes`. It is 0 if the patch has fewer than `fewest` points,
// if their rays spread by less than `least_spread_rad` out of a plane, or if their ranges are off
// by more than `noise_m` plus `rough_share` of the range.
void fit_planes(Floats points, Numbers patches, int fewest, float least_spread_rad, float noise_m,
                float rough_share, Array<double> planes);
// The mean difference in colour, of at most `most_levels` each, between the returns and the image,
// for a grid of shifts that are `step_px` apart. The grid's centre is no shift.
void try_shifts(Floats table, Image rgb, int step_px, float most_levels, Array<float> costs);

// update.cpp

// A return outside the image gets NaN.
void take_colours(Array<float> table, Image rgb);
// Compares each return with its pixel and four that are `reach_px` from it. Gives how far its
// colour lies outside theirs, in units of `share` of the colour plus `levels`, and their least and
// greatest value.
void compare_colours(Floats table, Image rgb, int reach_px, float share, float levels,
                     Array<float> found);
// Where a shot from `lidar_m` went a return's way, lowers `beyond_m` to how much farther it ended.
void along_rays(Floats table, Floats scan, Floats lidar_m, Camera camera, float across_px,
                float down_px, int spread, Array<float> beyond_m);
// Of the chosen returns in each cell, leaves only the one with the lowest rank chosen.
void thin(Floats table, Floats ranks, Camera camera, float across_px, float down_px,
          Array<uint8_t> chosen);

// mask.cpp

// Makes a Completion's maps from the network's, which begin at the row `top`. A pixel keeps its
// surface if it has its cell's `least_confidence`. Where that is more than `usual_confidence`, no
// other pixel is valid. A return keeps its own depth, and gets the usual confidence if it is
// hidden. No pixel that is `off_scene` is valid. Returns false if the network's maps hold
// impossible values.
bool mask(Floats mean_m, Floats confidence, Floats surface_m, Floats sparse_m, Flags off_scene,
          Index top, Floats least_confidence, Index cell_px, float same_surface,
          float usual_confidence, float farthest_m, Array<float> mean_out,
          Array<float> confidence_out, Array<float> surface_out, Array<uint8_t> valid_out);

// enlarge.cpp

// Interpolates linearly where that stays within `smooth_share` of the nearest pixel, and otherwise
// takes that pixel. So no depth lies between the two sides of an edge. Each return that has its
// own depth in the small map gets that in the large one too.
void enlarge(Floats small_m, float smooth_share, Floats table, Array<float> large_m);

// cloud.cpp

// Writes x, y, z and a packed colour for each return, for one confident pixel of each block of
// `stride` squared, and for any other that is a step in depth away from it. Returns their number.
Index make_cloud(Floats depth_m, Floats confidence, Floats sparse_m, Floats remembered_m, Image rgb,
                 Camera camera, Floats origin_m, float least_confidence, Index stride, float step_m,
                 float step_share, Array<float> points);

// ground.cpp

constexpr Index kRings = 352, kSectors = 256;
// For Nx4 points, in a frame with z up: their flat cells in the polar grid, heights and ranges.
void locate_on_ground(Floats points, Matrix level_from_camera, Array<int32_t> cells,
                      Array<float> heights_m, Array<float> ranges_m);
// Follows the ground outwards from a height of 0. It may slope only over measured surface, in which
// no gap exceeds `seen_share` of the range. Each cell gets the level of the last ground on the way
// to it, and the range of that ground.
void walk_ground(Numbers cells, Floats heights_m, float max_slope, float step_m, float step_per_m,
                 float seen_share, Array<float> levels_m, Array<float> reached_m);
// Copies the Nx4 points that are over a step above their cell's level. In a cell that is not
// `trusted`, a point also needs `least_confidence` or a remembered return at its pixel, which it
// has after a shift by `origin_m`. Returns their number.
Index pick_obstacles(Floats points, Numbers cells, Floats heights_m, Floats ranges_m,
                     Floats levels_m, Flags trusted, float step_m, float step_per_m, Camera camera,
                     Floats origin_m, Floats confidence, Floats remembered_m,
                     float least_confidence, Array<float> picked);
