// From the network's size to the image's.
#include <cstring>

#include "kernels.h"

namespace {

// Four neighbouring new pixels lie between at most five old ones, so a shuffle can fetch them.
constexpr Index kLanes = 4;
using Lanes = float __attribute__((vector_size(kLanes * sizeof(float))));
using LaneNumbers = int32_t __attribute__((vector_size(kLanes * sizeof(int32_t))));

template <typename Vector, typename T>
Vector lanes_at(const T* values) {
  Vector lanes;
  std::memcpy(&lanes, values, sizeof lanes);
  return lanes;
}

Lanes shuffled(Lanes from, LaneNumbers at) {
#ifdef __clang__
  return Lanes{from[at[0]], from[at[1]], from[at[2]], from[at[3]]};
#else
  return __builtin_shuffle(from, at);
#endif
}

// Along one axis, the centre of each new pixel lies this share of the way from an old pixel to the
// next. The lists are padded to whole vectors.
struct Axis {
  std::vector<int32_t> before;
  std::vector<float> shares;

  Axis(Index old_length, Index new_length) {
    require(old_length > 0 && old_length <= new_length, "this is not an enlargement");
    for (Index at = 0; at < new_length || at % kLanes; ++at) {
      const double centre = (double(at) + 0.5) * (double(old_length) / double(new_length));
      const double place = std::min(std::max(centre - 0.5, 0.0), double(old_length - 1));
      before.push_back(int32_t(place)), shares.push_back(float(place - before.back()));
    }
  }
};

WIDE_VECTORS void widen(Index width, const float* old, const int32_t* before, const float* shares,
                        float* __restrict linear, float* __restrict nearest) {
  for (Index at = 0; at < width; at += kLanes) {
    const LaneNumbers steps = lanes_at<LaneNumbers>(before + at) - before[at];
    const Lanes left = shuffled(lanes_at<Lanes>(old + before[at]), steps);
    const Lanes right = shuffled(lanes_at<Lanes>(old + before[at] + 1), steps);
    const Lanes share = lanes_at<Lanes>(shares + at);
    const Lanes between = share > 0 ? left + share * (right - left) : left;
    const Lanes closer = share < 0.5f ? left : right;
    std::memcpy(linear + at, &between, sizeof between);
    std::memcpy(nearest + at, &closer, sizeof closer);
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
  std::vector<float> padded, linear, nearest;

  void take(const Floats& map, Index wanted, const Axis& columns) {
    if (row == wanted) return;
    const Index width = Index(columns.before.size());
    row = wanted, linear.resize(width), nearest.resize(width);
    padded.resize(map.columns + kLanes), std::copy_n(map[row], map.columns, padded.data());
    widen(width, padded.data(), columns.before.data(), columns.shares.data(), linear.data(),
          nearest.data());
  }
};

}  // namespace

void enlarge(Floats small_m, float smooth_share, Floats table, Array<float> large_m) {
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
