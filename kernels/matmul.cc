// The float product. It cuts b into panels of a few vectors and runs tiles over each. A packed b is
// those panels one after another, each row-major, with rows of whole vectors.

#include "kernels/matmul.h"

#include <cassert>

#include "kernels/compact/matmul.h"

#define RONDO_KERNEL_FILE "kernels/matmul.cc"
#include "kernels/foreach_target.h"
#include "kernels/tiles-inl.h"

RONDO_BEGIN_TARGET

#if RONDO_TARGET_HAS_VECTORS
// A matrix up to this size stays in the L1 cache.
constexpr int kCachedFloats = 4096;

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

RONDO_INLINE void MultiplyPanel(const Product<float>& p, const Panel& panel) {
  // Both are indexed by the number of vectors, with 0 for less than one.
  static constexpr decltype(&MultiplyRow<1>) kRow[kRowVectors + 1] = {
      MultiplyRow<1, true>, MultiplyRow<1>,  MultiplyRow<2>, MultiplyRow<3>, MultiplyRow<4>,
      MultiplyRow<5>,       MultiplyRow<6>,  MultiplyRow<7>, MultiplyRow<8>, MultiplyRow<9>,
      MultiplyRow<10>,      MultiplyRow<11>, MultiplyRow<12>};
  static constexpr decltype(&MultiplyRows<1>) kRows[kTileVectors + 1] = {
      MultiplyRows<1, true>, MultiplyRows<1>, MultiplyRows<2>, MultiplyRows<3>};
  if (p.rows == 1) return kRow[KernelFor(panel.width)](p, panel, 0);
  for (int done = 0; done < panel.width;) {
    const int width = PanelWidth(panel.width - done, kTileVectors);
    kRows[KernelFor(width)](p, {panel.b + done, panel.b_stride, panel.column + done, width});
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

[[gnu::noinline]] inline void MultiplyPackedRows(const Product<float>& p, int column, int width) {
  MultiplyPanel(
      p, {p.b.data + std::ptrdiff_t{column} * p.depth, VectorsFor(width) * kWidth, column, width});
}

// The kernel for a packed panel of this width.
RONDO_INLINE auto PackedKernel(const Product<float>& p, int width) {
  static constexpr decltype(&MultiplyPackedRows) kRow[kRowVectors + 1] = {
      MultiplyPackedRow<1, true>, MultiplyPackedRow<1>,  MultiplyPackedRow<2>,
      MultiplyPackedRow<3>,       MultiplyPackedRow<4>,  MultiplyPackedRow<5>,
      MultiplyPackedRow<6>,       MultiplyPackedRow<7>,  MultiplyPackedRow<8>,
      MultiplyPackedRow<9>,       MultiplyPackedRow<10>, MultiplyPackedRow<11>,
      MultiplyPackedRow<12>};
  return p.rows == 1 && p.a.column_stride == 1 ? kRow[KernelFor(width)] : MultiplyPackedRows;
}

inline void MultiplyOnlyPanel(const Product<float>& p) {
  PackedKernel(p, p.columns)(p, 0, p.columns);
}

inline void MultiplyPanels(const Product<float>& p) {
  // All panels but the last two are full.
  const int full = p.packing.panel_vectors * kWidth;
  int end = 0;
  while (p.columns - end > 2 * full) end += full;
  const int width = PanelWidth(p.columns - end, p.packing.panel_vectors);
  const int last_width = p.columns - end - width;
  const auto multiply_full = PackedKernel(p, full);
  if (p.from_end) {
    PackedKernel(p, last_width)(p, end + width, last_width);
    PackedKernel(p, width)(p, end, width);
    for (int column = end - full; column >= 0; column -= full) multiply_full(p, column, full);
  } else {
    for (int column = 0; column < end; column += full) multiply_full(p, column, full);
    PackedKernel(p, width)(p, end, width);
    PackedKernel(p, last_width)(p, end + width, last_width);
  }
}

// For a b with adjacent columns, read where it lies.
[[gnu::noinline]] inline void MultiplyInPlace(const Product<float>& p) {
  for (int column = 0, width = 0; column < p.columns; column += width) {
    width = PanelWidth(p.columns - column, kRowVectors);
    MultiplyPanel(p, {p.b.data + column, p.b.row_stride, column, width});
  }
}

// For a and b that both run along the depth, as activations and unpacked weights do.
[[gnu::noinline]] inline void MultiplyByDots(const Product<float>& p) {
  const QuadTag tag;
  for (int column = 0; column < p.columns; column += 4) {
    const int count = std::min(4, p.columns - column);
    const float* bs[4];
    RONDO_UNROLLED for (int j = 0; j < 4; ++j) bs[j] = p.b.At(0, column + std::min(j, count - 1));
    for (int row = 0; row < p.rows; ++row) {
      Quad sums = FourDots(p.a.At(row, 0), bs, p.depth);
      const float* addend = p.addend.From(row, column).data;
      if (count == 4) {
        if (addend != nullptr) sums = sums + hn::LoadU(tag, addend);
        hn::StoreU(sums, tag, p.c[row] + column);
      } else {
        if (addend != nullptr) sums = sums + Fold(Tag(), LoadFirst(addend, count));
        StoreFirst(tag, sums, p.c[row] + column, count);
      }
    }
  }
}

// For any b: packs one block of one panel at a time on the stack, where it stays in the L1 cache.
[[gnu::noinline]] inline void MultiplyByBlocks(const Product<float>& p) {
  constexpr int kBlockDepth = 128;
  constexpr int kBlockRows = 256;  // So that a's block stays in the L2 cache from panel to panel.
  alignas(64) float block[kBlockDepth * kTileVectors * kWidth];
  for (int k = 0; k < p.depth; k += kBlockDepth) {
    for (int row = 0; row < p.rows; row += kBlockRows) {
      const Rows<float> c = p.c.From(row);
      const Product<float> part = {.rows = std::min(kBlockRows, p.rows - row),
                                   .depth = std::min(kBlockDepth, p.depth - k),
                                   .a = p.a.From(row, k),
                                   .c = c,
                                   .addend = k == 0 ? p.addend.From(row) : c};
      for (int column = 0, width = 0; column < p.columns; column += width) {
        width = PanelWidth(p.columns - column, kTileVectors);
        const int stride = VectorsFor(width) * kWidth;
        CopyPanel(p.b.From(k, column), part.depth, width, block, stride);
        MultiplyPanel(part, {block, stride, column, width});
      }
    }
  }
}

// c [rows,columns] = addend + from^T
RONDO_INLINE void StoreTransposed(int rows, int columns, Rows<const float> from,
                                  Rows<const float> addend, Rows<float> c) {
  const QuadTag tag;
  const int square_rows = rows & -4, square_columns = columns & -4;
  for (int j = 0; j < square_columns; j += 4) {
    for (int i = 0; i < square_rows; i += 4) {
      Quad r[4];
      RONDO_UNROLLED for (int k = 0; k < 4; ++k) r[k] = hn::LoadU(tag, from[j + k] + i);
      TransposeQuads(tag, r[0], r[1], r[2], r[3]);
      RONDO_UNROLLED for (int k = 0; k < 4; ++k) {
        if (addend.data != nullptr) r[k] = r[k] + hn::LoadU(tag, addend[i + k] + j);
        hn::StoreU(r[k], tag, c[i + k] + j);
      }
    }
  }
  for (int j = 0; j < columns; ++j) {
    for (int i = j < square_columns ? square_rows : 0; i < rows; ++i)
      c[i][j] = addend.data != nullptr ? from[j][i] + addend[i][j] : from[j][i];
  }
}

// For a result whose columns are too few to fill a tile, and an a with adjacent rows,
// such as the gradient of weights with few inputs: computes the result's transpose, b^T a^T.
[[gnu::noinline]] inline void MultiplyTransposed(const Product<float>& p) {
  constexpr int kBlockRows = kRowVectors * kWidth;
  alignas(64) float block[2 * kWidth][kBlockRows];
  for (int row = 0; row < p.rows; row += kBlockRows) {
    const int rows = std::min(kBlockRows, p.rows - row);
    MultiplyInPlace({p.columns,
                     rows,
                     p.depth,
                     p.b.Transposed(),
                     p.a.From(row, 0).Transposed(),
                     {block[0], kBlockRows}});
    StoreTransposed(rows, p.columns, {block[0], kBlockRows}, p.addend.From(row), p.c.From(row));
  }
}

// Picks the way that suits the layouts and sizes.
[[gnu::noinline]] inline void MultiplyUnpacked(const Product<float>& p) {
  if (p.depth == 0) {  // Then a and b may be null.
    return MultiplyInPlace({p.rows, p.columns, 0, {}, {p.c.data}, p.c, p.addend});
  }
  const bool thin = 4 * p.columns <= 3 * kWidth * VectorsFor(p.columns) && p.columns < 2 * kWidth;
  if (p.a.column_stride == 1 && p.b.row_stride == 1 && p.columns > 0) {
    // Dots save the copy that tiles need, but end in sums across lanes.
    const bool deep = p.depth >= 2 * kWidth;
    if ((p.rows < 8 && p.depth >= 4) || (deep && thin)) return MultiplyByDots(p);
  }
  if (p.columns < 2 * kWidth && p.a.row_stride == 1 && p.rows >= 2 * kWidth &&
      p.depth >= (p.columns < kWidth ? 4 : 2 * kWidth)) {
    return MultiplyTransposed(p);
  }
  // Rows that are a multiple of 1 KiB apart compete for a few of the cache's sets.
  const bool cached =
      std::int64_t{p.depth} * p.columns <= kCachedFloats && p.b.row_stride % 256 != 0;
  const bool worth_copying = p.rows >= 32 && p.depth >= 16 && !cached;
  if (p.b.column_stride == 1 && !worth_copying) return MultiplyInPlace(p);
  MultiplyByBlocks(p);
}
#endif  // RONDO_TARGET_HAS_VECTORS

template <class V>
void MatMulUnpacked(const Product<float>& p) {
  if constexpr (OneLane<V>) {
    compact::Multiply(p);
  } else {
#if RONDO_TARGET_HAS_VECTORS
    MultiplyUnpacked(p);
#endif
  }
}

#if RONDO_COMPILER
template <class V>
Packing ChoosePacking([[maybe_unused]] int rows, [[maybe_unused]] int columns,
                      [[maybe_unused]] int depth) {
#if RONDO_TARGET_HAS_VECTORS
  // A few long columns are best taken as dots.
  if (!OneLane<V> && columns > 0 && depth > 0 && (2 * columns > kWidth || depth <= 4 * kWidth)) {
    // Thinner panels leave more of a large matrix in the cache for a pass from its end.
    const bool large = std::int64_t{columns} * depth > 2 * kCachedFloats && depth >= 4 * kWidth;
    const int vectors = rows >= kTileRows ? kTileVectors : large ? kRowVectors / 2 : kRowVectors;
    return {2 * static_cast<int>(ActiveTarget()) + (columns > vectors * kWidth ? 1 : 0), vectors,
            static_cast<std::uint32_t>(VectorsFor(columns)) * kWidth * depth};
  }
#endif
  return {};
}

template <class V>
void Pack([[maybe_unused]] const Packing& packing, [[maybe_unused]] int columns,
          [[maybe_unused]] int depth, [[maybe_unused]] const Matrix<float>& b,
          [[maybe_unused]] float* packed) {
#if RONDO_TARGET_HAS_VECTORS
  if (columns < kWidth) std::fill_n(packed, packing.size, 0.0F);  // Such rows are read whole.
  for (int column = 0, width = 0; column < columns; column += width) {
    width = PanelWidth(columns - column, packing.panel_vectors);
    CopyPanel(b.From(0, column), depth, width, packed + std::ptrdiff_t{column} * depth,
              VectorsFor(width) * kWidth);
  }
#endif
}
#endif  // RONDO_COMPILER

RONDO_END_TARGET

#if RONDO_ONCE
namespace rondo::kernels {

void MatMulUnpacked(const Product<float>& product) {
  RONDO_DISPATCH(float, MatMulUnpacked)(product);
}

#if RONDO_COMPILER
// Two for each Target: for one panel, and for several.
#define RONDO_PACKED_KERNEL(IF, scope, name) \
  [] { IF(if (true) return PackedProduct{scope::name};) return PackedProduct{}; }()
#define RONDO_PACKED_KERNELS(IF, scope) \
  RONDO_PACKED_KERNEL(IF, scope, MultiplyOnlyPanel), RONDO_PACKED_KERNEL(IF, scope, MultiplyPanels)
constinit const PackedProduct kPackedKernels[] = {
    nullptr,
    nullptr,
    nullptr,
    nullptr,
    RONDO_PACKED_KERNELS(RONDO_IF_NEON, HWY_NAMESPACE),
    RONDO_PACKED_KERNELS(RONDO_IF_SSE4, N_SSE4),
    RONDO_PACKED_KERNELS(RONDO_IF_AVX2, N_AVX2),
    RONDO_PACKED_KERNELS(RONDO_IF_AVX512, N_AVX3)};

template <>
Packing ChoosePacking<float>(int rows, int columns, int depth) {
  return RONDO_DISPATCH(float, ChoosePacking)(rows, columns, depth);
}

template <>
void Pack(const Packing& packing, int columns, int depth, const Matrix<float>& b, float* packed) {
  assert(packing);
  RONDO_DISPATCH(float, Pack)(packing, columns, depth, b, packed);
}
#endif  // RONDO_COMPILER

}  // namespace rondo::kernels
#endif  // RONDO_ONCE
