// Measuring motion: the camera's own, and that of a group of returns.
#include "kernels.h"

namespace {

// Solves normal equations, whose right side is the last column. The result replaces it.
// Returns whether their matrix is positive definite.
template <int kSize>
bool solve(double (&system)[kSize][kSize + 1]) {
  bool definite = true;
  for (int pivot = 0; pivot < kSize; ++pivot) {
    definite &= system[pivot][pivot] > 0;
    for (int row = 0; row < kSize; ++row) {
      const double factor = row == pivot ? 0 : system[row][pivot] / system[pivot][pivot];
      for (int column = 0; column <= kSize; ++column)
        system[row][column] -= factor * system[pivot][column];
    }
  }
  for (int row = 0; row < kSize; ++row) system[row][kSize] /= system[row][row];
  return definite;
}

// Follows a motion by a translation and a rotation, which Cayley's formula keeps orthonormal.
void append(const double (&step)[6], const Array<double>& motion) {
  const double x = step[3] / 2, y = step[4] / 2, z = step[5] / 2;
  const double scale = 2 / (1 + x * x + y * y + z * z);
  const double turn[3][3] = {{-y * y - z * z, x * y - z, x * z + y},
                             {x * y + z, -x * x - z * z, y * z - x},
                             {x * z - y, y * z + x, -x * x - y * y}};
  for (int column = 0; column < 4; ++column) {
    const double a = motion[0][column], b = motion[1][column], c = motion[2][column];
    for (int row = 0; row < 3; ++row)
      motion[row][column] += scale * (turn[row][0] * a + turn[row][1] * b + turn[row][2] * c) +
                             (column == 3 ? step[row] : 0);
  }
}

void add_planes(Floats on_planes, const Transform& motion, float width, double (&system)[6][7]) {
  for (Index i = 0; i < on_planes.columns; ++i) {
    double p[3], n[3];
    for (int axis = 0; axis < 3; ++axis) {
      p[axis] = motion.moved(axis, on_planes[0][i], on_planes[1][i], on_planes[2][i]);
      n[axis] = on_planes[3 + axis][i];
    }
    const double off = on_planes[6][i] - (n[0] * p[0] + n[1] * p[1] + n[2] * p[2]);
    if (!std::isfinite(off)) continue;
    const double weight = 1 / (1 + off * off / (width * width));
    const double u[7] = {n[0],
                         n[1],
                         n[2],
                         p[1] * n[2] - p[2] * n[1],
                         p[2] * n[0] - p[0] * n[2],
                         p[0] * n[1] - p[1] * n[0],
                         off};
    for (int row = 0; row < 6; ++row)
      for (int column = 0; column < 7; ++column)
        system[row][column] += weight * weight * u[row] * u[column];
  }
}

}  // namespace

void fit_motion(Floats points, Floats seen_px, Floats on_planes, Camera camera, Floats widths_px,
                Floats stiffness, Array<double> motion, Array<float> errors_px) {
  const Index size = points.columns, rounds = widths_px.columns;
  points.expect(3, size), seen_px.expect(size, 2), motion.expect(4, 4);
  on_planes.expect(7, on_planes.columns);
  const float *width = widths_px.list(rounds), *held = stiffness.list(2);
  float* error = errors_px.list(size);
  double total[6] = {};
  for (Index round = 0; round <= rounds; ++round) {
    const Transform now(Matrix{motion.data, 4, 4, motion.stride});
    double system[6][7] = {};
    for (Index i = 0; i < size; ++i) {
      const float a = points[0][i], b = points[1][i], c = points[2][i];
      const float inverse = 1 / now.moved(2, a, b, c);
      const float x = now.moved(0, a, b, c) * inverse, y = now.moved(1, a, b, c) * inverse;
      const float across = seen_px[i][0] - (x * camera.fx + camera.cx);
      const float down = seen_px[i][1] - (y * camera.fy + camera.cy);
      const float off_px = std::sqrt(across * across + down * down);
      error[i] = inverse > 0 && off_px < kInfinity ? off_px : kInfinity;
      if (round == rounds || error[i] == kInfinity) continue;
      const double weight = 1 / (1 + off_px * off_px / (width[round] * width[round]));
      const double f = camera.fx * weight, g = camera.fy * weight;
      const double u[7] = {f * inverse,     0,      -f * x * inverse, -f * x * y,
                           f * (1 + x * x), -f * y, across * weight};
      const double v[7] = {0,         g * inverse, -g * y * inverse, -g * (1 + y * y),
                           g * x * y, g * x,       down * weight};
      for (int row = 0; row < 6; ++row)
        for (int column = 0; column < 7; ++column)
          system[row][column] += u[row] * u[column] + v[row] * v[column];
    }
    if (round == rounds) break;
    add_planes(on_planes, now, width[round], system);
    for (int row = 0; row < 6; ++row)
      system[row][row] += held[row / 3], system[row][6] -= held[row / 3] * total[row];
    solve(system);
    double step[6];
    for (int row = 0; row < 6; ++row) total[row] += step[row] = system[row][6];
    append(step, motion);
  }
}

// On a plane, the inverse range is linear in the ray's direction. The directions have no noise, so
// least squares in that form is not biased by the noise in the ranges.
void fit_planes(Floats points, Numbers patches, int fewest, float least_spread_rad, float noise_m,
                float rough_share, Array<double> planes) {
  const Index size = points.columns;
  points.expect(3, size), planes.expect(planes.rows, 3);
  const int32_t* numbers = patches.list(size);
  struct Sums {
    double count = 0, products[4][4] = {};  // Of the direction's parts and the inverse range.
  };
  std::vector<Sums> all_sums(planes.rows);
  for (Index i = 0; i < size; ++i) {
    if (numbers[i] < 0 || numbers[i] >= planes.rows) continue;
    const double x = points[0][i], y = points[1][i], z = points[2][i];
    const double terms[4] = {x, y, z, 1}, weight = 1 / (x * x + y * y + z * z);
    Sums& sums = all_sums[numbers[i]];
    ++sums.count;
    for (int row = 0; row < 4; ++row)
      for (int column = 0; column < 4; ++column)
        sums.products[row][column] += weight * terms[row] * terms[column];
  }
  planes.fill(0);
  for (Index patch = 0; patch < planes.rows; ++patch) {
    const auto& [count, products] = all_sums[patch];
    if (count < std::max(fewest, 3)) continue;
    double system[3][4], narrowed[3][4];
    for (int row = 0; row < 3; ++row) {
      std::copy_n(products[row], 4, system[row]), std::copy_n(products[row], 4, narrowed[row]);
      narrowed[row][row] -= count * least_spread_rad * least_spread_rad;
    }
    if (!solve(narrowed) || !solve(system)) continue;
    double unexplained = products[3][3];
    for (int axis = 0; axis < 3; ++axis) unexplained -= system[axis][3] * products[axis][3];
    const double range_m = std::sqrt(count / products[3][3]);
    const double misfit_m = std::sqrt(std::abs(unexplained) / count) * range_m * range_m;
    if (!(misfit_m < noise_m + rough_share * range_m)) continue;
    for (int axis = 0; axis < 3; ++axis) planes[patch][axis] = system[axis][3];
  }
}

void try_shifts(Floats table, Image rgb, int step_px, float most_levels, Array<float> costs) {
  const Index size = size_of_table(table), width = rgb.columns / 3;
  costs.fill(0);
  Index counted = 0;
  for (Index i = 0; i < size; ++i) {
    const Cell pixel(table[COLUMN][i], table[ROW][i], 1, 1, rgb, 3);
    const float red = table[RED][i], green = table[GREEN][i], blue = table[BLUE][i];
    if (!pixel.inside || std::isnan(red + green + blue)) continue;
    ++counted;
    for (Index down = 0; down < costs.rows; ++down) {
      const Index row = pixel.row + (down - costs.rows / 2) * step_px;
      const uint8_t* line = rgb[std::clamp<Index>(row, 0, rgb.rows - 1)];
      for (Index across = 0; across < costs.columns; ++across) {
        const Index column = pixel.column + (across - costs.columns / 2) * step_px;
        const uint8_t* seen = line + 3 * std::clamp<Index>(column, 0, width - 1);
        const float apart =
            std::abs(seen[0] - red) + std::abs(seen[1] - green) + std::abs(seen[2] - blue);
        costs[down][across] += std::min(apart / 3, most_levels);
      }
    }
  }
  for (Index down = 0; down < costs.rows; ++down)
    for (Index across = 0; across < costs.columns; ++across)
      costs[down][across] = counted ? costs[down][across] / float(counted) : most_levels;
}
