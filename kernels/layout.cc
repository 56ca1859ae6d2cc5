#include "kernels/layout.h"

#include <cstring>

#define RONDO_KERNEL_FILE "kernels/layout.cc"
#include "kernels/foreach_target.h"
#include "kernels/simd-inl.h"

RONDO_BEGIN_TARGET

#if RONDO_TARGET_HAS_VECTORS
// Transposes tiles of 4 by 4, which every target can shuffle. Both sizes are at least 4: the last
// tiles overlap their neighbours.
RONDO_INLINE void TransposeTiles(int rows, int columns, Matrix<float> from, Rows<float> to) {
  const hn::Full128<float> quad;
  for (int next_row = 0; next_row < rows; next_row += 4) {
    const int row = std::min(next_row, rows - 4);
    for (int next_column = 0; next_column < columns; next_column += 4) {
      const int column = std::min(next_column, columns - 4);
      const float* x = from.data + row + column * from.column_stride;
      const auto a = hn::LoadU(quad, x);
      const auto b = hn::LoadU(quad, x + from.column_stride);
      const auto c = hn::LoadU(quad, x + 2 * from.column_stride);
      const auto d = hn::LoadU(quad, x + 3 * from.column_stride);
      const auto ac_low = hn::InterleaveLower(quad, a, c),
                 ac_high = hn::InterleaveUpper(quad, a, c);
      const auto bd_low = hn::InterleaveLower(quad, b, d),
                 bd_high = hn::InterleaveUpper(quad, b, d);
      hn::StoreU(hn::InterleaveLower(quad, ac_low, bd_low), quad, to[row] + column);
      hn::StoreU(hn::InterleaveUpper(quad, ac_low, bd_low), quad, to[row + 1] + column);
      hn::StoreU(hn::InterleaveLower(quad, ac_high, bd_high), quad, to[row + 2] + column);
      hn::StoreU(hn::InterleaveUpper(quad, ac_high, bd_high), quad, to[row + 3] + column);
    }
  }
}
#endif

template <class V, class T = Scalar<V>>
void CopyMatrix(int rows, int columns, Matrix<T> from, Rows<T> to) {
  // From here on, a call to memcpy pays.
  constexpr int kLongRow = 16 * kLanes<V>;
  if (from.column_stride == 1 && columns >= kLongRow) {
    for (int row = 0; row < rows; ++row) std::memcpy(to[row], from.At(row, 0), columns * sizeof(T));
    return;
  }
#if RONDO_TARGET_HAS_VECTORS
  if constexpr (!OneLane<V>) {
    if (columns >= 4 && from.column_stride == 1) {
      for (int row = 0; row < rows; ++row) {
        ForEach<V>(columns,
                   [&](auto at) RONDO_LAMBDA { at.Store(at.Load(from.At(row, 0)), to[row]); });
      }
      return;
    }
    if (columns >= 4 && from.column_stride == 0) {
      for (int row = 0; row < rows; ++row) {
        T element;
        std::memcpy(&element, from.At(row, 0), sizeof(T));
        const V v = Splat<V>(element);
        ForEach<V>(columns, [&](auto at) RONDO_LAMBDA { at.Store(v, to[row]); });
      }
      return;
    }
    if (columns >= 4 && rows >= 4 && from.row_stride == 1) {
      return TransposeTiles(rows, columns, from, to);
    }
  }
#endif
  // The longer loop goes inside.
  Matrix<T> source = from;
  std::ptrdiff_t outer_step = to.stride;
  std::ptrdiff_t inner_step = 1;
  if (columns < 4 && rows > columns) {
    source = from.Transposed();
    std::swap(rows, columns);
    std::swap(outer_step, inner_step);
  }
  for (int i = 0; i < rows; ++i) {
    for (int j = 0; j < columns; ++j) {
      std::memcpy(to.data + i * outer_step + j * inner_step, source.At(i, j), sizeof(T));
    }
  }
}

RONDO_END_TARGET

#if RONDO_ONCE
namespace rondo::kernels {

template <class T>
void CopyMatrix(int rows, int columns, const Matrix<T>& from, Rows<T> to) {
  RONDO_DISPATCH(T, CopyMatrix)(rows, columns, from, to);
}

template void CopyMatrix(int, int, const Matrix<float>&, Rows<float>);
template void CopyMatrix(int, int, const Matrix<double>&, Rows<double>);

}  // namespace rondo::kernels
#endif  // RONDO_ONCE
