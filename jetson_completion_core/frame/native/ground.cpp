// The ground on a polar grid around the robot, whose cells grow with the range as gaps in depth do.
#include <cstring>

#include "kernels.h"

namespace {

// A float's exponent and first bits are a cheap logarithm: 32 rings for each doubling of the range.
constexpr int kRingShift = 18, kFirstRing = (127 - 3) << 5;  // It begins at 2^-3 m.
constexpr float kNearestM = 0.125f, kFarthestM = 255.f;
constexpr float kShortestRampM = 0.5f;
// A cell holds an upright face if it has a point between these numbers of steps above its lowest.
// A gentle slope spreads the points less, and a higher point may belong to an overhang.
constexpr float kLowestFace = 0.5f, kHighestFace = 3;
constexpr float kSectorRad = 6.2832f / kSectors;

float range_of_ring(Index ring) {
  const int32_t bits = int32_t(kFirstRing + ring) << kRingShift | 1 << (kRingShift - 1);
  float range_m;
  std::memcpy(&range_m, &bits, sizeof bits);
  return range_m;
}

// Whether the surface behind this cell is flat. The first rings are left out, since the network
// rounds an edge off.
bool levels_off(const float* lowest_m, Index ring, Index sector, float max_slope) {
  const auto lowest_from = [&](Index first) {
    float found_m = kInfinity;
    for (Index at = first; at < std::min(first + 8, kRings); ++at)
      found_m = std::min(found_m, lowest_m[at * kSectors + sector]);
    return found_m;
  };
  const Index near = ring + 4, far = near + 12;  // At about 1.1 and 1.4 times the cell's range.
  const float near_m = lowest_from(near), start_m = near_m < kInfinity ? near_m : lowest_from(ring);
  return lowest_from(far) < start_m + 0.1f * max_slope * range_of_ring(ring);
}

// Whether the surface from this cell outwards is a ramp that leads back to `level_m` within
// `gap_m`. Beams graze a ramp that leads down, so two of them are enough there.
bool is_ramp(const float* lowest_m, Index ring, Index sector, float level_m, float gap_m,
             float max_slope, float noise_m) {
  constexpr Index kLength = 14;
  const auto height = [&](Index at) { return lowest_m[at * kSectors + sector]; };
  const float start_m = range_of_ring(ring), start = height(ring);
  const bool down = start < level_m;
  Index last = std::min(ring + kLength, kRings - 1), on_it = 0;
  // Over a shorter way, the rounded edge of a stage just ahead would look like a rising ramp.
  while (!down && last < kRings - 1 && range_of_ring(last) < start_m + kShortestRampM) ++last;
  // So would a stage's top that rises by no more than the noise.
  const Index end = std::min(ring + 3 * kLength, kRings - 1);
  while (!down && last < end && height(last) < start + noise_m) ++last;
  while (last > ring && height(last) == kInfinity) --last;
  if (last - ring < kLength / 2 && down) {
    for (last = std::min(ring + kLength, end); last < end && height(last) == kInfinity;) ++last;
  }
  if (last - ring < kLength / 2) return false;
  const float slope = (height(last) - start) / (range_of_ring(last) - start_m);
  const float back_m = (start - level_m) / slope;
  // The nearest ramp may begin under the robot, whose own level is known only so well.
  const float slack_m = gap_m < start_m ? 0 : 2 * noise_m / max_slope;
  if (!(std::abs(slope) <= max_slope && back_m > 0 && back_m <= gap_m + slack_m)) return false;
  // A ramp still rises in the last third of the way, where a stage has become flat.
  Index late = (ring + 2 * last) / 3;
  while (late < last && height(late) == kInfinity) ++late;
  const float run_m = range_of_ring(last) - range_of_ring(late);
  if (!down && height(last) - height(late) < slope / 2 * run_m) return false;
  for (Index at = ring; at <= last; ++at) {
    if (height(at) == kInfinity) continue;
    if (std::abs(height(at) - start - slope * (range_of_ring(at) - start_m)) > noise_m)
      return false;
    ++on_it;
  }
  return down || on_it >= kLength / 3;
}

WIDE_VECTORS void locate(const Transform level, Index size, const float* __restrict point,
                         int32_t* __restrict cell, float* __restrict height,
                         float* __restrict range) {
  for (Index i = 0; i < size; ++i) {
    const float x = point[4 * i], y = point[4 * i + 1], z = point[4 * i + 2];
    const float ahead = level.moved(0, x, y, z), aside = level.moved(1, x, y, z);
    height[i] = level.moved(2, x, y, z), range[i] = std::sqrt(ahead * ahead + aside * aside);
    // Both are clamped so that NaN, too, becomes a valid cell.
    float range_m = range[i] > kNearestM ? range[i] : kNearestM;
    range_m = range_m < kFarthestM ? range_m : kFarthestM;
    // This grows with the azimuth from -2 to 2, and needs no arc tangent.
    float turn = std::copysign(1 - ahead / (std::abs(ahead) + std::abs(aside)), aside);
    turn = turn > -1.999f ? turn : -1.999f, turn = turn < 1.999f ? turn : 1.999f;
    int32_t bits;
    std::memcpy(&bits, &range_m, sizeof bits);
    cell[i] = ((bits >> kRingShift) - kFirstRing) * int32_t(kSectors) +
              int32_t((turn + 2) * (kSectors / 4));
  }
}

}  // namespace

void locate_on_ground(Floats points, Matrix level_from_camera, Array<int32_t> cells,
                      Array<float> heights_m, Array<float> ranges_m) {
  const Index size = points.rows;
  require(points.columns == 4 && (size < 2 || points.stride == 4), "points have four values each");
  locate(Transform(level_from_camera), size, points.data, cells.list(size), heights_m.list(size),
         ranges_m.list(size));
}

WIDE_VECTORS void walk_ground(Numbers cells, Floats heights_m, float max_slope, float step_m,
                              float step_per_m, float seen_share, Array<float> levels_m,
                              Array<float> reached_m) {
  const Index size = cells.columns;
  const int32_t* cell = cells.list(size);
  const float* height = heights_m.list(size);
  levels_m.expect(kRings, kSectors), reached_m.expect(kRings, kSectors);
  std::vector<float> lowest(kRings * kSectors, kInfinity);
  int32_t nearest_cell = kRings * kSectors, farthest_cell = -1;
  for (Index i = 0; i < size; ++i)
    nearest_cell = std::min(nearest_cell, cell[i]),
    farthest_cell = std::max(farthest_cell, cell[i]);
  require(nearest_cell >= 0 && farthest_cell < kRings * kSectors, "a cell lies outside the grid");
  for (Index i = 0; i < size; ++i) lowest[cell[i]] = lesser(lowest[cell[i]], height[i]);
  // No slope leads up to a face, or across it, even if its foot can be reached.
  std::vector<uint8_t> upright(kRings * kSectors, 0);
  float steps_m[kRings];
  for (Index ring = 0; ring < kRings; ++ring)
    steps_m[ring] = step_m + step_per_m * range_of_ring(ring);
  for (Index i = 0; i < size; ++i) {
    const float step = steps_m[cell[i] / kSectors], above_m = height[i] - lowest[cell[i]];
    if (above_m > kLowestFace * step && above_m < kHighestFace * step) upright[cell[i]] = 1;
  }

  // For each sector: the ground's level where it was last reached, and the range of that place.
  float level[kSectors] = {}, reached[kSectors] = {};
  // How steeply the ground last fell, and the level and the range from which that is measured next.
  float fall[kSectors] = {}, from_level[kSectors] = {}, from_range[kSectors] = {};
  bool blocked[kSectors] = {};  // Since then, something other than ground has been in the way.
  for (Index ring = 0; ring < kRings; ++ring) {
    const float range_m = range_of_ring(ring), step = steps_m[ring];
    const float* low = &lowest[ring * kSectors];
    const uint8_t* face = &upright[ring * kSectors];
    // The level follows the cell as far as the slope allows, and what remains must be a step.
    const auto climb = [&](Index sector, float from_m, float run_m) {
      const float rise_m = max_slope * run_m;
      const float to_m = std::min(std::max(low[sector], from_m - rise_m), from_m + rise_m);
      if (!(std::abs(low[sector] - to_m) <= step)) return false;
      level[sector] = to_m, reached[sector] = range_m, blocked[sector] = face[sector];
      if (range_m > 1.25f * from_range[sector]) {
        const float slope = (from_level[sector] - to_m) / (range_m - from_range[sector]);
        fall[sector] = std::min(slope, max_slope / 1.3f);
        from_level[sector] = to_m, from_range[sector] = range_m;
      }
      return true;
    };
    bool any_left = false;
    const bool has_points = ring >= nearest_cell / kSectors && ring <= farthest_cell / kSectors;
    for (Index sector = 0; has_points && sector < kSectors; ++sector) {
      if (low[sector] == kInfinity) continue;
      const float gap_m = range_m - reached[sector];
      // A raised, flat surface right behind the blind zone is a stage, so no slope leads up to it.
      const bool raised = reached[sector] == 0 && low[sector] > 0;
      const bool sheer = blocked[sector] || face[sector] ||
                         (raised && levels_off(lowest.data(), ring, sector, max_slope));
      if (climb(sector, level[sector], sheer ? 0 : std::min(gap_m, seen_share * range_m))) continue;
      const float sunk_m = level[sector] - low[sector];
      const bool goes_on_falling = sunk_m > 0 && sunk_m < 1.3f * fall[sector] * gap_m + step;
      if (goes_on_falling ||
          (gap_m > seen_share * range_m &&
           is_ramp(lowest.data(), ring, sector, level[sector], gap_m, max_slope, step / 2))) {
        // A rising ramp's first cells may be too noisy to show it, but they belong to it.
        for (Index at = std::max<Index>(ring - 3, 0); raised && at < ring; ++at)
          levels_m[at][sector] = low[sector];
        climb(sector, low[sector], 0);
      } else {
        blocked[sector] = any_left = true;
      }
    }
    // What cannot be reached head on may be reached from the side.
    const auto from_side = [&](Index sector, Index side) {
      const bool lower = level[side] < level[sector] - 2 * step;  // Head on, that is still a drop.
      if (reached[side] != range_m || reached[sector] == range_m || lower) return;
      // The level takes over only the slope between the two cells. If it could also catch up with
      // the surface, it would climb any bank in zigzags.
      const float rise_m = max_slope * kSectorRad * range_m;
      const float slope_m = std::min(std::max(low[sector] - low[side], -rise_m), rise_m);
      climb(sector, level[side] + slope_m, 0);
    };
    for (Index sector = 1; any_left && sector < kSectors; ++sector) from_side(sector, sector - 1);
    for (Index sector = kSectors - 2; any_left && sector >= 0; --sector)
      from_side(sector, sector + 1);
    std::copy_n(level, kSectors, levels_m[ring]), std::copy_n(reached, kSectors, reached_m[ring]);
  }
}

Index pick_obstacles(Floats points, Numbers cells, Floats heights_m, Floats ranges_m,
                     Floats levels_m, Flags trusted, float step_m, float step_per_m, Camera camera,
                     Floats origin_m, Floats confidence, Floats remembered_m,
                     float least_confidence, Array<float> picked) {
  const Index size = points.rows;
  points.expect(size, 4), picked.expect(size, 4);
  remembered_m.expect(confidence.rows, confidence.columns);
  const int32_t* cell = cells.list(size);
  const float *height = heights_m.list(size), *range = ranges_m.list(size);
  const float *level = levels_m.list(kRings * kSectors), *origin = origin_m.list(3);
  const uint8_t* is_trusted = trusted.list(kRings * kSectors);
  Index count = 0;
  for (Index i = 0; i < size; ++i) {
    require(cell[i] >= 0 && cell[i] < kRings * kSectors, "a cell lies outside the grid");
    if (!(height[i] > level[cell[i]] + step_per_m * range[i] + step_m)) continue;
    const float* point = points[i];
    if (!is_trusted[cell[i]]) {
      const float x = point[0] + origin[0], y = point[1] + origin[1], z = point[2] + origin[2];
      const Cell at(x / z * camera.fx + camera.cx, y / z * camera.fy + camera.cy, 1, 1, confidence);
      if (!at.inside || !(confidence[at.row][at.column] >= least_confidence ||
                          remembered_m[at.row][at.column] > 0))
        continue;
    }
    std::memcpy(picked[count++], point, 4 * sizeof(float));
  }
  return count;
}
