#include "ops/copy.h"

#include <cstring>

#include "ops/element.h"

namespace rondo {
namespace {

// Below this, a call to memcpy costs more than it saves.
constexpr std::ptrdiff_t kShortRow = 4;

// Copies the two inner axes.
template <int kSize>
void CopyPlane(const Walk& walk, const std::byte* from, std::byte* to) {
  const std::ptrdiff_t columns = walk.size(0);
  const std::ptrdiff_t rows = walk.size(1);
  const std::ptrdiff_t to_step = walk.stride(0) * kSize;
  const std::ptrdiff_t from_step = walk.stride(1) * kSize;
  const std::ptrdiff_t to_pitch = walk.stride(0, 1) * kSize;
  const std::ptrdiff_t from_pitch = walk.stride(1, 1) * kSize;
  to += walk.at(0) * kSize;
  from += walk.at(1) * kSize;
  if (to_step == kSize && from_step == kSize && columns > kShortRow) {
    for (std::ptrdiff_t row = 0; row < rows; ++row) {
      std::memcpy(to + row * to_pitch, from + row * from_pitch, columns * kSize);
    }
    return;
  }
  for (std::ptrdiff_t row = 0; row < rows; ++row) {
    for (std::ptrdiff_t i = 0; i < columns; ++i) {
      std::memcpy(to + row * to_pitch + i * to_step, from + row * from_pitch + i * from_step,
                  kSize);
    }
  }
}

}  // namespace

void CopyStrided(const LoopNest& nest, int calls, int element_size, const std::byte* from,
                 std::byte* to) {
  const auto copy_plane = element_size == 4   ? &CopyPlane<4>
                          : element_size == 8 ? &CopyPlane<8>
                          : element_size == 2 ? &CopyPlane<2>
                                              : &CopyPlane<1>;
  Walk walk(nest, calls, 2);
  do {
    copy_plane(walk, from, to);
  } while (walk.Next());
}

template <class T>
void AddStridedGradient(const LoopNest& nest, int calls, T* from, const T* to) {
  Walk walk(nest, calls);
  const std::ptrdiff_t count = walk.size();
  do {
    for (std::ptrdiff_t i = 0; i < count; ++i) from[walk.at(1, i)] += to[walk.at(0, i)];
  } while (walk.Next());
}

template void AddStridedGradient(const LoopNest&, int, float*, const float*);
template void AddStridedGradient(const LoopNest&, int, double*, const double*);

LoopNest NestOf(const View& to, const View& from) {
  LoopNest nest;
  for (int axis = to.shape.rank() - 1; axis >= 0; --axis) {
    nest.Enclose(to.shape[axis], {to.strides[axis], from.strides[axis]});
  }
  return nest;
}

View WholeOf(const Shape& shape) { return {shape, StridesOf(shape)}; }

View WindowOf(const Shape& shape, const Shape& begin, const Shape& size) {
  View view = {size, StridesOf(shape)};
  if (size.size() == 0) return view;
  for (int axis = 0; axis < shape.rank(); ++axis) view.offset += begin[axis] * view.strides[axis];
  return view;
}

View RepeatedOver(const Shape& shape) { return {shape, BroadcastStrides({}, shape.rank())}; }

std::vector<View> WindowsAround(const Shape& shape, const Shape& begin, const Shape& size) {
  std::vector<View> windows;
  Shape first = BroadcastStrides({}, shape.rank());  // Zeros.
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

std::array<std::byte, 8> ZeroOf(const Tensor& tensor) {
  std::array<std::byte, 8> bytes = {};
  const Quantization* quantization = tensor.quantization.get();
  if (quantization == nullptr || quantization->zero_points.empty() || IsFloating(tensor.type)) {
    return bytes;
  }
  // The low bytes come first on every processor that Rondo runs on.
  const std::int64_t zero_point = quantization->zero_points[0];
  std::memcpy(bytes.data(), &zero_point, sizeof(zero_point));
  return bytes;
}

void CopyPlanner::Add(int output, const View& to, int input, const View& from) {
  if (to.shape.size() > 0) Add({output, input, to.offset, from.offset, NestOf(to, from)});
}

void CopyPlanner::Add(CopyPlan::Copy copy) {
  if (context_.max_calls() > 1) {
    copy.nest.EncloseInCalls(
        {static_cast<int>(context_.output(copy.output).shape.size()),
         copy.input == CopyPlan::kZero ? 0 : CallStride(context_, copy.input)});
  }
  copies_.push_back(copy);
}

CopyPlan CopyPlanner::Finish() {
  context_.TakeAllCalls();
  if (copies_.empty()) return {};
  return {context_.AddTable<CopyPlan::Copy>(copies_),
          static_cast<int>(SizeOf(context_.output(copies_[0].output).type)),
          ZeroOf(context_.input(0))};
}

void RunCopies(const CopyPlan& plan, Frame& frame) {
  const std::ptrdiff_t size = plan.element_size;
  for (const CopyPlan::Copy& copy : plan.copies) {
    const std::byte* from =
        copy.input == CopyPlan::kZero ? plan.zero.data() : frame.input<std::byte>(copy.input);
    CopyStrided(copy.nest, frame.calls(), plan.element_size, from + copy.input_offset * size,
                frame.output<std::byte>(copy.output) + copy.output_offset * size);
  }
}

template <class T>
void RunCopiesBackward(const CopyPlan& plan, Frame& frame) {
  for (const CopyPlan::Copy& copy : plan.copies) {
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
