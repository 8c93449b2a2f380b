// From a depth map to a thinned, coloured point cloud.
#include <cstring>

#include "kernels.h"

Index make_cloud(Floats depth_m, Floats confidence, Floats sparse_m, Image rgb, Camera camera,
                 Floats origin_m, float least_confidence, Index stride, float step_m,
                 float step_share, Array<float> points) {
  const Index height = camera.height, width = camera.width;
  for (const Floats& map : {depth_m, confidence, sparse_m}) map.expect(height, width);
  rgb.expect(height, 3 * width), points.expect(height * width, 4);
  require(stride > 0, "the stride must be positive");
  const float* origin = origin_m.list(3);

  // `standing` holds, for each column, the depth of the pixel that stands for its block.
  std::vector<float> firm_row(width), standing_row(width), slopes(width);
  std::vector<int32_t> wanted_row(width), columns(width + 1);
  float* __restrict firm = firm_row.data(), * __restrict standing = standing_row.data();
  int32_t* __restrict wanted = wanted_row.data();
  for (Index at = 0; at < width; ++at) slopes[at] = (float(at) - camera.cx) / camera.fx;
  Index count = 0;
  for (Index row = 0; row < height; ++row) {
    const float *depth = depth_m[row], *sure = confidence[row], *measured = sparse_m[row];
    for (Index at = 0; at < width; ++at) {
      const float z = depth[at];
      firm[at] = (z > 0) & ((sure[at] >= least_confidence) | (measured[at] > 0)) ? z : 0;
    }
    const bool leads = row % stride == 0;
    for (Index first = 0; leads && first < width; first += stride) {
      const float z = firm[first] > 0 ? firm[first] : kNan;
      for (Index at = first; at < std::min(first + stride, width); ++at) standing[at] = z;
    }
    for (Index at = 0; at < width; ++at) {
      const float z = firm[at], step = step_share * z > step_m ? step_share * z : step_m;
      wanted[at] = (z > 0) & (!(std::abs(z - standing[at]) < step) | (measured[at] > 0));
    }
    for (Index at = 0; leads && at < width; at += stride) wanted[at] = firm[at] > 0;

    Index length = 0;
    for (Index at = 0; at < width; ++at) columns[length] = int32_t(at), length += wanted[at];
    const float down = (float(row) - camera.cy) / camera.fy;
    for (Index i = 0; i < length; ++i) {
      const Index at = columns[i];
      const uint8_t* pixel = rgb[row] + 3 * at;
      const uint32_t colour = uint32_t(pixel[0] << 16 | pixel[1] << 8 | pixel[2]);
      float* point = points[count++];
      point[0] = slopes[at] * firm[at] - origin[0], point[1] = down * firm[at] - origin[1];
      point[2] = firm[at] - origin[2];
      std::memcpy(point + 3, &colour, sizeof colour);
    }
  }
  return count;
}
