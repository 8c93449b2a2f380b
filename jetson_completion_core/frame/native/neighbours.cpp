// The neighbour index of a scan, and the searches that use it.
#include "kernels.h"
#include "lists.h"

WIDE_VECTORS static void inherit(Index columns, int32_t* own, const int32_t* other) {
  for (Index at = 0; at < columns; ++at) {
    const int32_t number = own[at], next = other[at];
    own[at] = number < 0 ? next : number;
  }
}

void index_returns(Floats table, Flags chosen, float cell_px, Array<float> nearest_m,
                   Array<int32_t> above, Array<int32_t> below) {
  const Index size = size_of_table(table), rows = nearest_m.rows, columns = nearest_m.columns;
  const uint8_t* wanted = chosen.list(size);
  above.expect(rows, columns), below.expect(rows, columns);
  nearest_m.fill(0), above.fill(-1), below.fill(-1);
  for (Index i = 0; i < size; ++i) {
    const Cell cell(table[COLUMN][i], table[ROW][i], cell_px, cell_px, nearest_m);
    if (!wanted[i] || !cell.inside) continue;
    float& nearest = nearest_m[cell.row][cell.column];
    if (nearest != 0 && nearest <= table[Z][i]) continue;
    nearest = table[Z][i];
    above[cell.row][cell.column] = below[cell.row][cell.column] = int32_t(i);
  }
  for (Index row = 1; row < rows; ++row) inherit(columns, above[row], above[row - 1]);
  for (Index row = rows - 2; row >= 0; --row) inherit(columns, below[row], below[row + 1]);
}

// Takes each value to the greatest or the least within reach, first down and then across.
WIDE_VECTORS static void spread(const Array<float>& map, Index down, Index across, bool greatest) {
  const Index width = map.columns;
  std::vector<float> down_the_columns(map.rows * width);
  const auto merge = [greatest](float* __restrict own, const float* other, Index length) {
    for (Index at = 0; greatest && at < length; ++at) own[at] = greater(own[at], other[at]);
    for (Index at = 0; !greatest && at < length; ++at) own[at] = lesser(own[at], other[at]);
  };
  for (Index row = 0; row < map.rows; ++row) {
    const Index first = std::max<Index>(row - down, 0), last = std::min(row + down, map.rows - 1);
    float* own = down_the_columns.data() + row * width;
    std::copy_n(map[first], width, own);
    for (Index other = first + 1; other <= last; ++other) merge(own, map[other], width);
  }
  for (Index row = 0; row < map.rows; ++row) {
    const float* line = down_the_columns.data() + row * width;
    std::copy_n(line, width, map[row]);
    for (Index shift = 1; shift <= across && shift < width; ++shift)
      merge(map[row], line + shift, width - shift), merge(map[row] + shift, line, width - shift);
  }
}

WIDE_VECTORS void close_gaps(Floats nearest_m, int down, int across, Array<float> inverse) {
  inverse.expect(nearest_m.rows, nearest_m.columns);
  require(down >= 0 && across >= 0, "the reach must not be negative");
  for (Index row = 0; row < inverse.rows; ++row) {
    const float* depth_m = nearest_m[row];
    float* __restrict out = inverse[row];
    for (Index at = 0; at < inverse.columns; ++at) out[at] = depth_m[at] > 0 ? 1 / depth_m[at] : 0;
  }
  spread(inverse, down, across, true), spread(inverse, down, across, false);
}

WIDE_VECTORS void between(Floats table, Floats scan, Numbers above, Numbers below, float cell_px,
                          float reach_px, Array<float> found) {
  const Index size = size_of_table(table), scan_size = size_of_table(scan);
  below.expect(above.rows, above.columns), found.expect(4, size);
  found.fill(0);
  const auto valid = [scan_size](Index number) { return size_t(number) < size_t(scan_size); };

  // First the two returns are fetched for a block of places, and then the arithmetic vectorises.
  constexpr Index kBlock = 256;
  float upper[FIELDS][kBlock] = {}, lower[FIELDS][kBlock] = {};
  for (Index first = 0; first < size; first += kBlock) {
    const Index length = std::min(kBlock, size - first);
    for (Index i = 0; i < length; ++i) {
      const float row = table[ROW][first + i];
      const Cell cell(table[COLUMN][first + i], row, cell_px, cell_px, above);
      upper[ROW][i] = kNan;  // Unless both are found.
      if (!cell.inside) continue;
      Index over = above[cell.row][cell.column], under = below[cell.row][cell.column];
      if (!valid(over) || !valid(under)) continue;
      // A return in the same cell lies on one side, unless it is level.
      const bool same = over == under;
      const Index up = same & (scan[ROW][over] > row + 1) & (cell.row > 0);
      const Index down = same & (scan[ROW][under] < row - 1) & (cell.row + 1 < below.rows);
      over = above[cell.row - up][cell.column], under = below[cell.row + down][cell.column];
      if (!valid(over) || !valid(under)) continue;
      for (int field : {Z, ROW, RED, GREEN, BLUE})
        upper[field][i] = scan[field][over], lower[field][i] = scan[field][under];
    }
    float results[4][kBlock];
    for (Index i = 0; i < length; ++i) {
      const float row = table[ROW][first + i], top = upper[ROW][i], bottom = lower[ROW][i];
      const float upper_m = upper[Z][i], lower_m = lower[Z][i];
      const float share = lesser(greater((row - top) / greater(bottom - top, 1), 0), 1);
      const float plane_m = upper_m * lower_m / (lower_m + share * (upper_m - lower_m));
      float to_upper = 0, to_lower = 0;
      for (int field = RED; field <= BLUE; ++field) {
        to_upper = greater(to_upper, std::abs(table[field][first + i] - upper[field][i]));
        to_lower = greater(to_lower, std::abs(table[field][first + i] - lower[field][i]));
      }
      const bool near = (row - top <= reach_px) & (bottom - row <= reach_px);
      results[0][i] = near ? lesser(upper_m, lower_m) : 0,
      results[1][i] = near ? greater(upper_m, lower_m) : 0;
      results[2][i] = near ? plane_m : 0, results[3][i] = near ? lesser(to_upper, to_lower) : 0;
    }
    for (int kind = 0; kind < 4; ++kind) std::copy_n(results[kind], length, found[kind] + first);
  }
}

namespace {

// Whether two returns lie on one ray of the LiDAR, as in dual-return mode.
bool same_shot(const Floats& table, Index first, Index second) {
  constexpr float kLeastBetweenShotsRad = 2e-4f;
  const auto slope = [&](Index i, int axis) {
    return (table[X + axis][i] - table[LIDAR_X + axis][i]) / (table[Z][i] - table[LIDAR_Z][i]);
  };
  return std::abs(slope(first, 0) - slope(second, 0)) +
             std::abs(slope(first, 1) - slope(second, 1)) <
         kLeastBetweenShotsRad;
}

}  // namespace

void find_company(Floats table, Floats radii_px, Camera camera, float widest_px, float noise_px,
                  float noise_m, int enough, Array<int32_t> counts, Array<uint8_t> on_a_line) {
  const Index size = size_of_table(table);
  const float* radii = radii_px.list(size);
  int32_t* count = counts.list(size);
  uint8_t* lined = on_a_line.list(size);
  counts.fill(0), on_a_line.fill(0);
  const Lists lists(table, camera, widest_px, widest_px);
  std::vector<Offset> near;
  for (Index i = 0; i < size; ++i) {
    const float radius_px = lesser(radii[i], widest_px);
    if (!(radius_px > 0)) continue;
    const float radius_m = std::max(radius_px / camera.fx * table[Z][i], 2 * noise_m);
    near.assign(1, offset(table, i, i));
    lists.around(i, [&](Index other) {
      const Offset to = offset(table, i, other);
      const float apart = (to.across * to.across + to.down * to.down) / (radius_px * radius_px) +
                          to.depth_m * to.depth_m / (radius_m * radius_m);
      const auto repeats = [&](const Offset& each) { return same_shot(table, each.number, other); };
      if (apart < 1 && std::none_of(near.begin(), near.end(), repeats)) near.push_back(to);
      return Index(near.size()) <= enough;
    });
    count[i] = int32_t(near.size() - 1);
    for (size_t a = 1; a < near.size(); ++a)
      for (size_t b = 1; b < a; ++b) {
        const Offset &from = near[a], &to = near[b];
        const float across = to.across - from.across, down = to.down - from.down;
        const float squared = across * across + down * down;
        const float share = -(from.across * across + from.down * down) / squared;
        const float aside = from.across * down - from.down * across;
        // Along one beam, the returns on a wire are adjacent.
        if (std::abs(across) > radius_px / 3 + 3 * std::abs(down)) continue;
        if (std::abs(share - 0.5f) < 0.12f && aside * aside < noise_px * noise_px * squared &&
            std::abs(from.depth_m + share * (to.depth_m - from.depth_m)) < noise_m)
          lined[i] = lined[from.number] = lined[to.number] = 1;
      }
  }
}

void group(Floats table, Flags chosen, Numbers above, float cell_px, float reach_px, float gap_m,
           float gap_share, Array<int32_t> groups) {
  const Index size = size_of_table(table);
  const uint8_t* wanted = chosen.list(size);
  int32_t* parent = groups.list(size);
  for (Index i = 0; i < size; ++i) parent[i] = int32_t(i);
  const auto root = [parent](Index i) {
    while (parent[i] != i) i = parent[i] = parent[parent[i]];
    return int32_t(i);
  };
  for (Index i = 0; i < size; ++i) {
    const Cell cell(table[COLUMN][i], table[ROW][i], cell_px, cell_px, above);
    if (!wanted[i] || !cell.inside) continue;
    const Index last = std::min(cell.column + 2, above.columns - 1);
    for (Index row = std::max<Index>(cell.row - 1, 0); row <= cell.row; ++row)
      for (Index column = std::max<Index>(cell.column - 2, 0); column <= last; ++column) {
        const Index other = above[row][column];
        if (other < 0 || other >= size) continue;
        const Offset to = offset(table, i, other);
        if (std::abs(to.down) > reach_px) continue;
        if (!(std::abs(to.depth_m) < gap_m + gap_share * table[Z][i])) continue;
        const int32_t own = root(i), joined = root(other);
        parent[std::max(own, joined)] = std::min(own, joined);
      }
  }
  for (Index i = 0; i < size; ++i) parent[i] = root(i);
}
