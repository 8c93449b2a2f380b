// Finding the returns around a return.
#pragma once

#include "arrays.h"

// All returns of a scan by their cells, as a linked list for each cell.
class Lists {
 public:
  Lists(const Floats& table, const Camera& camera, float across_px, float down_px)
      : table_(table), across_px_(across_px), down_px_(down_px) {
    require(across_px >= 1 && down_px >= 1, "a cell is at least a pixel wide");
    const Index rows = Index(float(camera.height) / down_px) + 1;
    const Index columns = Index(float(camera.width) / across_px) + 1;
    firsts_.assign(rows * columns, -1), next_.resize(size_of_table(table));
    first_ = {firsts_.data(), rows, columns, columns};
    for (Index i = 0; i < table.columns; ++i) {
      const Cell cell(table[COLUMN][i], table[ROW][i], across_px_, down_px_, first_);
      if (!cell.inside) continue;
      next_[i] = first_[cell.row][cell.column];
      first_[cell.row][cell.column] = int32_t(i);
    }
  }

  // Visits the returns in the 3x3 cells around one, its own cell first, until `visit` gives false.
  // The number of visits is bounded, so that a heap of points in one place cannot stall a frame.
  template <typename Visit>
  void around(Index i, Visit visit) const {
    const Cell cell(table_[COLUMN][i], table_[ROW][i], across_px_, down_px_, first_);
    int visits_left = cell.inside ? 2000 : 0;
    for (Index row : {cell.row, cell.row - 1, cell.row + 1})
      for (Index column : {cell.column, cell.column - 1, cell.column + 1}) {
        if (row < 0 || row >= first_.rows || column < 0 || column >= first_.columns) continue;
        for (Index other = first_[row][column]; other >= 0; other = next_[other])
          if (--visits_left < 0 || (other != i && !visit(other))) return;
      }
  }

 private:
  const Floats& table_;
  float across_px_, down_px_;
  std::vector<int32_t> firsts_, next_;
  Array<int32_t> first_;
};

struct Offset {
  Index number;
  float across, down, depth_m;
};

inline Offset offset(const Floats& table, Index from, Index to) {
  return {to, table[COLUMN][to] - table[COLUMN][from], table[ROW][to] - table[ROW][from],
          table[Z][to] - table[Z][from]};
}
