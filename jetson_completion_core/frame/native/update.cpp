// The evidence for and against the returns in the table, and the bound on its size.
#include "kernels.h"

namespace {

// Colours are compared in blocks: first all pixels are fetched, and then the arithmetic vectorises.
constexpr Index kBlock = 256, kTaps = 5;
using Taps = uint8_t[kTaps][kBlock];

WIDE_VECTORS void compare_channel(Index length, const Taps& seen, const float* __restrict colour,
                                  float share, float levels, float* __restrict misfit,
                                  float* __restrict darkest, float* __restrict brightest) {
  for (Index i = 0; i < length; ++i) {
    uint8_t least = 255, most = 0;
    for (const auto& tap : seen)
      least = tap[i] < least ? tap[i] : least, most = tap[i] > most ? tap[i] : most;
    const float low = least, high = most, under = low - colour[i], over = colour[i] - high;
    const float outside = greater(under, over) / (share * colour[i] + levels);
    misfit[i] = greater(misfit[i], outside);
    darkest[i] = lesser(darkest[i], low);
    brightest[i] = greater(brightest[i], high);
  }
}

// The pixels of points for a camera that is shifted to this place. Those behind it get NaN.
WIDE_VECTORS void seen_from(float left, float top, float back, const Camera camera, Index size,
                            const float* x, const float* y, const float* z,
                            float* __restrict column, float* __restrict row) {
  for (Index i = 0; i < size; ++i) {
    const float inverse = 1 / (z[i] - back),
                across = (x[i] - left) * inverse * camera.fx + camera.cx;
    column[i] = inverse > 0 ? across : kNan;
    row[i] = (y[i] - top) * inverse * camera.fy + camera.cy;
  }
}

}  // namespace

void take_colours(Array<float> table, Image rgb) {
  for (Index i = 0, size = size_of_table(table); i < size; ++i) {
    const Cell pixel(table[COLUMN][i], table[ROW][i], 1, 1, rgb, 3);
    for (int channel = 0; channel < 3; ++channel)
      table[RED + channel][i] = pixel.inside ? rgb[pixel.row][3 * pixel.column + channel] : kNan;
  }
}

void compare_colours(Floats table, Image rgb, int reach_px, float share, float levels,
                     Array<float> found) {
  const Index size = size_of_table(table), width = rgb.columns / 3;
  found.expect(3, size);
  require(reach_px >= 0, "the reach must not be negative");
  const Index reach = reach_px;
  Taps seen[3] = {};
  const uint8_t* taps[kBlock][kTaps];  // The first is null for a return outside the image.
  for (Index first = 0; first < size; first += kBlock) {
    const Index length = std::min(kBlock, size - first);
    for (Index i = 0; i < length; ++i) {
      const Cell pixel(table[COLUMN][first + i], table[ROW][first + i], 1, 1, rgb, 3);
      const uint8_t** at = taps[i];
      at[0] = pixel.inside ? rgb[pixel.row] + 3 * pixel.column : nullptr;
      if (!pixel.inside) continue;
      at[1] = at[0] - rgb.stride * std::min(reach, pixel.row);
      at[2] = at[0] + rgb.stride * std::min(reach, rgb.rows - 1 - pixel.row);
      at[3] = at[0] - 3 * std::min(reach, pixel.column);
      at[4] = at[0] + 3 * std::min(reach, width - 1 - pixel.column);
      for (int tap = 0; tap < 3; ++tap) __builtin_prefetch(at[tap]);
    }
    for (Index i = 0; i < length; ++i)
      for (int tap = 0; taps[i][0] && tap < kTaps; ++tap)
        for (int channel = 0; channel < 3; ++channel) seen[channel][tap][i] = taps[i][tap][channel];
    float *misfit = found[0] + first, *darkest = found[1] + first, *brightest = found[2] + first;
    std::fill_n(misfit, length, 0.f), std::fill_n(darkest, length, 255.f);
    std::fill_n(brightest, length, 0.f);
    for (int channel = 0; channel < 3; ++channel)
      compare_channel(length, seen[channel], table[RED + channel] + first, share, levels, misfit,
                      darkest, brightest);
    for (Index i = 0; i < length; ++i)
      if (!taps[i][0]) misfit[i] = kInfinity, darkest[i] = 255, brightest[i] = 0;
  }
}

void along_rays(Floats table, Floats scan, Floats lidar_m, Camera camera, float across_px,
                float down_px, int spread, Array<float> beyond_m) {
  const Index size = size_of_table(table), scan_size = size_of_table(scan);
  const float* origin = lidar_m.list(3);
  float* beyond = beyond_m.list(size);
  require(across_px >= 1 && down_px >= 1 && spread >= 0 && spread < 4, "the rays' size is wrong");

  // The scan is drawn as a camera in the LiDAR's place would see it.
  const Index rows = Index(float(camera.height) / down_px) + 1;
  const Index columns = Index(float(camera.width) / across_px) + 1;
  std::vector<float> values(rows * columns, kInfinity);
  const Array<float> measured_m{values.data(), rows, columns, columns};
  const auto rays_of = [&](const Floats& returns) {
    std::vector<float> pixels(2 * returns.columns);
    float *column = pixels.data(), *row = column + returns.columns;
    seen_from(origin[0], origin[1], origin[2], camera, returns.columns, returns[X], returns[Y],
              returns[Z], column, row);
    return offsets_in(measured_m, returns.columns, column, row, across_px, down_px);
  };
  const auto shots = rays_of(scan), rays = rays_of(table);
  for (Index i = 0; i < scan_size; ++i) {
    if (shots[i] < 0) continue;
    const Index own_row = shots[i] / int32_t(columns), own_column = shots[i] % int32_t(columns);
    const Index last_row = std::min(own_row + spread, rows - 1);
    const Index last_column = std::min(own_column + spread, columns - 1);
    for (Index row = std::max<Index>(own_row - spread, 0); row <= last_row; ++row)
      for (Index at = std::max<Index>(own_column - spread, 0); at <= last_column; ++at)
        measured_m[row][at] = std::min(measured_m[row][at], scan[Z][i]);
  }
  for (Index i = 0; i < size; ++i)
    if (rays[i] >= 0) beyond[i] = std::min(beyond[i], values[rays[i]] - table[Z][i]);
}

void thin(Floats table, Floats ranks, Camera camera, float across_px, float down_px,
          Array<uint8_t> chosen) {
  const Index size = size_of_table(table);
  const float* rank = ranks.list(size);
  uint8_t* kept = chosen.list(size);
  require(across_px >= 1 && down_px >= 1, "a cell is at least a pixel wide");
  const Index rows = Index(float(camera.height) / down_px) + 1;
  const Index columns = Index(float(camera.width) / across_px) + 1;
  std::vector<int32_t> numbers(rows * columns, -1);
  const Array<int32_t> best{numbers.data(), rows, columns, columns};
  for (Index i = 0; i < size; ++i) {
    if (!kept[i]) continue;
    kept[i] = 0;
    const Cell cell(table[COLUMN][i], table[ROW][i], across_px, down_px, best);
    if (!cell.inside) continue;
    int32_t& holder = best[cell.row][cell.column];
    if (holder >= 0 && rank[holder] < rank[i]) continue;
    if (holder >= 0) kept[holder] = 0;
    holder = int32_t(i), kept[i] = 1;
  }
}
