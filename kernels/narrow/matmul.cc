// The products that read narrow weights where they lie. With vectors, they widen a block at a time
// on the stack and hand it to the float product.

#include "kernels/narrow/matmul.h"

#define RONDO_KERNEL_FILE "kernels/narrow/matmul.cc"
#include "kernels/foreach_target.h"
#include "kernels/simd-inl.h"

RONDO_BEGIN_TARGET

// Calls body(k, value) for inputs [first, last) of a row of w, before its scale.
template <class Body>
RONDO_INLINE void ForEachWeight(const NarrowMatrix& w, int row, int first, int last,
                                const Body& body) {
  if (w.is_int8()) {
    const std::int8_t* codes = w.Codes(row);
    for (int k = first; k < last; ++k) body(k, static_cast<float>(codes[k]));
  } else {
    const std::uint16_t* halves = w.Halves(row);
    for (int k = first; k < last; ++k) body(k, WidenFloat16(halves[k]));
  }
}

#if RONDO_TARGET_HAS_VECTORS
constexpr int kBlockOutputs = 48;
constexpr int kBlockInputs = 96;

inline void WidenRow(const NarrowMatrix& w, int row, int first, int count, float* to) {
  const float scale = w.ScaleOf(row);
  const int whole = count - count % kLanes<Vector>;
  if (w.is_int8()) {
    const std::int8_t* from = w.Codes(row) + first;
    for (int k = 0; k < whole; k += kLanes<Vector>) {
      const auto codes = hn::LoadU(hn::Rebind<std::int8_t, Tag>(), from + k);
      const Vector wide = hn::ConvertTo(Tag(), hn::PromoteTo(hn::RebindToSigned<Tag>(), codes));
      Store(wide * Splat<Vector>(scale), to + k);
    }
  } else {
    const auto* from = reinterpret_cast<const hwy::float16_t*>(w.Halves(row) + first);
    for (int k = 0; k < whole; k += kLanes<Vector>) {
      Store(hn::PromoteTo(Tag(), hn::LoadU(hn::Rebind<hwy::float16_t, Tag>(), from + k)), to + k);
    }
  }
  ForEachWeight(w, row, first + whole, first + count,
                [&](int k, float value) RONDO_LAMBDA { to[k - first] = scale * value; });
}

inline void MultiplyByWidenedBlocks(const Product<float>& p, const NarrowMatrix& w,
                                    bool transposed) {
  alignas(64) float block[kBlockOutputs][kBlockInputs];
  for (int output = 0; output < w.outputs; output += kBlockOutputs) {
    const int outputs = std::min(kBlockOutputs, w.outputs - output);
    for (int input = 0; input < w.inputs; input += kBlockInputs) {
      const int inputs = std::min(kBlockInputs, w.inputs - input);
      for (int i = 0; i < outputs; ++i) WidenRow(w, output + i, input, inputs, block[i]);
      const Matrix<float> wide = {block[0], kBlockInputs};
      const int column = transposed ? output : input;
      const int k = transposed ? input : output;
      const Rows<float> c = p.c.From(0, column);
      kernels::MatMul<float>({.rows = p.rows,
                              .columns = transposed ? outputs : inputs,
                              .depth = transposed ? inputs : outputs,
                              .a = p.a.From(0, k),
                              .b = transposed ? wide.Transposed() : wide,
                              .c = c,
                              .addend = k == 0 ? p.addend.From(0, column) : c});
    }
  }
}
#endif  // RONDO_TARGET_HAS_VECTORS

template <class V, class T = Scalar<V>>
void MultiplyByTransposed(const Product<T>& p, const NarrowMatrix& w) {
  if constexpr (OneLane<V>) {
    for (int row = 0; row < p.rows; ++row) {
      const T* a = p.a.At(row, 0);
      const T* addend = p.addend.From(row).data;
      for (int j = 0; j < w.outputs; ++j) {
        T sum = 0;
        ForEachWeight(w, j, 0, w.inputs,
                      [&](int k, float value) RONDO_LAMBDA { sum += a[k] * value; });
        p.c[row][j] = sum * w.ScaleOf(j) + (addend != nullptr ? addend[j] : 0);
      }
    }
  } else {
#if RONDO_TARGET_HAS_VECTORS
    MultiplyByWidenedBlocks(p, w, /*transposed=*/true);
#endif
  }
}

template <class V, class T = Scalar<V>>
void MultiplyBy(const Product<T>& p, const NarrowMatrix& w) {
  if constexpr (OneLane<V>) {
    for (int row = 0; row < p.rows; ++row) {
      T* c = p.c[row];
      const T* addend = p.addend.From(row).data;
      for (int k = 0; k < w.inputs; ++k) c[k] = addend != nullptr ? addend[k] : 0;
      for (int j = 0; j < w.outputs; ++j) {
        const T factor = *p.a.At(row, j) * w.ScaleOf(j);
        ForEachWeight(w, j, 0, w.inputs,
                      [&](int k, float value) RONDO_LAMBDA { c[k] += factor * value; });
      }
    }
  } else {
#if RONDO_TARGET_HAS_VECTORS
    MultiplyByWidenedBlocks(p, w, /*transposed=*/false);
#endif
  }
}

template <class V, class T = Scalar<V>>
void WidenMatrix(const NarrowMatrix& w, const float* column_scales, T* to) {
  for (int row = 0; row < w.outputs; ++row, to += w.inputs) {
    if constexpr (OneLane<V>) {
      const float scale = w.ScaleOf(row);
      ForEachWeight(w, row, 0, w.inputs, [&](int k, float value) RONDO_LAMBDA {
        to[k] = T{value} * scale * (column_scales != nullptr ? column_scales[k] : 1);
      });
    } else {
#if RONDO_TARGET_HAS_VECTORS
      WidenRow(w, row, 0, w.inputs, to);
      if (column_scales == nullptr) continue;
      ForEach<V>(w.inputs,
                 [&](auto at) RONDO_LAMBDA { at.Store(at.Load(to) * at.Load(column_scales), to); });
#endif
    }
  }
}

RONDO_END_TARGET

#if RONDO_ONCE
namespace rondo::kernels {

template <class T>
void WidenMatrix(const NarrowMatrix& w, const float* column_scales, T* to) {
  RONDO_DISPATCH(T, WidenMatrix)(w, column_scales, to);
}

template <class T>
void MultiplyByTransposed(const Product<T>& product, const NarrowMatrix& w) {
  RONDO_DISPATCH(T, MultiplyByTransposed)(product, w);
}

template <class T>
void MultiplyBy(const Product<T>& product, const NarrowMatrix& w) {
  RONDO_DISPATCH(T, MultiplyBy)(product, w);
}

template void WidenMatrix(const NarrowMatrix&, const float*, float*);
template void WidenMatrix(const NarrowMatrix&, const float*, double*);
template void MultiplyByTransposed(const Product<float>&, const NarrowMatrix&);
template void MultiplyByTransposed(const Product<double>&, const NarrowMatrix&);
template void MultiplyBy(const Product<float>&, const NarrowMatrix&);
template void MultiplyBy(const Product<double>&, const NarrowMatrix&);

}  // namespace rondo::kernels
#endif  // RONDO_ONCE
