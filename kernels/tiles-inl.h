// The innermost loops of the float matrix product. A tile is a block of the result that stays in
// registers while the whole depth is walked.

#if defined(RONDO_KERNELS_TILES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef RONDO_KERNELS_TILES_INL_H_
#undef RONDO_KERNELS_TILES_INL_H_
#else
#define RONDO_KERNELS_TILES_INL_H_
#endif

#include "kernels/simd-inl.h"

#if RONDO_TARGET_HAS_VECTORS
RONDO_BEGIN_TARGET

inline constexpr int kWidth = kLanes<Vector>;
inline constexpr int kRegisters = HWY_TARGET == HWY_AVX3 || RONDO_NEON_TARGET ? 32 : 16;
inline constexpr int kLineFloats = 16;  // In one line of the cache.
// Each row of a tile takes one of the general registers.
inline constexpr int kMostTileRows = 8;

// What a tile computes with. kernels/mixed.cc has others, whose elements are pairs of 16 bits.
struct FloatMath {
  // Of a tile of several rows. The sums leave a quarter of the registers to the operands.
  static constexpr int kSums = kRegisters * 3 / 4;
  static constexpr int kTileVectors = 3;
  // Of a single row. Twelve sums cover the latency of two multiply-add units.
  static constexpr int kRowVectors = 12;
  // Whether one more element of each row of a and each column of b holds its scale.
  static constexpr bool kScaled = false;

  static RONDO_INLINE Vector Accumulate(Vector a, Vector b, Vector sum) {
    return MulAdd(a, b, sum);
  }
  static RONDO_INLINE Vector ValueOf(Vector sum) { return sum; }
};

// Columns [column, column + width) of a product, whose part of b has adjacent columns.
struct Panel {
  const float* b;
  std::ptrdiff_t b_stride;
  int column;
  int width;
};

// kRows rows from `row` on, for a panel of kVectors vectors. If the width is no multiple of the
// vector, the last vector moves back to overlap the one before, which costs nothing. Only a panel
// narrower than one vector has to be `kNarrow`, and even that is read whole if b is `kPadded`.
template <class Math, int kRows, int kVectors, bool kNarrow = false, bool kPadded = false>
RONDO_INLINE void MultiplyTile(const Product<float>& p, const Panel& panel, int row) {
  // A small tile has too few sums to keep the units busy, and so splits the depth among copies.
  constexpr int kCopies = kRows * kVectors <= 2 ? 4 : kRows * kVectors <= 6 && kRows == 1 ? 2 : 1;
  // A long walk leaves time to fetch the tile of c, which may be far from the core, and then takes
  // the addend last. So does a small tile: it is all latency, and its addend may only just have
  // been stored.
  const bool fetches = kRows >= 4 && p.depth >= 64;
  const bool starts_at_addend = kCopies == 1 && !Math::kScaled && !fetches;
  const int width = panel.width;
  const auto at = [=](int vector) RONDO_LAMBDA {
    if constexpr (kNarrow) {
      return Part<Vector>{0, width};
    } else {
      return Whole<Vector>{vector + 1 < kVectors ? vector * kWidth : width - kWidth};
    }
  };

  Vector sums[kCopies][kRows][kVectors];
  const Rows<const float> addend = p.addend.From(row, panel.column);
  RONDO_UNROLLED for (int i = 0; i < kRows; ++i) {
    RONDO_UNROLLED for (int j = 0; j < kVectors; ++j) {
      RONDO_UNROLLED for (int copy = 0; copy < kCopies; ++copy) sums[copy][i][j] = Splat<Vector>(0);
    }
  }
  if (starts_at_addend && addend.data != nullptr) {
    RONDO_UNROLLED for (int i = 0; i < kRows; ++i) {
      RONDO_UNROLLED for (int j = 0; j < kVectors; ++j) sums[0][i][j] = at(j).Load(addend[i]);
    }
  }

  if (fetches) {
    for (int i = 0; i < kRows; ++i) {
      RONDO_UNROLLED for (int j = 0; j < kVectors * kWidth; j += kLineFloats)
          __builtin_prefetch(p.c[row + i] + panel.column + j);
    }
  }

  const Matrix<float> a = p.a.From(row, 0);
  const Rows<const float> b = {panel.b, panel.b_stride};
  const auto accumulate = [&](int copy, std::ptrdiff_t k) RONDO_LAMBDA {
    // If a is transposed, the tiles below need its next line, and no prefetcher would guess that.
    if constexpr (kRows >= 4) __builtin_prefetch(a.At(0, k) + kLineFloats, 0, 2);
    Vector bs[kVectors];
    RONDO_UNROLLED for (int i = 0; i < kRows; ++i) {
      const Vector factor = Splat<Vector>(*a.At(i, k));
      RONDO_UNROLLED for (int j = 0; j < kVectors; ++j) {
        if (i == 0) bs[j] = kNarrow && kPadded ? Load<Vector>(b[k]) : at(j).Load(b[k]);
        sums[copy][i][j] = Math::Accumulate(factor, bs[j], sums[copy][i][j]);
      }
    }
  };
  const std::ptrdiff_t depth = p.depth;
  std::ptrdiff_t k = 0;
  if constexpr (kCopies > 1) {
    for (; k + kCopies <= depth; k += kCopies) {
      RONDO_UNROLLED for (int copy = 0; copy < kCopies; ++copy) accumulate(copy, k + copy);
    }
  }
  for (; k < depth; ++k) accumulate(0, k);

  const Rows<float> c = {p.c[row] + panel.column, p.c.stride};
  RONDO_UNROLLED for (int i = 0; i < kRows; ++i) {
    RONDO_UNROLLED for (int j = 0; j < kVectors; ++j) {
      const auto part = [&](int copy) RONDO_LAMBDA { return Math::ValueOf(sums[copy][i][j]); };
      Vector sum = part(0);
      if constexpr (kCopies >= 2) sum = sum + part(1);
      if constexpr (kCopies == 4) sum = sum + (part(2) + part(3));
      if constexpr (Math::kScaled)
        sum = sum * at(j).Load(b[depth]) * Splat<Vector>(*a.At(i, depth));
      sums[0][i][j] = sum;
    }
  }
  if (!starts_at_addend && addend.data != nullptr) {
    RONDO_UNROLLED for (int i = 0; i < kRows; ++i) {
      RONDO_UNROLLED for (int j = 0; j < kVectors; ++j) sums[0][i][j] =
          sums[0][i][j] + at(j).Load(addend[i]);
    }
  }
  // Only now, because c may be the addend, and the last two vectors may overlap.
  RONDO_UNROLLED for (int i = 0; i < kRows; ++i) {
    RONDO_UNROLLED for (int j = 0; j < kVectors; ++j) at(j).Store(sums[0][i][j], c[i]);
  }
}

// One row of a panel.
template <class Math, int kVectors, bool kNarrow>
[[gnu::noinline]] void MultiplyRow(const Product<float>& p, const Panel& panel, int row) {
  MultiplyTile<Math, 1, kVectors, kNarrow>(p, panel, row);
}

// A product of one row, whose elements are adjacent, with one panel of a packed b. It is most of
// the work of a recurrent layer at batch 1, and with its strides known it has little else to do.
template <class Math, int kVectors, bool kNarrow>
void MultiplyPackedRow(const Product<float>& p, int column, int width) {
  const Product<float> known = {
      .depth = p.depth, .a = {p.a.data}, .c = {p.c.data}, .addend = {p.addend.data}};
  const float* b = p.b.data + std::ptrdiff_t{column} * (p.depth + Math::kScaled);
  MultiplyTile<Math, 1, kVectors, kNarrow, true>(known, {b, kVectors * kWidth, column, width}, 0);
}

// All rows of a panel.
template <class Math, int kVectors, bool kNarrow>
void MultiplyRows(const Product<float>& p, const Panel& panel) {
  constexpr int kRows = kNarrow ? 4 : std::min(Math::kSums / kVectors, kMostTileRows);
  int row = 0;
  if constexpr (kRows > 4) {
    // Eight rows are best as one tile, or else as two of four.
    for (; row + kRows <= p.rows && (kRows == 8 || row + 8 != p.rows); row += kRows) {
      MultiplyTile<Math, kRows, kVectors>(p, panel, row);
    }
  }
  for (; row + 4 <= p.rows; row += 4) MultiplyTile<Math, 4, kVectors, kNarrow>(p, panel, row);
  if constexpr (kVectors > 1) {
    if (row + 2 <= p.rows) {
      MultiplyTile<Math, 2, kVectors>(p, panel, row);
      row += 2;
    }
  }
  for (; row < p.rows; ++row) MultiplyRow<Math, kVectors, kNarrow>(p, panel, row);
}

using QuadTag = hn::FixedTag<float, 4>;
using Quad = hn::Vec<QuadTag>;

// A vector of D made of quads that lie `stride` apart.
template <class D>
RONDO_INLINE hn::Vec<D> LoadQuads(D tag, const float* from, std::ptrdiff_t stride) {
  if constexpr (hn::MaxLanes(D()) == 4) {
    return hn::LoadU(tag, from);
  } else {
    const hn::Half<D> half;
    constexpr int kQuadsInHalf = hn::MaxLanes(D()) / 8;
    return hn::Combine(tag, LoadQuads(half, from + kQuadsInHalf * stride, stride),
                       LoadQuads(half, from, stride));
  }
}

// Transposes each square of four by four that the vectors hold side by side.
template <class D, class V = hn::Vec<D>>
RONDO_INLINE void TransposeQuads(D tag, V& r0, V& r1, V& r2, V& r3) {
  const V low02 = hn::InterleaveLower(tag, r0, r2), high02 = hn::InterleaveUpper(tag, r0, r2);
  const V low13 = hn::InterleaveLower(tag, r1, r3), high13 = hn::InterleaveUpper(tag, r1, r3);
  r0 = hn::InterleaveLower(tag, low02, low13);
  r1 = hn::InterleaveUpper(tag, low02, low13);
  r2 = hn::InterleaveLower(tag, high02, high13);
  r3 = hn::InterleaveUpper(tag, high02, high13);
}

// Adds halves until four lanes are left.
template <class D>
RONDO_INLINE Quad Fold(D /*tag*/, hn::Vec<D> v) {
  if constexpr (hn::MaxLanes(D()) == 4) {
    return v;
  } else {
    const hn::Half<D> half;
    return Fold(half, hn::LowerHalf(half, v) + hn::UpperHalf(half, v));
  }
}

// The dot products of `a` with each of four arrays.
RONDO_INLINE Quad FourDots(const float* a, const float* const (&bs)[4], int depth) {
  Vector sums[4] = {Splat<Vector>(0), Splat<Vector>(0), Splat<Vector>(0), Splat<Vector>(0)};
  ForEach<Vector>(depth, [&](auto at) RONDO_LAMBDA {
    const Vector factor = at.Load(a);
    RONDO_UNROLLED for (int j = 0; j < 4; ++j) sums[j] = MulAdd(factor, at.Load(bs[j]), sums[j]);
  });
  Quad r0 = Fold(Tag(), sums[0]), r1 = Fold(Tag(), sums[1]);
  Quad r2 = Fold(Tag(), sums[2]), r3 = Fold(Tag(), sums[3]);
  TransposeQuads(QuadTag(), r0, r1, r2, r3);
  return (r0 + r1) + (r2 + r3);
}

RONDO_END_TARGET
#endif  // RONDO_TARGET_HAS_VECTORS

#endif  // RONDO_KERNELS_TILES_INL_H_
