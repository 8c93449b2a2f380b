// The plain arrays and numbers that the kernels take. Nothing here knows of Python.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <stdexcept>
#include <vector>

// On x86, a function with this mark is also compiled for AVX2, and the processor picks its version
// when the module is loaded. Both give the same results. Every 64-bit Arm has its vectors anyway.
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__)
#define WIDE_VECTORS __attribute__((target_clones("avx2", "default")))
#else
#define WIDE_VECTORS
#endif

using Index = std::ptrdiff_t;
constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

// As std::min and std::max, whose references keep a loop from vectorising.
inline float lesser(float a, float b) { return b < a ? b : a; }
inline float greater(float a, float b) { return a < b ? b : a; }

inline void require(bool holds, const char* message) {
  if (!holds) throw std::invalid_argument(message);
}

// Rows of adjacent values. A list is one row, and an image has three values for each pixel.
template <typename T>
struct Array {
  T* data = nullptr;
  Index rows = 0, columns = 0, stride = 0;

  T* operator[](Index row) const { return data + row * stride; }
  void expect(Index wanted_rows, Index wanted_columns) const {
    require(rows == wanted_rows && columns == wanted_columns, "an array has the wrong shape");
  }
  T* list(Index length) const {
    expect(1, length);
    return data;
  }
  void fill(T value) const {
    for (Index row = 0; row < rows; ++row) std::fill_n((*this)[row], columns, value);
  }
};
using Floats = Array<const float>;
using Flags = Array<const uint8_t>;
using Image = Array<const uint8_t>;
using Numbers = Array<const int32_t>;
using Matrix = Array<const double>;

// The table of returns has a row of values for each of these fields. returns.py describes them.
// clang-format off
enum Field {
  X, Y, Z, COLUMN, ROW, RED, GREEN, BLUE, AGE, SIGMA, BETWEEN_BEAMS,
  LIDAR_X, LIDAR_Y, LIDAR_Z, FIELDS
};
// clang-format on

template <typename T>
Index size_of_table(const Array<T>& table) {
  require(table.rows == FIELDS && table.columns < INT32_MAX, "this is not a table of returns");
  return table.columns;
}

// A pinhole camera, whose pixel centres are at whole coordinates.
struct Camera {
  Index width, height;
  float fx, fy, cx, cy;

  bool sees(float column, float row) const {  // False for NaN too.
    return (column + 0.5f >= 0) & (column + 0.5f < float(width)) & (row + 0.5f >= 0) &
           (row + 0.5f < float(height));
  }
};

// A cell of a map, found from a position in pixels. Every index that comes from data passes here,
// or through `offsets_in`.
struct Cell {
  Index column = 0, row = 0;
  bool inside;

  template <typename T>
  Cell(float column_px, float row_px, float across_px, float down_px, const Array<T>& map,
       Index channels = 1) {
    const float across = (column_px + 0.5f) / across_px, down = (row_px + 0.5f) / down_px;
    inside = across >= 0 && across < float(map.columns / channels) && down >= 0 &&
             down < float(map.rows);
    if (inside) column = Index(across), row = Index(down);
  }
};

WIDE_VECTORS static inline void find_offsets(Index size, const float* columns_px,
                                             const float* rows_px, float across_px, float down_px,
                                             float width, float height, int32_t stride,
                                             int32_t* __restrict offsets) {
  for (Index i = 0; i < size; ++i) {
    const float across = (columns_px[i] + 0.5f) / across_px, down = (rows_px[i] + 0.5f) / down_px;
    const bool inside = (across >= 0) & (across < width) & (down >= 0) & (down < height);
    offsets[i] = int32_t(inside ? down : 0) * stride + int32_t(inside ? across : -1);
  }
}

// The same for many positions at once, which vectorises: each one's offset in the map, or -1.
template <typename T>
std::vector<int32_t> offsets_in(const Array<T>& map, Index size, const float* columns_px,
                                const float* rows_px, float across_px, float down_px) {
  require(map.stride >= 0 && map.rows * map.stride + map.columns < INT32_MAX,
          "a map is too large, or upside down");
  std::vector<int32_t> offsets(size);
  find_offsets(size, columns_px, rows_px, across_px, down_px, float(map.columns), float(map.rows),
               int32_t(map.stride), offsets.data());
  return offsets;
}

// The top three rows of a 4x4 transform.
struct Transform {
  float m[3][4];

  explicit Transform(const Matrix& matrix) {
    matrix.expect(4, 4);
    for (int row = 0; row < 3; ++row)
      for (int column = 0; column < 4; ++column) m[row][column] = float(matrix[row][column]);
  }
  float moved(int axis, float x, float y, float z) const {
    return m[axis][0] * x + m[axis][1] * y + m[axis][2] * z + m[axis][3];
  }
};
