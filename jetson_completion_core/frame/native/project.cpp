// Returns enter the table, move with the rig, and are drawn into maps.
#include "kernels.h"

WIDE_VECTORS Index project(Floats points, Floats offsets_s, Matrix at_start, Matrix per_second,
                           Camera camera, float nearest_m, float farthest_m, Array<float> table,
                           Array<int32_t> shots) {
  const Index size = size_of_table(table);
  points.expect(size, 3);
  require(size < 2 || points.stride == 3, "the points must be adjacent");
  const float* times = offsets_s.list(size);
  int32_t* numbers = shots.list(size);
  const Transform start(at_start), drift(per_second);

  // Each block is first computed without a branch, so that the compiler vectorises it.
  constexpr Index kBlock = 256;
  float block[5][kBlock];
  int32_t seen[kBlock];
  Index count = 0;
  for (Index first = 0; first < size; first += kBlock) {
    const Index length = std::min(kBlock, size - first);
    const float *point = points[first], *time = times + first;
    for (Index i = 0; i < length; ++i) {
      const float a = point[3 * i], b = point[3 * i + 1], c = point[3 * i + 2];
      const float x = start.moved(0, a, b, c) + time[i] * drift.moved(0, a, b, c);
      const float y = start.moved(1, a, b, c) + time[i] * drift.moved(1, a, b, c);
      const float z = start.moved(2, a, b, c) + time[i] * drift.moved(2, a, b, c);
      const float column = x / z * camera.fx + camera.cx, row = y / z * camera.fy + camera.cy;
      block[X][i] = x, block[Y][i] = y, block[Z][i] = z;
      block[COLUMN][i] = column, block[ROW][i] = row;
      // Some drivers write a shot without a return as three zeros.
      seen[i] = camera.sees(column, row) & (z > nearest_m) & (z < farthest_m) &
                ((a != 0) | (b != 0) | (c != 0));
    }
    for (Index i = 0; i < length; ++i) {
      if (!seen[i]) continue;
      for (int field = X; field <= ROW; ++field) table[field][count] = block[field][i];
      for (int axis = 0; axis < 3; ++axis)
        table[LIDAR_X + axis][count] = start.m[axis][3] + time[i] * drift.m[axis][3];
      numbers[count++] = int32_t(first + i);
    }
  }
  return count;
}

WIDE_VECTORS static void transform_in_place(const Transform t, Index size, float* __restrict x,
                                            float* __restrict y, float* __restrict z) {
  for (Index i = 0; i < size; ++i) {
    const float a = x[i], b = y[i], c = z[i];
    x[i] = t.moved(0, a, b, c);
    y[i] = t.moved(1, a, b, c);
    z[i] = t.moved(2, a, b, c);
  }
}

WIDE_VECTORS void move(Array<float> table, Matrix after_from_before, Camera camera, float nearest_m,
                       Array<uint8_t> in_view) {
  const Index size = size_of_table(table);
  const Transform step(after_from_before);
  for (int field : {X, LIDAR_X})
    transform_in_place(step, size, table[field], table[field + 1], table[field + 2]);
  const float *x = table[X], *y = table[Y], *z = table[Z];
  float *column = table[COLUMN], *row = table[ROW];
  uint8_t* seen = in_view.list(size);
  for (Index i = 0; i < size; ++i) column[i] = x[i] / z[i] * camera.fx + camera.cx;
  for (Index i = 0; i < size; ++i) row[i] = y[i] / z[i] * camera.fy + camera.cy;
  for (Index i = 0; i < size; ++i) seen[i] = camera.sees(column[i], row[i]) & (z[i] > nearest_m);
}

void copy_chosen(Floats table, Flags chosen, Array<float> copy) {
  const Index size = size_of_table(table);
  const uint8_t* wanted = chosen.list(size);
  std::vector<int32_t> numbers(size + 1);
  Index count = 0;
  for (Index i = 0; i < size; ++i) numbers[count] = int32_t(i), count += wanted[i] != 0;
  copy.expect(FIELDS, count);
  for (int field = 0; field < FIELDS; ++field) {
    const float* from = table[field];
    float* to = copy[field];
    for (Index i = 0; i < count; ++i) to[i] = from[numbers[i]];
  }
}

void draw(Floats table, Flags chosen, float cell_px, Array<float> depth_m) {
  const Index size = size_of_table(table);
  const uint8_t* wanted = chosen.list(size);
  const auto cells = offsets_in(depth_m, size, table[COLUMN], table[ROW], cell_px, cell_px);
  float unwanted = 0;  // Writing here is cheaper than a branch that cannot be predicted.
  for (Index i = 0; i < size; ++i) {
    float& drawn = *((wanted[i] != 0) & (cells[i] >= 0) ? depth_m.data + cells[i] : &unwanted);
    const float own = table[Z][i], before = drawn == 0 ? own : drawn;
    drawn = own < before ? own : before;
  }
}

void look_up(Floats table, Floats map, float cell_px, Array<float> values) {
  const Index size = size_of_table(table);
  float* found = values.list(size);
  const auto cells = offsets_in(map, size, table[COLUMN], table[ROW], cell_px, cell_px);
  for (Index i = 0; i < size; ++i) found[i] = cells[i] >= 0 ? map.data[cells[i]] : 0;
}

void add_up(Floats table, Floats weights, float cell_px, Array<float> sums) {
  const Index size = size_of_table(table);
  const float* weight = weights.list(size);
  const auto cells = offsets_in(sums, size, table[COLUMN], table[ROW], cell_px, cell_px);
  for (Index i = 0; i < size; ++i)
    if (cells[i] >= 0) sums.data[cells[i]] += weight[i];
}
