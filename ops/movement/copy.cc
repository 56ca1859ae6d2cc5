#include "ops/movement/copy.h"

#include <cstring>

#include "kernels/layout.h"
#include "kernels/vector.h"
#include "ops/common/element.h"

namespace rondo {
namespace {

// These two copy the two inner axes.
void CopyPlane(const Walk& walk, std::ptrdiff_t size, const std::byte* from, std::byte* to) {
  const bool adjacent = walk.stride(0) == 1 && walk.stride(1) == 1;
  const std::ptrdiff_t together = adjacent ? walk.size() : 1;
  for (std::ptrdiff_t row = 0; row < walk.size(1); ++row) {
    for (std::ptrdiff_t i = 0; i < walk.size(); i += together) {
      std::memcpy(to + (walk.at(0, i) + row * walk.stride(0, 1)) * size,
                  from + (walk.at(1, i) + row * walk.stride(1, 1)) * size, together * size);
    }
  }
}

// For any type of the size of a float.
void CopyPlaneOfWords(const Walk& walk, const float* from, float* to) {
  const int rows = static_cast<int>(walk.size(1));
  const int columns = static_cast<int>(walk.size());
  const kernels::Matrix<float> source = {from + walk.at(1), walk.stride(1, 1), walk.stride(1)};
  if (walk.stride(0) == 1) {
    return kernels::CopyMatrix(rows, columns, source, {to + walk.at(0), walk.stride(0, 1)});
  }
  for (int row = 0; row < rows; ++row) {
    kernels::CopyMatrix(columns, 1, source.From(row, 0).Transposed(),
                        {to + walk.at(0) + row * walk.stride(0, 1), walk.stride(0)});
  }
}

}  // namespace

void CopyStrided(const LoopNest& nest, int calls, int element_size, const std::byte* from,
                 std::byte* to) {
  Walk walk(nest, calls, 2);
  do {
    if (element_size == sizeof(float)) {
      CopyPlaneOfWords(walk, reinterpret_cast<const float*>(from), reinterpret_cast<float*>(to));
    } else {
      CopyPlane(walk, element_size, from, to);
    }
  } while (walk.Next());
}

template <class T>
void AddStridedGradient(const LoopNest& nest, int calls, T* from, const T* to) {
  Walk walk(nest, calls);
  const std::ptrdiff_t count = walk.size();
  do {
    if (walk.stride(0) == 1 && walk.stride(1) == 1) {
      kernels::Add(from + walk.at(1), to + walk.at(0), from + walk.at(1), static_cast<int>(count));
    } else {
      for (std::ptrdiff_t i = 0; i < count; ++i) from[walk.at(1, i)] += to[walk.at(0, i)];
    }
  } while (walk.Next());
}

template void AddStridedGradient(const LoopNest&, int, float*, const float*);
template void AddStridedGradient(const LoopNest&, int, double*, const double*);

#if RONDO_COMPILER
LoopNest NestOf(const View& to, const View& from) {
  LoopNest nest;
  for (int axis = to.shape.rank() - 1; axis >= 0; --axis) {
    nest.Enclose(to.shape[axis], {to.strides[axis], from.strides[axis]});
  }
  nest.BringInward(1);
  return nest;
}

View WholeOf(const Shape& shape) { return {shape, StridesOf(shape)}; }

View WindowOf(const Shape& shape, const Shape& begin, const Shape& size) {
  View view = {size, StridesOf(shape)};
  if (size.size() == 0) return view;
  for (int axis = 0; axis < shape.rank(); ++axis) view.offset += begin[axis] * view.strides[axis];
  return view;
}

View RepeatedOver(const Shape& shape) { return {shape, ZerosOfRank(shape.rank())}; }

std::vector<View> WindowsAround(const Shape& shape, const Shape& begin, const Shape& size) {
  std::vector<View> windows;
  Shape first = ZerosOfRank(shape.rank());
  Shape extent = shape;
  // Cuts off what lies before and after the window on one axis, then goes on with the rest.
  for (int axis = 0; axis < shape.rank(); ++axis) {
    extent[axis] = begin[axis];
    windows.push_back(WindowOf(shape, first, extent));
    first[axis] = begin[axis] + size[axis];
    extent[axis] = shape[axis] - first[axis];
    windows.push_back(WindowOf(shape, first, extent));
    first[axis] = begin[axis];
    extent[axis] = size[axis];
  }
  return windows;
}

std::int64_t ZeroOf(const Tensor& tensor) {
  const Quantization* quantization = tensor.quantization.get();
  if (quantization == nullptr || quantization->zero_points.empty() || IsFloating(tensor.type))
    return 0;
  return quantization->zero_points[0];
}

void CopyPlanner::Add(int output, const View& to, int input, const View& from) {
  if (to.shape.size() > 0) Add({output, input, to.offset, from.offset, NestOf(to, from)});
}

void CopyPlanner::Add(CopyPlan::Copy copy) {
  if (all_calls_) {
    copy.nest.EncloseInCalls(
        {static_cast<int>(context_.output(copy.output).shape.size()),
         copy.input == CopyPlan::kZero ? 0 : CallStride(context_, copy.input)});
  }
  copies_.push_back(copy);
}

CopyPlan CopyPlanner::Finish() {
  if (copies_.empty()) return {};
  return {context_.AddConstants<CopyPlan::Copy>(copies_),
          static_cast<int>(SizeOf(context_.output(copies_[0].output).type)),
          ZeroOf(context_.input(0))};
}
#endif  // RONDO_COMPILER

void RunCopies(const CopyPlan& plan, Frame& frame) {
  const std::ptrdiff_t size = plan.element_size;
  alignas(8) std::byte zero[sizeof(plan.zero)];
  std::memcpy(zero, &plan.zero, sizeof(zero));
  for (const CopyPlan::Copy& copy : frame.table(plan.copies)) {
    const std::byte* from =
        copy.input == CopyPlan::kZero ? zero : frame.input<std::byte>(copy.input);
    CopyStrided(copy.nest, frame.calls(), plan.element_size, from + copy.input_offset * size,
                frame.output<std::byte>(copy.output) + copy.output_offset * size);
  }
}

template <class T>
void RunCopiesBackward(const CopyPlan& plan, Frame& frame) {
  for (const CopyPlan::Copy& copy : frame.table(plan.copies)) {
    if (copy.input == CopyPlan::kZero) continue;
    T* from = frame.input_gradient<T>(copy.input);
    const T* to = frame.output_gradient<T>(copy.output);
    if (from == nullptr || to == nullptr) continue;
    AddStridedGradient(copy.nest, frame.calls(), from + copy.input_offset, to + copy.output_offset);
  }
}

template void RunCopiesBackward<float>(const CopyPlan&, Frame&);
template void RunCopiesBackward<double>(const CopyPlan&, Frame&);

}  // namespace rondo
