// From the network's size to the image's.
#include <cstring>

#include "kernels.h"

namespace {

// Along one axis, the centre of each new pixel lies this share of the way from an old pixel to the
// next.
struct Axis {
  std::vector<int32_t> before;
  std::vector<float> shares;

  Axis(Index old_length, Index new_length) {
    for (Index at = 0; at < new_length; ++at) {
      const double centre = (double(at) + 0.5) * (double(old_length) / double(new_length));
      const double place = std::min(std::max(centre - 0.5, 0.0), double(old_length - 1));
      before.push_back(int32_t(place)), shares.push_back(float(place - before.back()));
    }
  }
};

WIDE_VECTORS void widen(Index width, const float* __restrict pairs, const float* __restrict shares,
                        float* __restrict linear, float* __restrict nearest) {
  for (Index at = 0; at < width; ++at) {
    const float before = pairs[2 * at], after = pairs[2 * at + 1], share = shares[at];
    linear[at] = share > 0 ? before + share * (after - before) : before;
    nearest[at] = share < 0.5f ? before : after;
  }
}

WIDE_VECTORS void blend(Index width, const float* upper, const float* lower, float share,
                        const float* nearest, float smooth_share, float* __restrict out) {
  for (Index at = 0; at < width; ++at) {
    const float linear = upper[at] + share * (lower[at] - upper[at]), own = nearest[at];
    out[at] = std::abs(linear - own) < smooth_share * own ? linear : own;
  }
}

// An old row at the new width.
struct Widened {
  Index row = -1;
  std::vector<float> padded, pairs, linear, nearest;

  void take(const Floats& map, Index wanted, const Axis& columns) {
    if (row == wanted) return;
    const Index width = Index(columns.before.size());
    row = wanted, pairs.resize(2 * width), linear.resize(width), nearest.resize(width);
    padded.resize(map.columns + 1), std::copy_n(map[row], map.columns, padded.data());
    const float* old = padded.data();
    const int32_t* before = columns.before.data();
    float* pair = pairs.data();
    for (Index at = 0; at < width; ++at)
      std::memcpy(pair + 2 * at, old + before[at], 2 * sizeof(float));
    widen(width, pair, columns.shares.data(), linear.data(), nearest.data());
  }
};

}  // namespace

void enlarge(Floats small_m, float smooth_share, Floats table, Array<float> large_m) {
  require(small_m.rows > 0 && small_m.columns > 0, "an empty map cannot be enlarged");
  const Index size = size_of_table(table);
  const Axis rows(small_m.rows, large_m.rows), columns(small_m.columns, large_m.columns);
  Widened widened[2];  // An even and an odd row.
  for (Index row = 0; row < large_m.rows; ++row) {
    const float share = rows.shares[row];
    const Index before = rows.before[row], after = before + (share > 0);
    for (Index old : {before, after}) widened[old % 2].take(small_m, old, columns);
    const Widened &upper = widened[before % 2], &lower = widened[after % 2];
    blend(large_m.columns, upper.linear.data(), lower.linear.data(), share,
          (share < 0.5f ? upper : lower).nearest.data(), smooth_share, large_m[row]);
  }

  const float across = float(small_m.columns) / float(large_m.columns);
  const float down = float(small_m.rows) / float(large_m.rows);
  for (Index i = 0; i < size; ++i) {
    const Cell old(table[COLUMN][i], table[ROW][i], 1, 1, small_m);
    const Cell pixel(table[COLUMN][i], table[ROW][i], across, down, large_m);
    if (old.inside && pixel.inside && small_m[old.row][old.column] == table[Z][i])
      large_m[pixel.row][pixel.column] = table[Z][i];
  }
}
