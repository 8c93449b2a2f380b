// From the network's maps to those that are published.
#include <cstring>

#include "kernels.h"

namespace {

// One row, without a branch, so that the compiler vectorises it. Returns how many values are wrong.
WIDE_VECTORS int mask_row(Index width, const float* __restrict mean,
                          const float* __restrict confidence, const float* __restrict surface,
                          const float* __restrict measured, const float* __restrict least,
                          float same_surface, float usual_confidence, float farthest_m,
                          float* __restrict mean_out, float* __restrict confidence_out,
                          float* __restrict surface_out) {
  int wrong = 0;
  for (Index at = 0; at < width; ++at) {
    const float mean_m = mean[at], surface_m = surface[at], return_m = measured[at];
    const float own = confidence[at], needed = least[at];
    wrong += !((mean_m > 0) & (mean_m < kInfinity) & (surface_m > 0) & (surface_m < kInfinity) &
               (own >= 0) & (own < kInfinity));
    const bool returned = return_m > 0, in_view = returned & (return_m < same_surface * surface_m);
    const float of_return = in_view ? 1 : usual_confidence,
                sure_m = own >= needed ? surface_m : kNan;
    const float bounded_m = mean_m < farthest_m ? mean_m : farthest_m;
    const float of_pixel = (needed <= usual_confidence) | (own >= needed) ? own : 0;
    mean_out[at] = in_view ? return_m : bounded_m;
    confidence_out[at] = returned ? of_return : of_pixel;
    surface_out[at] = returned ? return_m : sure_m;
  }
  return wrong;
}

WIDE_VECTORS void mark_valid(Index width, const float* least, const float* confidence,
                             float usual_confidence, uint8_t* __restrict valid) {
  for (Index at = 0; at < width; ++at)
    valid[at] = (least[at] <= usual_confidence) | (confidence[at] > 0);
}

// Such pixels come in a few long runs, if at all.
void clear_off_scene(Index width, const uint8_t* off_scene, float* confidence, float* surface_m,
                     uint8_t* valid) {
  for (Index at = 0; at < width;) {
    const void* next = std::memchr(off_scene + at, 1, width - at);
    if (!next) return;
    for (at = static_cast<const uint8_t*>(next) - off_scene; at < width && off_scene[at]; ++at)
      confidence[at] = 0, surface_m[at] = kNan, valid[at] = 0;
  }
}

}  // namespace

bool mask(Floats mean_m, Floats confidence, Floats surface_m, Floats sparse_m, Flags off_scene,
          Index top, Floats least_confidence, Index cell_px, float same_surface,
          float usual_confidence, float farthest_m, Array<float> mean_out,
          Array<float> confidence_out, Array<float> surface_out, Array<uint8_t> valid_out) {
  const Index height = sparse_m.rows, width = sparse_m.columns, rows = mean_m.rows;
  require(top >= 0 && rows > 0 && top <= height - rows, "the maps lie outside the image");
  require(cell_px > 0 && cell_px < 1024, "a cell has an impossible size");
  for (const Floats& map : {mean_m, confidence, surface_m}) map.expect(rows, width);
  for (const auto& map : {mean_out, confidence_out, surface_out}) map.expect(height, width);
  valid_out.expect(height, width), off_scene.expect(height, width);
  least_confidence.expect((height + cell_px - 1) / cell_px, (width + cell_px - 1) / cell_px);

  std::vector<float> row_of_least(least_confidence.columns * cell_px);
  float* least = row_of_least.data();
  bool sound = true;
  for (Index row = top; row < top + rows; ++row) {
    if (row == top || row % cell_px == 0)
      for (Index cell = 0; cell < least_confidence.columns; ++cell)
        std::fill_n(least + cell * cell_px, cell_px, least_confidence[row / cell_px][cell]);
    const float* measured = sparse_m[row];
    sound &= !mask_row(width, mean_m[row - top], confidence[row - top], surface_m[row - top],
                       measured, least, same_surface, usual_confidence, farthest_m, mean_out[row],
                       confidence_out[row], surface_out[row]);
    mark_valid(width, least, confidence_out[row], usual_confidence, valid_out[row]);
    clear_off_scene(width, off_scene[row], confidence_out[row], surface_out[row], valid_out[row]);
  }
  for (Index row = 0; row < height; ++row) {  // The rows that the network was not given.
    if (row >= top && row < top + rows) continue;
    std::copy_n(mean_out[row < top ? top : top + rows - 1], width, mean_out[row]);
    std::fill_n(confidence_out[row], width, 0.f), std::fill_n(surface_out[row], width, kNan);
    std::fill_n(valid_out[row], width, uint8_t(0));
  }
  return sound;
}
