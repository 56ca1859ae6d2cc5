#include "ops/movement/remap.h"

#include <cstring>

#if RONDO_COMPILER
#include "ops/movement/copy.h"
#endif  // RONDO_COMPILER

namespace rondo {
namespace {

// Calls visit(index of the input's chunk or -1, index of the output's).
template <class Visit>
void ForEachChunk(const Remap& remap, RemapRule source, Visit visit) {
  Dims place{remap.output.rank()};
  const int count = remap.output.size();
  for (int to = 0; to < count; ++to) {
    visit(source(remap, place), to);
    for (int axis = place.rank() - 1; axis >= 0 && ++place[axis] == remap.output[axis]; --axis) {
      place[axis] = 0;
    }
  }
}

}  // namespace

#if RONDO_COMPILER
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
#endif  // RONDO_COMPILER

void RunRemap(const Remap& remap, RemapRule source, Frame& frame) {
  const std::byte* x = frame.input<std::byte>(0);
  std::byte* y = frame.output<std::byte>(0);
  const std::size_t size = remap.element_size;
  const std::size_t bytes = remap.chunk * size;
  ForEachChunk(remap, source, [&](int from, int to) {
    std::byte* chunk = y + to * bytes;
    if (from >= 0) {
      std::memcpy(chunk, x + from * bytes, bytes);
    } else {
      for (std::size_t i = 0; i < bytes; i += size) std::memcpy(chunk + i, &remap.zero, size);
    }
  });
}

template <class T>
void RunRemapBackward(const Remap& remap, RemapRule source, Frame& frame) {
  T* dx = frame.input_gradient<T>(0);
  const T* dy = frame.output_gradient<T>(0);
  if (dx == nullptr) return;
  ForEachChunk(remap, source, [&](int from, int to) {
    if (from < 0) return;
    for (int i = 0; i < remap.chunk; ++i) dx[from * remap.chunk + i] += dy[to * remap.chunk + i];
  });
}

template void RunRemapBackward<float>(const Remap&, RemapRule, Frame&);
template void RunRemapBackward<double>(const Remap&, RemapRule, Frame&);

}  // namespace rondo
