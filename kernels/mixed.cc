// x86 multiplies two pairs of 16-bit numbers and adds both products to a 32-bit sum, in the time of
// one float multiply-add. A pair of neighbours along the depth is as large as a float, so this is
// the float product at half the depth, with other arithmetic in the same tiles. b is rounded when
// it is packed, and a, a few rows at a time, on the stack.

#include "kernels/mixed.h"

#define RONDO_KERNEL_FILE "kernels/mixed.cc"
#include "kernels/foreach_target.h"
#include "kernels/panels-inl.h"

#undef RONDO_TARGET_HAS_PAIRS
#if RONDO_X86_TARGETS && (HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2)
#define RONDO_TARGET_HAS_PAIRS 1
#else
#define RONDO_TARGET_HAS_PAIRS 0
#endif

RONDO_BEGIN_TARGET

#if RONDO_TARGET_HAS_PAIRS
// A vector's worth of 16-bit numbers.
using HalvesTag = hn::Rebind<std::int16_t, Tag>;
using Halves = hn::Vec<HalvesTag>;

// Highway's AVX-512 target predates BF16 and VNNI, so their instructions are spelled out.
#if HWY_TARGET == HWY_AVX3
struct Bfloat16Math : FloatMath {
  static constexpr int kRowVectors = kMixedRowVectors;

  static RONDO_INLINE Vector Accumulate(Vector a, Vector b, Vector sum) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
    return sum;
  }
  static RONDO_INLINE Halves Round(Vector x) {
    Halves halves;
    asm("vcvtneps2bf16 %1, %0" : "=v"(halves.raw) : "v"(x.raw));
    return halves;
  }
};
#endif

// Each row of a and column of b is scaled to a Euclidean length of 32767. Then no element
// saturates, and by Cauchy and Schwarz no sum overflows, whatever the depth.
struct Int16Math {
  static constexpr int kSums = FloatMath::kSums;
  static constexpr int kTileVectors = MixedTileVectors(kRegisters);
  static constexpr int kRowVectors = kMixedRowVectors;
  static constexpr bool kScaled = true;

  static RONDO_INLINE Vector Accumulate(Vector a, Vector b, Vector sum) {
#if HWY_TARGET == HWY_AVX3
    asm("vpdpwssd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#else
    Vector products;
    asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
        : "+x"(sum.raw), "=&x"(products.raw)
        : "x"(a.raw), "x"(b.raw));
#endif
    return sum;
  }
  static RONDO_INLINE Vector ValueOf(Vector sum) {
    return hn::ConvertTo(Tag(), hn::BitCast(hn::RebindToSigned<Tag>(), sum));
  }
  static RONDO_INLINE Halves Round(Vector x) {
    return hn::DemoteTo(HalvesTag(), hn::NearestInt(x));
  }
};

// What 1 stands for, given the sum of squares. The small term makes up for squares that underflow.
// If they overflow, the scale is infinite and the product NaN.
RONDO_INLINE Vector ScaleFor(Vector squares) {
  return Sqrt(squares + Splat<Vector>(1e-34F)) * Splat<Vector>(1.0F / 32767);
}

// From one paired row to the next. PairRow may write all of it.
constexpr int PairedPitch(int depth) { return VectorsFor((depth + 1) / 2 + 1) * kWidth; }
// The paired elements on the stack, which stay in the first cache.
constexpr int kPairedRoom = 4 * PairedPitch(kMostMixedDepth);

template <class Math>
RONDO_INLINE void PairRow(const float* x, int depth, float* pairs) {
  Vector scale = Splat<Vector>(1);
  if constexpr (Math::kScaled) {
    Vector even = Splat<Vector>(0), odd = even;
    ForEach<Vector>(depth, [&](auto at) RONDO_LAMBDA {
      const Vector value = at.Load(x), next = MulAdd(value, value, even);
      even = odd;
      odd = next;
    });
    scale = ScaleFor(SumOfLanes(even + odd));
  }
  const Vector factor = Splat<Vector>(1) / scale;
  ForEach<Vector>(depth, [&](auto at) RONDO_LAMBDA {
    hn::StoreU(Math::Round(Math::kScaled ? at.Load(x) * factor : at.Load(x)), HalvesTag(),
               reinterpret_cast<std::int16_t*>(pairs) + at.index);
  });
  if constexpr (Math::kScaled) pairs[(depth + 1) / 2] = GetLane(scale);
}

template <class Math>
[[gnu::noinline]] void PairStridedRow(const Matrix<float>& x, int depth, float* pairs) {
  float row[kMostMixedDepth];
  for (int k = 0; k < depth; ++k) row[k] = *x.At(0, k);
  PairRow<Math>(row, depth, pairs);
}

// For x [rows,depth].
template <class Math>
RONDO_INLINE void PairRows(const Matrix<float>& x, int rows, int depth, Rows<float> to) {
  for (int i = 0; i < rows; ++i) {
    x.column_stride == 1 ? PairRow<Math>(x.At(i, 0), depth, to[i])
                         : PairStridedRow<Math>(x.From(i, 0), depth, to[i]);
  }
}

// For the one vector of columns of x [depth,...] that `at` loads. It writes whole vectors.
template <class Math, class At>
RONDO_INLINE void PairColumnsAt(At at, Rows<const float> x, int depth, Rows<float> to) {
  Vector scale = Splat<Vector>(1);
  if constexpr (Math::kScaled) {
    Vector even = Splat<Vector>(0), odd = even;
    for (int k = 0; k < depth; ++k) {
      const Vector value = at.Load(x[k]), next = MulAdd(value, value, even);
      even = odd;
      odd = next;
    }
    scale = ScaleFor(even + odd);
    Store(scale, to[(depth + 1) / 2] + at.index);
  }
  const Vector factor = Splat<Vector>(1) / scale;
  const auto bits = [&](int k) RONDO_LAMBDA {
    const Halves halves = Math::Round(Math::kScaled ? at.Load(x[k]) * factor : at.Load(x[k]));
    return hn::PromoteTo(hn::RebindToUnsigned<Tag>(),
                         hn::BitCast(hn::RebindToUnsigned<HalvesTag>(), halves));
  };
  int k = 0;
  for (; k + 1 < depth; k += 2) {
    // The next strip of a is one line further on in each of these rows.
    for (const float* row : {x[k], x[k + 1]})
      __builtin_prefetch(row + at.index + kLineFloats, 0, 2);
    Store(hn::BitCast(Tag(), bits(k) | hn::ShiftLeft<16>(bits(k + 1))), to[k / 2] + at.index);
  }
  if (k < depth) Store(hn::BitCast(Tag(), bits(k)), to[k / 2] + at.index);
}

// For x [depth,columns].
template <class Math>
[[gnu::noinline]] void PairColumns(Rows<const float> x, int depth, int columns, Rows<float> to) {
  ForEach<Vector>(columns, [&](auto at) RONDO_LAMBDA { PairColumnsAt<Math>(at, x, depth, to); });
}

template <class Math>
void PackPairs(const Packing& packing, int columns, int depth, const Matrix<float>& b,
               float* packed) {
  alignas(64) float room[kPairedRoom];
  const int size = MixedColumnSize(packing.operands, depth), pitch = PairedPitch(depth);
  const int most = std::min(kWidth, kPairedRoom / pitch);
  for (int column = 0, width = 0; column < columns; column += width) {
    width = PanelWidth(columns - column, packing.panel_vectors);
    const Rows<float> panel = {packed + std::ptrdiff_t{column} * size, VectorsFor(width) * kWidth};
    if (b.column_stride == 1) {
      PairColumns<Math>({b.At(0, column), b.row_stride}, depth, width, panel);
      continue;
    }
    for (int j = 0; j < width; j += most) {
      const int count = std::min(most, width - j);
      PairRows<Math>(b.From(0, column + j).Transposed(), count, depth, {room, pitch});
      CopyPanel({room, 1, pitch}, size, count, panel.data + j, static_cast<int>(panel.stride));
    }
  }
}

template <class Math>
void MultiplyPairs(const Product<float>& p) {
  alignas(64) float room[kPairedRoom];
  const int pitch = PairedPitch(p.depth);
  // A transposed a is taken in strips that are one line of the cache wide.
  const bool strips = p.a.column_stride != 1 && p.a.row_stride == 1 &&
                      kLineFloats * MixedColumnSize(p.packing.operands, p.depth) <= kPairedRoom;
  int most = kLineFloats;
  while (!strips && most * pitch > kPairedRoom) most /= 2;
  Product<float> part = p;
  part.depth = (p.depth + 1) / 2;
  part.a = strips ? Matrix<float>{room, 1, kLineFloats} : Matrix<float>{room, pitch};
  for (int row = 0; row < p.rows; row += most, part.from_end = !part.from_end) {
    part.rows = std::min(most, p.rows - row);
    part.c = p.c.From(row);
    part.addend = p.addend.From(row);
    if (strips) {
      PairColumns<Math>({p.a.At(row, 0), p.a.column_stride}, p.depth, part.rows,
                        {room, kLineFloats});
    } else {
      PairRows<Math>(p.a.From(row, 0), part.rows, p.depth, {room, pitch});
    }
    p.columns > p.packing.panel_vectors* kWidth ? MultiplyPanels<Math>(part)
                                                : MultiplyOnlyPanel<Math>(part);
  }
}
#endif  // RONDO_TARGET_HAS_PAIRS

template <class V>
void PackMixed([[maybe_unused]] const Packing& packing, [[maybe_unused]] int columns,
               [[maybe_unused]] int depth, [[maybe_unused]] const Matrix<float>& b,
               [[maybe_unused]] float* packed) {
#if RONDO_TARGET_HAS_PAIRS
#if HWY_TARGET == HWY_AVX3
  if (packing.operands == Operands::kBfloat16)
    return PackPairs<Bfloat16Math>(packing, columns, depth, b, packed);
#endif
  PackPairs<Int16Math>(packing, columns, depth, b, packed);
#endif
}

template <class V>
void MatMulMixed([[maybe_unused]] const Product<float>& p) {
#if RONDO_TARGET_HAS_PAIRS
#if HWY_TARGET == HWY_AVX3
  if (p.packing.operands == Operands::kBfloat16) return MultiplyPairs<Bfloat16Math>(p);
#endif
  MultiplyPairs<Int16Math>(p);
#endif
}

RONDO_END_TARGET

#if RONDO_ONCE
namespace rondo::kernels {

void PackMixed(const Packing& packing, int columns, int depth, const Matrix<float>& b,
               float* packed) {
  RONDO_DISPATCH(float, PackMixed)(packing, columns, depth, b, packed);
}

void MatMulMixed(const Product<float>& product) {
  if (product.depth == 0) return MatMulUnpacked(product);
  RONDO_DISPATCH(float, MatMulMixed)(product);
}

}  // namespace rondo::kernels
#endif  // RONDO_ONCE
