// The evidence for and against the returns in the table, and the bound on its size.
#include "kernels.h"

// Returns lie all over the image, so their pixels are asked for from memory ahead of time.
static void prefetch(const Floats& table, Index i, const Image& rgb, Index reach) {
  const Index next = std::min(i + 12, table.columns - 1);
  const Cell pixel(table[COLUMN][next], table[ROW][next], 1, 1, rgb, 3);
  if (!pixel.inside || pixel.row < reach || pixel.row + reach >= rgb.rows) return;
  for (Index row : {pixel.row - reach, pixel.row, pixel.row + reach})
    __builtin_prefetch(rgb[row] + 3 * pixel.column);
}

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
  for (Index i = 0; i < size; ++i) {
    prefetch(table, i, rgb, reach);
    const Cell pixel(table[COLUMN][i], table[ROW][i], 1, 1, rgb, 3);
    float misfit = pixel.inside ? 0 : kInfinity;
    int darkest = 255, brightest = 0;
    if (pixel.inside) {
      const uint8_t* own = rgb[pixel.row] + 3 * pixel.column;
      const Index left = -3 * std::min(reach, pixel.column);
      const Index right = 3 * std::min(reach, width - 1 - pixel.column);
      const Index up = -rgb.stride * std::min(reach, pixel.row);
      const Index down = rgb.stride * std::min(reach, rgb.rows - 1 - pixel.row);
      for (int channel = 0; channel < 3; ++channel, ++own) {
        const int a = own[left], b = own[right], c = own[up], d = own[down], e = own[0];
        const int low = std::min(std::min(std::min(a, b), std::min(c, d)), e);
        const int high = std::max(std::max(std::max(a, b), std::max(c, d)), e);
        const float colour = table[RED + channel][i];
        const float outside = std::max(float(low) - colour, colour - float(high));
        misfit = std::max(misfit, outside / (share * colour + levels));
        darkest = std::min(darkest, low), brightest = std::max(brightest, high);
      }
    }
    found[0][i] = misfit, found[1][i] = float(darkest), found[2][i] = float(brightest);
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
  const auto ray_of = [&](const Floats& returns, Index i) {
    const float inverse = 1 / (returns[Z][i] - origin[2]);
    const float column = (returns[X][i] - origin[0]) * inverse * camera.fx + camera.cx;
    const float row = (returns[Y][i] - origin[1]) * inverse * camera.fy + camera.cy;
    return Cell(inverse > 0 ? column : kNan, row, across_px, down_px, measured_m);
  };
  for (Index i = 0; i < scan_size; ++i) {
    const Cell ray = ray_of(scan, i);
    if (!ray.inside) continue;
    const Index last_row = std::min(ray.row + spread, rows - 1);
    const Index last_column = std::min(ray.column + spread, columns - 1);
    for (Index row = std::max<Index>(ray.row - spread, 0); row <= last_row; ++row)
      for (Index at = std::max<Index>(ray.column - spread, 0); at <= last_column; ++at)
        measured_m[row][at] = std::min(measured_m[row][at], scan[Z][i]);
  }
  for (Index i = 0; i < size; ++i) {
    const Cell ray = ray_of(table, i);
    if (ray.inside) beyond[i] = std::min(beyond[i], measured_m[ray.row][ray.column] - table[Z][i]);
  }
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
