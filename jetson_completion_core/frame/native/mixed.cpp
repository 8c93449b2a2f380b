// Mixed returns: shots that grazed an edge, and came back from between it and its background.
#include <array>

#include "kernels.h"
#include "lists.h"

namespace {

// A return is in the middle, with its three closest neighbours along the beam on either side.
constexpr int kOwn = 3;
using Beam = std::array<float, 2 * kOwn + 1>;

// Their depths from left to right, with 0 where there is none within reach.
Beam beam_around(const Floats& table, const Lists& lists, Index i, float reach_px) {
  Beam depths_m = {}, apart_px;
  apart_px.fill(kInfinity), depths_m[kOwn] = table[Z][i];
  lists.around(i, [&](Index other) {
    const Offset to = offset(table, i, other);
    float px = std::abs(to.across), depth_m = table[Z][other];
    if (px > reach_px || std::abs(to.down) > 0.6f + 0.1f * px || px < 0.1f) return true;
    const int side = to.across < 0 ? -1 : 1;
    for (int at = kOwn + side; std::abs(at - kOwn) <= kOwn; at += side)
      if (px < apart_px[at]) std::swap(px, apart_px[at]), std::swap(depth_m, depths_m[at]);
    return true;
  });
  return depths_m;
}

struct Edges {
  float noise_m, gap_m, level_background, level_object;

  bool lies_between(float own_m, float first_m, float second_m) const {
    const float near_m = lesser(first_m, second_m), far_m = greater(first_m, second_m);
    return own_m > near_m + noise_m && own_m < far_m - noise_m && far_m < near_m + gap_m;
  }

  bool apart(float own_m, float other_m) const {
    return other_m > 0 && std::abs(other_m - own_m) > 2 * noise_m;
  }

  // In foliage the depths fall in any order, but no two shots have exactly the background's.
  bool same(float depth_m, float background_m) const {
    return std::abs(depth_m - background_m) < noise_m + 0.002f * background_m;
  }

  // The depth of an upright edge that the shots from `first` to `last` have grazed, or 0.
  // The surfaces on its two sides are level. A wall at a grazing angle has even steps instead.
  float upright_m(const Beam& beam, int first, int last) const {
    const float left_m = beam[first - 1], right_m = beam[last + 1];
    for (int at = first; at <= last; ++at)
      if (!(apart(beam[at], left_m) && apart(beam[at], right_m) &&
            lies_between(beam[at], left_m, right_m)))
        return 0;
    const bool left_is_behind = left_m > right_m;
    // Two shots may lie on the object's side face, if their slope leads back to its edge.
    const float edge_m = lesser(left_m, right_m), inner_m = beam[left_is_behind ? last : first];
    const float step_m = beam[left_is_behind ? first : last] - inner_m;
    if (inner_m - edge_m < step_m + noise_m) return 0;
    const auto is_level = [&](int run, int outwards, bool behind) {
      const float side_m = beam[run + outwards], outer_m = beam[run + 2 * outwards];
      const float limit = behind ? level_background : level_object;
      return std::abs(outer_m - side_m) < limit * std::abs(beam[run] - side_m) &&
             (!behind || same(outer_m, side_m));
    };
    const bool sudden = is_level(first, -1, left_is_behind) && is_level(last, 1, !left_is_behind);
    return sudden ? edge_m : 0;
  }

  // The same for a level edge, whose two sides the beams above and below show.
  float level_m(const Beam& beam, float above_m, float below_m) const {
    const float own_m = beam[kOwn], left_m = beam[kOwn - 1], right_m = beam[kOwn + 1];
    const bool ragged = apart(own_m, left_m) && apart(own_m, right_m) &&
                        std::abs(left_m + right_m - 2 * own_m) > 4 * noise_m;
    if (!(ragged && lies_between(own_m, above_m, below_m))) return 0;
    for (int at : {kOwn - 2, kOwn - 1, kOwn + 1, kOwn + 2})
      if (same(beam[at], greater(above_m, below_m))) return lesser(above_m, below_m);
    return 0;
  }
};

}  // namespace

void find_mixed(Floats table, Floats from_lidar, Floats nearest_m, Numbers above, Numbers below,
                float cell_px, Camera camera, float reach_px, float farthest_m, float noise_m,
                float gap_m, float level_background, float level_object, Array<float> edges_m) {
  const Index size = size_of_table(table), rows = nearest_m.rows, columns = nearest_m.columns;
  from_lidar.expect(FIELDS, size), above.expect(rows, columns), below.expect(rows, columns);
  float* edge_m = edges_m.list(size);
  const Edges edges = {noise_m, gap_m, level_background, level_object};
  const Lists lists(from_lidar, camera, reach_px, 1 + 0.1f * reach_px);
  const auto depth_of = [&](Index number) {
    return size_t(number) < size_t(size) ? table[Z][number] : kInfinity;
  };
  for (Index i = 0; i < size; ++i) {
    edge_m[i] = 0;
    const Cell cell(table[COLUMN][i], table[ROW][i], cell_px, cell_px, nearest_m);
    if (!(cell.inside && table[Z][i] < farthest_m)) continue;
    // Nearly every return has another of its own depth in the cell to its left or to its right.
    const auto has_its_depth = [&](Index column) {
      return column >= 0 && column < columns &&
             std::abs(nearest_m[cell.row][column] - table[Z][i]) <= noise_m;
    };
    if (has_its_depth(cell.column - 1) || has_its_depth(cell.column + 1)) continue;

    const Beam beam = beam_around(from_lidar, lists, i, reach_px);
    for (const auto& [first, last] : {std::pair{kOwn, kOwn}, {kOwn - 1, kOwn}, {kOwn, kOwn + 1}})
      if (edge_m[i] == 0) edge_m[i] = edges.upright_m(beam, first, last);
    // The adjacent cells are passed over, since a slanting beam runs through them itself.
    if (edge_m[i] == 0)
      edge_m[i] =
          edges.level_m(beam, depth_of(above[std::max<Index>(cell.row - 2, 0)][cell.column]),
                        depth_of(below[std::min(cell.row + 2, rows - 1)][cell.column]));
  }
}
