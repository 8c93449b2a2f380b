// The kernels as a Python module. Arrays come as buffers, so that one build suits every NumPy.
#include <pybind11/pybind11.h>

#include <string>
#include <type_traits>

#include "kernels.h"

namespace py = pybind11;

namespace pybind11::detail {

template <typename T>
struct type_caster<Array<T>> {
  PYBIND11_TYPE_CASTER(Array<T>, _("numpy.ndarray"));

  bool load(handle source, bool) {
    using Value = std::remove_const_t<T>;
    if (!PyObject_CheckBuffer(source.ptr())) return false;
    held_ = reinterpret_borrow<buffer>(source).request(!std::is_const_v<T>);
    const std::string kind = format_descriptor<Value>::format();
    if (held_.format != kind && !(kind == "B" && held_.format == "?")) return false;
    if (held_.ndim < 1 || held_.ndim > 3) return false;

    const Index first = held_.ndim > 1, bytes = sizeof(T);
    value = {static_cast<T*>(held_.ptr), first ? held_.shape[0] : 1, 1, 0};
    for (Index axis = held_.ndim - 1; axis >= first; --axis) {
      require(held_.strides[axis] == value.columns * bytes || held_.shape[axis] < 2 || !held_.size,
              "the values in a row must be adjacent");
      value.columns *= held_.shape[axis];
    }
    value.stride = first && held_.size ? held_.strides[0] / bytes : 0;
    require(held_.strides[0] % bytes == 0 && reinterpret_cast<uintptr_t>(held_.ptr) % bytes == 0,
            "an array is not aligned");
    return true;
  }

 private:
  buffer_info held_;  // Keeps the array's memory in place until the kernel has returned.
};

template <>
struct type_caster<Camera> {
  PYBIND11_TYPE_CASTER(Camera, _("Pinhole"));

  bool load(handle source, bool) {
    const auto number = [&](const char* field) { return source.attr(field).cast<float>(); };
    const Index width = source.attr("width").cast<Index>();
    const Index height = source.attr("height").cast<Index>();
    require(width > 0 && height > 0 && width < 1 << 20 && height < 1 << 20,
            "the camera has an impossible size");
    value = {width, height, number("fx"), number("fy"), number("cx"), number("cy")};
    return true;
  }
};

}  // namespace pybind11::detail

PYBIND11_MODULE(_native, module) {
#define KERNEL(name) module.def(#name, &name, py::call_guard<py::gil_scoped_release>())
  KERNEL(project);
  KERNEL(move);
  KERNEL(copy_chosen);
  KERNEL(draw);
  KERNEL(look_up);
  KERNEL(add_up);
  KERNEL(index_returns);
  KERNEL(close_gaps);
  KERNEL(between);
  KERNEL(find_company);
  KERNEL(group);
  KERNEL(find_mixed);
  KERNEL(fit_motion);
  KERNEL(fit_planes);
  KERNEL(try_shifts);
  KERNEL(take_colours);
  KERNEL(compare_colours);
  KERNEL(along_rays);
  KERNEL(thin);
  KERNEL(mask);
  KERNEL(enlarge);
  KERNEL(make_cloud);
  KERNEL(locate_on_ground);
  KERNEL(walk_ground);
  KERNEL(pick_obstacles);
  module.attr("FIELDS") = int(FIELDS);
  module.attr("GROUND_GRID") = py::make_tuple(kRings, kSectors);
}
