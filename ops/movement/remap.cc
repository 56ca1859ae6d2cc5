#include "ops/movement/remap.h"

#include <cstring>

#include "ops/movement/copy.h"

namespace rondo {
namespace {

// Calls visit(index of the input's chunk or -1, index of the output's).
template <class Visit>
void ForEachChunk(const Remap& remap, Visit visit) {
  Shape place = ZerosOfRank(remap.output.rank());
  const int count = static_cast<int>(remap.output.size());
  for (int to = 0; to < count; ++to) {
    visit(remap.source(remap, place), to);
    for (int axis = place.rank() - 1; axis >= 0 && ++place[axis] == remap.output[axis]; --axis) {
      place[axis] = 0;
    }
  }
}

}  // namespace

void PrepareRemap(const PrepareContext& context, int axes, Remap& remap) {
  const Tensor& x = context.input(0);
  for (int axis = 0; axis < axes; ++axis) {
    remap.input.push_back(x.shape[axis]);
    remap.output.push_back(context.output(0).shape[axis]);
  }
  remap.chunk = Product(x.shape, axes, x.shape.rank());
  remap.element_size = static_cast<int>(SizeOf(x.type));
  remap.zero = ZeroOf(x);
}

void RunRemap(const Remap& remap, Frame& frame) {
  const std::byte* x = frame.input<std::byte>(0);
  std::byte* y = frame.output<std::byte>(0);
  const std::size_t size = remap.element_size;
  const std::size_t bytes = remap.chunk * size;
  ForEachChunk(remap, [&](int from, int to) {
    std::byte* chunk = y + to * bytes;
    if (from >= 0) {
      std::memcpy(chunk, x + from * bytes, bytes);
    } else {
      for (std::size_t i = 0; i < bytes; i += size) std::memcpy(chunk + i, remap.zero.data(), size);
    }
  });
}

template <class T>
void RunRemapBackward(const Remap& remap, Frame& frame) {
  T* dx = frame.input_gradient<T>(0);
  const T* dy = frame.output_gradient<T>(0);
  if (dx == nullptr) return;
  ForEachChunk(remap, [&](int from, int to) {
    if (from < 0) return;
    for (int i = 0; i < remap.chunk; ++i) dx[from * remap.chunk + i] += dy[to * remap.chunk + i];
  });
}

template void RunRemapBackward<float>(const Remap&, Frame&);
template void RunRemapBackward<double>(const Remap&, Frame&);

}  // namespace rondo
