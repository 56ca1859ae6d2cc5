// A product cuts b into panels of a few vectors, and runs tiles over each. A packed b is those
// panels one after another, each row-major, with rows of whole vectors.

#if defined(RONDO_KERNELS_PANELS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef RONDO_KERNELS_PANELS_INL_H_
#undef RONDO_KERNELS_PANELS_INL_H_
#else
#define RONDO_KERNELS_PANELS_INL_H_
#endif

#include "kernels/tiles-inl.h"

#if RONDO_TARGET_HAS_VECTORS
RONDO_BEGIN_TARGET

constexpr int VectorsFor(int columns) {
  return static_cast<unsigned>(columns + kWidth - 1) / kWidth;
}

constexpr int KernelFor(int width) { return width < kWidth ? 0 : VectorsFor(width); }

// The width of the next panel when `left` columns remain. The last two share evenly what is left,
// so that neither is too thin to be fast.
constexpr int PanelWidth(int left, int panel_vectors) {
  const int vectors = VectorsFor(left);
  if (vectors <= panel_vectors) return left;
  return (vectors < 2 * panel_vectors ? (vectors + 1) / 2 : panel_vectors) * kWidth;
}

// Tables of kernels, indexed by KernelFor.
template <class Math, int... kIndex>
constexpr auto RowKernels(std::integer_sequence<int, kIndex...> /*indices*/) {
  return std::array{MultiplyRow<Math, std::max(kIndex, 1), kIndex == 0>...};
}
template <class Math, int... kIndex>
constexpr auto PackedRowKernels(std::integer_sequence<int, kIndex...> /*indices*/) {
  return std::array{MultiplyPackedRow<Math, std::max(kIndex, 1), kIndex == 0>...};
}
template <class Math, int... kIndex>
constexpr auto TileKernels(std::integer_sequence<int, kIndex...> /*indices*/) {
  return std::array{MultiplyRows<Math, std::max(kIndex, 1), kIndex == 0>...};
}
template <int kLast>
inline constexpr std::make_integer_sequence<int, kLast + 1> kUpTo;

template <class Math>
RONDO_INLINE void MultiplyPanel(const Product<float>& p, const Panel& panel) {
  static constexpr auto kKernels = TileKernels<Math>(kUpTo<Math::kTileVectors>);
  for (int done = 0; done < panel.width;) {
    const int width = PanelWidth(panel.width - done, Math::kTileVectors);
    kKernels[KernelFor(width)](p, {panel.b + done, panel.b_stride, panel.column + done, width});
    done += width;
  }
}

// Copies b [depth,width], whose columns are adjacent elements, in pieces of four rows by one
// vector of D. The last piece in each direction may overlap the one before.
template <class D>
RONDO_INLINE void TransposePanel(D tag, const Matrix<float>& b, int depth, int width,
                                 Rows<float> panel) {
  constexpr int kColumns = hn::MaxLanes(D());
  const std::ptrdiff_t stride = b.column_stride;
  for (int next_j = 0; next_j < width; next_j += kColumns) {
    const int j = std::min(next_j, width - kColumns);
    for (int next_k = 0; next_k < depth; next_k += 4) {
      const int k = std::min(next_k, depth - 4);
      const Rows<const float> from = {b.data + k + j * stride, stride};
      auto r0 = LoadQuads(tag, from[0], 4 * stride), r1 = LoadQuads(tag, from[1], 4 * stride);
      auto r2 = LoadQuads(tag, from[2], 4 * stride), r3 = LoadQuads(tag, from[3], 4 * stride);
      TransposeQuads(tag, r0, r1, r2, r3);
      hn::StoreU(r0, tag, panel[k] + j);
      hn::StoreU(r1, tag, panel[k + 1] + j);
      hn::StoreU(r2, tag, panel[k + 2] + j);
      hn::StoreU(r3, tag, panel[k + 3] + j);
    }
  }
}

// Copies b [depth,width] to rows `stride` apart.
inline void CopyPanel(const Matrix<float> b, int depth, int width, float* to, int stride) {
  const Rows<float> panel = {to, stride};
  if (b.column_stride == 1 && width >= kWidth) {
    const int last = width - kWidth;
    for (int k = 0; k < depth; ++k) {
      const float* from = b.At(k, 0);
      for (int j = 0; j < last; j += kWidth) Store(Load<Vector>(from + j), panel[k] + j);
      Store(Load<Vector>(from + last), panel[k] + last);
    }
  } else if (b.row_stride == 1 && depth >= 4 && width >= kWidth) {
    TransposePanel(Tag(), b, depth, width, panel);
  } else if (b.row_stride == 1 && depth >= 4 && width >= 4) {
    TransposePanel(QuadTag(), b, depth, width, panel);
  } else {
    for (int k = 0; k < depth; ++k) {
      for (int j = 0; j < width; ++j) panel[k][j] = *b.At(k, j);
    }
  }
}

template <class Math>
[[gnu::noinline]] void MultiplyPackedRows(const Product<float>& p, int column, int width) {
  const float* b = p.b.data + std::ptrdiff_t{column} * (p.depth + Math::kScaled);
  MultiplyPanel<Math>(p, {b, VectorsFor(width) * kWidth, column, width});
}

// The kernel for a packed panel of this width.
template <class Math>
RONDO_INLINE auto PackedKernel(const Product<float>& p, int width) {
  static constexpr auto kRow = PackedRowKernels<Math>(kUpTo<Math::kRowVectors>);
  return p.rows == 1 && p.a.column_stride == 1 ? kRow[KernelFor(width)] : MultiplyPackedRows<Math>;
}

template <class Math>
void MultiplyOnlyPanel(const Product<float>& p) {
  PackedKernel<Math>(p, p.columns)(p, 0, p.columns);
}

template <class Math>
void MultiplyPanels(const Product<float>& p) {
  // All panels but the last two are full.
  const int full = p.packing.panel_vectors * kWidth;
  int end = 0;
  while (p.columns - end > 2 * full) end += full;
  const int width = PanelWidth(p.columns - end, p.packing.panel_vectors);
  const int last_width = p.columns - end - width;
  const auto multiply_full = PackedKernel<Math>(p, full);
  if (p.from_end) {
    PackedKernel<Math>(p, last_width)(p, end + width, last_width);
    PackedKernel<Math>(p, width)(p, end, width);
    for (int column = end - full; column >= 0; column -= full) multiply_full(p, column, full);
  } else {
    for (int column = 0; column < end; column += full) multiply_full(p, column, full);
    PackedKernel<Math>(p, width)(p, end, width);
    PackedKernel<Math>(p, last_width)(p, end + width, last_width);
  }
}

RONDO_END_TARGET
#endif  // RONDO_TARGET_HAS_VECTORS

#endif  // RONDO_KERNELS_PANELS_INL_H_
