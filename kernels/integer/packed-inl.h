// The product with packed weights (packing.h), which product.cc includes once for each target.
//
// The codes are first rewritten as *operands*, in the form that the core multiplies with a quad of
// weights. A `Dot` is one such way. An operand is its code plus a shift, which the sums of the
// weights take out again, together with the zero point. Sums may wrap around on the way.

#if RONDO_HIGHWAY_INTS
RONDO_BEGIN_TARGET
namespace integer {

using PieceTag = hn::Full128<std::uint8_t>;
using Piece = hn::Vec<PieceTag>;

// The four bytes, in every lane.
RONDO_INLINE Ints SpreadQuad(const std::uint8_t* bytes) {
  std::int32_t quad = 0;
  std::memcpy(&quad, bytes, sizeof(quad));
  return Spread<Ints>(quad);
}

RONDO_INLINE Piece Reordered(Piece bytes, const std::uint8_t (&order)[16]) {
  return hn::TableLookupBytes(bytes, hn::LoadU(PieceTag(), order));
}

// For any core: 16-bit operands, the even two of a quad and then the odd two.
struct PairDot {
  static constexpr int kQuadBytes = 8;
  static constexpr int kSums = RONDO_X86_TARGETS ? 1 : 2;
  static constexpr int kRows = 4 / kSums;
  struct Weights {
    // g++ would compile an implicit constructor for another target than its members' on NEON.
    RONDO_INLINE Weights() {}
    RONDO_INLINE Weights(Words at_even, Words at_odd) : even(at_even), odd(at_odd) {}

    Words even;
    Words odd;
  };

  static RONDO_INLINE int ShiftOf(CodeType /*type*/) { return 0; }
  // Rewrites the first 16 / (kQuadBytes / 4) codes of the piece.
  static RONDO_INLINE Piece Operands(CodeType type, Piece codes) {
    static constexpr std::uint8_t kOrder[] = {0, 1, 4, 5, 2, 3, 6, 7, 8, 9, 12, 13, 10, 11, 14, 15};
    const hn::Full128<std::int16_t> words;
    const auto half = hn::LowerHalf(codes);
    if (type == CodeType::kUInt8) codes = hn::BitCast(PieceTag(), hn::PromoteTo(words, half));
    if (type == CodeType::kInt8) {
      codes = hn::BitCast(PieceTag(),
                          hn::PromoteTo(words, hn::BitCast(hn::Full64<std::int8_t>(), half)));
    }
    return Reordered(codes, kOrder);
  }
  static RONDO_INLINE Weights Unpacked(Ints quads) {
    const Words words = hn::BitCast(WordTag(), quads);
#if RONDO_X86_TARGETS
    const Words even = {RONDO_X86(maddubs_epi16)(Spread<Words>(1).raw, words.raw)};
#else
    const Words even = hn::ShiftRight<8>(hn::ShiftLeft<8>(words));
#endif
    return {even, hn::ShiftRight<8>(words)};
  }
  static RONDO_INLINE void Add(const Weights& weights, const std::uint8_t* quad, Ints* sums) {
    const auto add = [&](Words pairs, const std::uint8_t* operands) RONDO_LAMBDA {
      sums[0] = hn::ReorderWidenMulAccumulate(
          IntTag(), pairs, hn::BitCast(WordTag(), SpreadQuad(operands)), sums[0], sums[kSums - 1]);
    };
    add(weights.even, quad);
    add(weights.odd, quad + 4);
  }
  static RONDO_INLINE Ints Total(const Ints* sums) {
    Ints total = hn::RearrangeToOddPlusEven(sums[0], sums[kSums - 1]);
#if RONDO_X86_TARGETS && !defined(__clang__)
    asm("" : "+v"(total.raw));  // Without this, g++ carries each sum through the loop twice.
#endif
    return total;
  }
};

#if HWY_TARGET != HWY_SSE4
// By assembly, so that no further target has to be compiled. The operands are unsigned on x86, and
// signed on Arm.
RONDO_INLINE void AddByteProducts(Ints operands, Ints weights, Ints& sum) {
  auto raw = sum.raw;
#if HWY_TARGET == HWY_AVX3
  asm("vpdpbusd %2, %1, %0" : "+v"(raw) : "v"(operands.raw), "v"(weights.raw));
#elif HWY_TARGET == HWY_AVX2
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(raw) : "x"(operands.raw), "x"(weights.raw));
#else
  asm(
#ifndef __ARM_FEATURE_DOTPROD
      ".arch armv8.2-a+dotprod\n"
#endif
      "sdot %0.4s, %1.16b, %2.16b"
      : "+w"(raw)
      : "w"(operands.raw), "w"(weights.raw));
#endif
  sum.raw = raw;
}

// For codes of kBytes bytes. Of 16-bit ones, a quad has the low bytes and then the high ones.
template <int kBytes>
struct ByteDot {
  static constexpr int kQuadBytes = 4 * kBytes;
  static constexpr int kSums = kBytes;
  static constexpr int kRows = 6 / kSums;
  using Weights = Ints;

  static RONDO_INLINE int ShiftOf(CodeType type) {
    if (RONDO_X86_TARGETS) return kBytes == 2 ? 32768 : type == CodeType::kInt8 ? 128 : 0;
    return type == CodeType::kInt8 ? 0 : -128;
  }
  // Each shift flips one top bit.
  static RONDO_INLINE Piece Operands(CodeType type, Piece codes) {
    static constexpr std::uint8_t kOrder[] = {0, 2, 4, 6, 1, 3, 5, 7, 8, 10, 12, 14, 9, 11, 13, 15};
    const int flip = std::abs(ShiftOf(type)) * (kBytes == 1 ? 0x101 : 1);
    codes = codes ^ hn::BitCast(PieceTag(), hn::Set(hn::Full128<std::uint16_t>(),
                                                    static_cast<std::uint16_t>(flip)));
    return kBytes == 1 ? codes : Reordered(codes, kOrder);
  }
  static RONDO_INLINE Weights Unpacked(Ints quads) { return quads; }
  static RONDO_INLINE void Add(Ints weights, const std::uint8_t* quad, Ints* sums) {
    AddByteProducts(SpreadQuad(quad), weights, sums[0]);
    if constexpr (kBytes == 2) AddByteProducts(SpreadQuad(quad + 4), weights, sums[1]);
  }
  static RONDO_INLINE Ints Total(const Ints* sums) {
    return kBytes == 1 ? sums[0] : sums[0] + hn::ShiftLeft<8>(sums[kSums - 1]);
  }
};
#endif  // HWY_TARGET != HWY_SSE4

// A few vectors of one panel, for all rows.
struct Strip {
  const std::int32_t* quads;
  std::ptrdiff_t quad_stride;
  const std::int32_t* weight_sums;
  std::int32_t* sums;
};

template <class Dot>
struct PackedProduct {
  static constexpr int kLanes = Lanes<Ints>::kCount;
  // With 16 registers, several rows take a panel in halves.
  static constexpr bool kManyRegisters = HWY_TARGET == HWY_AVX3 || !RONDO_X86_TARGETS;

  template <int kRows, int kVectors>
  RONDO_INLINE void Tile(const Strip& strip, std::ptrdiff_t row) const {
    // A tile with too few sums to hide their latency keeps those of odd quads apart.
    constexpr int kChains = kRows * kVectors * Dot::kSums <= 4 ? 2 : 1;
    constexpr int kSums = Dot::kSums;
    Ints sums[kChains * kRows * kVectors * kSums];
    RONDO_UNROLLED for (int i = 0; i < kChains * kRows; ++i) {
      RONDO_UNROLLED for (int j = 0; j < kVectors * kSums; ++j) {
        sums[i * kVectors * kSums + j] = Spread<Ints>(0);
      }
    }
    const auto at = [](int chain, int i, int j)
                        RONDO_LAMBDA { return ((chain * kRows + i) * kVectors + j) * kSums; };
    const std::uint8_t* x = operands + row * operand_stride;
    const std::int32_t* w = strip.quads;
    const auto add_quad = [&](int chain) RONDO_LAMBDA {
      typename Dot::Weights weights[kVectors];
      RONDO_UNROLLED for (int j = 0; j < kVectors; ++j) {
        weights[j] = Dot::Unpacked(hn::Load(IntTag(), w + j * kLanes));
      }
      RONDO_UNROLLED for (int i = 0; i < kRows; ++i) {
        RONDO_UNROLLED for (int j = 0; j < kVectors; ++j) {
          Dot::Add(weights[j], x + i * operand_stride, &sums[at(chain, i, j)]);
        }
      }
      x += Dot::kQuadBytes;
      w += strip.quad_stride;
    };
    if (quads % kChains != 0) add_quad(0);
    for (int left = quads / kChains; left > 0; --left) {
      add_quad(0);
      if constexpr (kChains > 1) add_quad(1);
    }
    RONDO_UNROLLED for (int j = 0; j < kVectors; ++j) {
      const Ints excess = Lanes<Ints>::Load(strip.weight_sums + j * kLanes) * Spread<Ints>(offset);
      RONDO_UNROLLED for (int i = 0; i < kRows; ++i) {
        Ints total = Dot::Total(&sums[at(0, i, j)]) - excess;
        if constexpr (kChains > 1) total = total + Dot::Total(&sums[at(1, i, j)]);
        Lanes<Ints>::Store(total, strip.sums + (row + i) * sums_stride + j * kLanes);
      }
    }
  }

  // There are kRows rows at least. The last tile overlaps the one before it.
  template <int kRows, int kVectors>
  RONDO_INLINE void Vectors(Strip strip, int count) const {
    for (; count >= kVectors; count -= kVectors) {
      for (int row = 0; row < rows; row += kRows)
        Tile<kRows, kVectors>(strip, std::min(row, rows - kRows));
      strip.quads += kVectors * kLanes;
      strip.weight_sums += kVectors * kLanes;
      strip.sums += kVectors * kLanes;
    }
    if constexpr (kVectors > 1) Vectors<kRows, kVectors / 2>(strip, count);
  }

  static RONDO_INLINE void Rewrite(const CodeProduct& p, std::ptrdiff_t stride) {
    constexpr int kCodes = 16 / (Dot::kQuadBytes / 4);
    const CodeFormat format = p.format;
    const int depth = p.matrix.depth;
    const auto* end = static_cast<const std::uint8_t*>(p.codes_end);
    auto* operands = reinterpret_cast<std::uint8_t*>(p.operands);
    const auto* codes = static_cast<const std::uint8_t*>(p.codes);
    const std::ptrdiff_t codes_stride = format.BytesOf(p.codes_stride);
    for (std::ptrdiff_t row = 0, rows = p.rows; row < rows; ++row) {
      for (int i = 0; i < depth; i += kCodes) {
        const std::uint8_t* from = codes + row * codes_stride + format.BytesOf(i);
        const Piece piece =
            LoadUpTo(PieceTag(), from, static_cast<int>(std::min<std::ptrdiff_t>(end - from, 16)));
        hn::StoreU(Dot::Operands(format.type, piece), PieceTag(),
                   operands + row * stride + i * (Dot::kQuadBytes / 4));
      }
    }
  }

  [[gnu::noinline]] static void Run(const CodeProduct& p) {
    const CodePanels panels({p.matrix.outputs, p.matrix.depth, p.matrix.sections, kLanes});
    const PackedProduct product = {reinterpret_cast<const std::uint8_t*>(p.operands),
                                   p.matrix.operand_words() * (Dot::kQuadBytes / 4),
                                   panels.outputs,
                                   p.rows,
                                   panels.quads,
                                   Dot::ShiftOf(p.format.type) + p.format.zero};
    Rewrite(p, product.operand_stride);
    constexpr int kPanel = kCodePanelVectors * kLanes;
    const auto* packed = static_cast<const std::int32_t*>(p.weights);
    const int last = (panels.outputs - 1) / kPanel * kPanel;
    for (int done = 0; done < panels.outputs; done += kPanel) {
      const int first = p.from_end ? last - done : done;
      const int width = std::min(kPanel, panels.outputs - first);
      const Strip strip = {packed + panels.StartOf(first) / 4, width, packed + first,
                           p.sums + first};
      if (product.rows < Dot::kRows) {
        product.Vectors<1, kCodePanelVectors>(strip, width / kLanes);
      } else {
        product.Vectors<Dot::kRows, kCodePanelVectors / (kManyRegisters ? 1 : 2)>(strip,
                                                                                  width / kLanes);
      }
    }
  }

  const std::uint8_t* operands;
  std::ptrdiff_t operand_stride;
  std::ptrdiff_t sums_stride;
  int rows;
  int quads;
  std::int32_t offset;  // An operand less this is a step.
};

inline void MultiplyPacked(const CodeProduct& p) {
#if HWY_TARGET != HWY_SSE4
  const ByteProducts& core = ByteProductsOfCore();
  if (sizeof(Ints) == 64 ? core.at_512 : sizeof(Ints) == 32 ? core.at_256 : core.at_128)
    return p.format.is_wide() ? PackedProduct<ByteDot<2>>::Run(p)
                              : PackedProduct<ByteDot<1>>::Run(p);
#endif
  PackedProduct<PairDot>::Run(p);
}

}  // namespace integer
RONDO_END_TARGET
#endif  // RONDO_HIGHWAY_INTS
