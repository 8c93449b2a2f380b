// From a depth map to a thinned, coloured point cloud.
#include <cstring>

#include "kernels.h"

namespace {

// A pixel's depth if it is confident or is that of a return, fresh or remembered, and otherwise
// NaN.
WIDE_VECTORS void firm_row(Index width, const float* depth, const float* confidence,
                           const float* measured, const float* remembered, float least,
                           float step_m, float* __restrict firm) {
  for (Index at = 0; at < width; ++at) {
    const float z = depth[at];
    const bool recalled = (remembered[at] > 0) & (std::abs(z - remembered[at]) < step_m);
    firm[at] = (z > 0) & ((confidence[at] >= least) | (measured[at] > 0) | recalled) ? z : kNan;
  }
}

// `standing` has, for each column, the depth of the pixel that stands for its block.
WIDE_VECTORS void choose_in_row(Index width, const float* firm, const float* standing,
                                const float* measured, const int32_t* leads, float step_m,
                                float step_share, uint8_t* __restrict wanted) {
  for (Index at = 0; at < width; ++at) {
    const float z = firm[at], step = step_share * z > step_m ? step_share * z : step_m;
    const bool apart = !(std::abs(z - standing[at]) < step);
    wanted[at] = (z > 0) & (apart | (measured[at] > 0) | (leads[at] != 0));
  }
}

}  // namespace

Index make_cloud(Floats depth_m, Floats confidence, Floats sparse_m, Floats remembered_m, Image rgb,
                 Camera camera, Floats origin_m, float least_confidence, Index stride, float step_m,
                 float step_share, Array<float> points) {
  const Index height = camera.height, width = camera.width;
  for (const Floats& map : {depth_m, confidence, sparse_m, remembered_m}) map.expect(height, width);
  rgb.expect(height, 3 * width), points.expect(height * width, 4);
  require(stride > 0, "the stride must be positive");
  const float left = origin_m.list(3)[0], top = origin_m[0][1], back = origin_m[0][2];

  std::vector<float> firm(width), standing(width), slopes(width);
  std::vector<int32_t> leaders(width), leads(width), none(width);
  std::vector<uint8_t> wanted(width + sizeof(uint64_t));
  for (Index at = 0; at < width; ++at) {
    slopes[at] = (float(at) - camera.cx) / camera.fx;
    leaders[at] = int32_t(at - at % stride), leads[at] = leaders[at] == at;
  }
  Index count = 0;
  for (Index row = 0; row < height; ++row) {
    firm_row(width, depth_m[row], confidence[row], sparse_m[row], remembered_m[row],
             least_confidence, step_m, firm.data());
    const bool leading = row % stride == 0;
    for (Index at = 0; leading && at < width; ++at) standing[at] = firm[leaders[at]];
    choose_in_row(width, firm.data(), standing.data(), sparse_m[row],
                  (leading ? leads : none).data(), step_m, step_share, wanted.data());

    const float down = (float(row) - camera.cy) / camera.fy;
    const float *depth = firm.data(), *slope = slopes.data();
    const uint8_t *colours = rgb[row], *flags = wanted.data();
    for (Index first = 0; first < width; first += sizeof(uint64_t)) {
      uint64_t eight;  // Of the flags, so that pixels which are not wanted cost next to nothing.
      for (std::memcpy(&eight, flags + first, sizeof eight); eight; eight &= eight - 1) {
        const Index at = first + __builtin_ctzll(eight) / 8;
        const uint8_t* pixel = colours + 3 * at;
        const uint32_t colour = uint32_t(pixel[0] << 16 | pixel[1] << 8 | pixel[2]);
        float* point = points[count++];
        const float z = depth[at];
        point[0] = slope[at] * z - left, point[1] = down * z - top, point[2] = z - back;
        std::memcpy(point + 3, &colour, sizeof colour);
      }
    }
  }
  return count;
}
