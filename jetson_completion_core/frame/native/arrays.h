// The plain arrays and numbers that the kernels take. Nothing here knows of Python.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <stdexcept>
#include <vector>

using Index = std::ptrdiff_t;
constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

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

// A cell of a map, found from a position in pixels. Every index that comes from data passes here.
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
