// The float product: which way of running tiles over panels suits which layouts and sizes.

#include "kernels/matmul.h"

#include <cassert>

#include "kernels/compact/matmul.h"
#if RONDO_COMPILER
#include "kernels/mixed.h"
#endif  // RONDO_COMPILER

#define RONDO_KERNEL_FILE "kernels/matmul.cc"
#include "kernels/foreach_target.h"
#include "kernels/panels-inl.h"

RONDO_BEGIN_TARGET

#if RONDO_TARGET_HAS_VECTORS
// Unpacked products are not planned, so their blocks suit the smallest first cache, of 32 KiB.
constexpr int kCachedFloats = 4096;
constexpr int kBlockFloats = 6144;
constexpr int kRowVectors = FloatMath::kRowVectors;
constexpr int kTileVectors = FloatMath::kTileVectors;

// For a b with adjacent columns, read where it lies.
[[gnu::noinline]] inline void MultiplyInPlace(const Product<float>& p) {
  static constexpr auto kRow = RowKernels<FloatMath>(kUpTo<kRowVectors>);
  if (p.rows != 1) return MultiplyPanel<FloatMath>(p, {p.b.data, p.b.row_stride, 0, p.columns});
  for (int column = 0, width = 0; column < p.columns; column += width) {
    width = PanelWidth(p.columns - column, kRowVectors);
    kRow[KernelFor(width)](p, {p.b.data + column, p.b.row_stride, column, width}, 0);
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
  constexpr int kBlockDepth = kBlockFloats / (kTileVectors * kWidth);
  // So that a's block stays in the L2 cache from panel to panel.
  constexpr int kBlockRows = 8 * kCachedFloats / kBlockDepth;
  alignas(64) float block[kBlockFloats];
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
        MultiplyPanel<FloatMath>(part, {block, stride, column, width});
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
#if RONDO_TARGET_HAS_VECTORS
// The vectors of a panel for a single row, whose time goes into reading b. A pass from b's end
// finds in a cache only the panels that fit there whole. But each thinner panel loads a once more,
// which hides behind the loads of b only while those span three lines.
inline int RowPanelVectors(const Core& core, int column_size, int most) {
  constexpr int kThinnest = std::min(3 * kLineFloats / kWidth, kRowVectors / 2);
  if (column_size < 4 * kWidth) return most;  // Starting on a panel would cost more.
  const auto fitting = [&](int bytes) {
    return std::min(bytes / static_cast<int>(sizeof(Vector)) / column_size, most);
  };
  const int in_first = fitting(core.first_cache_bytes * 3 / 4);
  if (in_first >= kThinnest) return in_first;
  return std::max(fitting(core.second_cache_bytes / 4), kRowVectors / 2);
}
#endif

template <class V>
Packing ChoosePacking([[maybe_unused]] const Core& core, [[maybe_unused]] int rows,
                      [[maybe_unused]] int columns, [[maybe_unused]] int depth) {
#if RONDO_TARGET_HAS_VECTORS
  // A few long columns are best taken as dots.
  if (!OneLane<V> && columns > 0 && depth > 0 && (2 * columns > kWidth || depth <= 4 * kWidth)) {
    const std::uint32_t padded = VectorsFor(columns) * kWidth;
    if (core.operands != Operands::kFloat32 && GainsFromMixing(columns, depth)) {
      const int size = MixedColumnSize(core.operands, depth);
      return {
          kMixedKernel,
          rows >= 4 ? MixedTileVectors(kRegisters) : RowPanelVectors(core, size, kMixedRowVectors),
          padded * size, core.operands};
    }
    const int vectors = rows >= 4 ? kTileVectors : RowPanelVectors(core, depth, kRowVectors);
    return {2 * static_cast<int>(ActiveTarget()) + (columns > vectors * kWidth ? 1 : 0), vectors,
            padded * depth};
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
#define RONDO_PACKED_KERNEL(IF, scope, name)                                                   \
  [] {                                                                                         \
    IF(if (true) return PackedProduct{scope::name<scope::FloatMath>};) return PackedProduct{}; \
  }()
#define RONDO_PACKED_KERNELS(IF, scope) \
  RONDO_PACKED_KERNEL(IF, scope, MultiplyOnlyPanel), RONDO_PACKED_KERNEL(IF, scope, MultiplyPanels)
constinit const PackedProduct kPackedKernels[] = {
    nullptr,
    RONDO_X86_TARGETS ? MatMulMixed : nullptr,  // kMixedKernel
    nullptr,
    nullptr,
    RONDO_PACKED_KERNELS(RONDO_IF_NEON, HWY_NAMESPACE),
    RONDO_PACKED_KERNELS(RONDO_IF_SSE4, N_SSE4),
    RONDO_PACKED_KERNELS(RONDO_IF_AVX2, N_AVX2),
    RONDO_PACKED_KERNELS(RONDO_IF_AVX512, N_AVX3)};

template <>
Packing ChoosePacking<float>(int rows, int columns, int depth, const Core& core) {
  return RONDO_DISPATCH(float, ChoosePacking)(core, rows, columns, depth);
}

template <>
void Pack(const Packing& packing, int columns, int depth, const Matrix<float>& b, float* packed) {
  assert(packing);
  if (RONDO_X86_TARGETS && packing.operands != Operands::kFloat32)
    return PackMixed(packing, columns, depth, b, packed);
  RONDO_DISPATCH(float, Pack)(packing, columns, depth, b, packed);
}
#endif  // RONDO_COMPILER

}  // namespace rondo::kernels
#endif  // RONDO_ONCE
