// From the network's size to the image's.
#include "kernels.h"

namespace {

// The old pixels around the centre of a new one, along one axis.
struct Source {
  int32_t before, after, nearest;
  float share;  // Of the way from `before` to `after`.

  Source(Index at, Index old_length, Index new_length) {
    const double centre = (double(at) + 0.5) * (double(old_length) / double(new_length));
    const double place = std::min(std::max(centre - 0.5, 0.0), double(old_length - 1));
    before = int32_t(place), share = float(place - before);
    after = before + (share > 0), nearest = int32_t(std::min(Index(centre), old_length - 1));
  }
};

// An old row at the new width.
struct Widened {
  Index row = -1;
  std::vector<float> linear, nearest;

  void take(const Floats& map, Index wanted, const std::vector<Source>& columns) {
    if (row == wanted) return;
    row = wanted, linear.resize(columns.size()), nearest.resize(columns.size());
    const float* old = map[row];
    for (size_t at = 0; at < columns.size(); ++at) {
      const Source& from = columns[at];
      linear[at] = old[from.before] + from.share * (old[from.after] - old[from.before]);
      nearest[at] = old[from.nearest];
    }
  }
};

}  // namespace

void enlarge(Floats small_m, float smooth_share, Array<float> large_m) {
  require(small_m.rows > 0 && small_m.columns > 0, "an empty map cannot be enlarged");
  const Index width = large_m.columns;
  std::vector<Source> columns;
  for (Index at = 0; at < width; ++at) columns.emplace_back(at, small_m.columns, width);
  Widened widened[2];  // An even and an odd row.
  for (Index row = 0; row < large_m.rows; ++row) {
    const Source from(row, small_m.rows, large_m.rows);
    for (Index old : {from.before, from.after}) widened[old % 2].take(small_m, old, columns);
    const float* upper = widened[from.before % 2].linear.data();
    const float* lower = widened[from.after % 2].linear.data();
    const float* nearest =
        widened[(from.nearest == from.before ? from.before : from.after) % 2].nearest.data();
    float* __restrict out = large_m[row];
    for (Index at = 0; at < width; ++at) {
      const float linear = upper[at] + from.share * (lower[at] - upper[at]), own = nearest[at];
      out[at] = std::abs(linear - own) < smooth_share * own ? linear : own;
    }
  }
}
