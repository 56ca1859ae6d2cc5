// The product with packed narrow weights.
//
// A *group* is two vectors' worth of outputs, and a *panel* up to six groups. The packed weights
// are panels one after another. Each is a series of *steps* along the inputs, and a step has one
// vector of 16-bit words for each group:
//
//   float16  One input. The words are the group's weights.
//   int8     Two inputs, in adjacent words, as the instruction that multiplies 16-bit pairs wants
//            them. A word is 256 high + (low + 128), with `low` the code of an output in the
//            group's first vector and `high` that of one in its second. Only `high` is taken out,
//            by one shift: the sum over `low` follows from those over the words and over `high`.
//
// For int8, the scales come first, padded to whole groups.

#include <cstring>

#include "kernels/narrow/matmul.h"

#ifndef RONDO_KERNELS_NARROW_PACKED_LAYOUT_
#define RONDO_KERNELS_NARROW_PACKED_LAYOUT_
namespace rondo::kernels {
namespace {

constexpr int kPanelGroups = 6;

struct PackedLayout {
  PackedLayout(const NarrowMatrix& w, int lanes)
      : group_width(2 * lanes),
        groups((w.outputs + group_width - 1) / group_width),
        steps(w.is_int8() ? (w.inputs + 1) / 2 : w.inputs),
        scale_bytes(w.is_int8() ? sizeof(float) * groups * group_width : 0) {}

  // These two are for the panel that starts with `group`, and count groups and words.
  int PanelGroups(int group) const {
    return groups - group < kPanelGroups ? groups - group : kPanelGroups;
  }
  std::size_t PanelStart(int group) const {
    return static_cast<std::size_t>(group) * steps * group_width;
  }

  int group_width;
  int groups;
  int steps;
  std::size_t scale_bytes;
};

}  // namespace
}  // namespace rondo::kernels
#endif

#define RONDO_KERNEL_FILE "kernels/narrow/packed.cc"
#include "kernels/foreach_target.h"
#include "kernels/simd-inl.h"

RONDO_BEGIN_TARGET

#if RONDO_TARGET_HAS_VECTORS
using IntTag = hn::RebindToSigned<Tag>;
using WordTag = hn::Repartition<std::int16_t, Tag>;
using Ints = hn::Vec<IntTag>;
using Words = hn::Vec<WordTag>;

constexpr int kGroupWidth = 2 * kLanes<Vector>;
// Several rows share each load of a group; a single row takes a whole panel instead.
constexpr int kRowsAtOnce = 4;
// 512 products of an int8 and an int16 cannot overflow an int32.
constexpr int kBlockInputs = 512;

// The same steps of all panels.
struct Steps {
  const std::int16_t* words;  // Where the first panel starts.
  int first;
  int count;
};

// The part of the weights that a tile reads.
struct Tile {
  const std::int16_t* words;
  std::ptrdiff_t step_stride;
  int steps;
  int column;
};

// Where a few rows of the product go.
struct Destination {
  // c = addend + value(j), for each vector j of kGroups groups of one row.
  template <int kGroups, class Value>
  RONDO_INLINE void Put(int row, int column, const Value& value) const {
    float* to = c[row] + column;
    const float* from = addend.From(row, column).data;
    if (from != nullptr && column + kGroups * kGroupWidth <= columns) [[likely]] {
      RONDO_UNROLLED for (int j = 0; j < 2 * kGroups; ++j) {
        Store(value(j) + Load<Vector>(from + j * kLanes<Vector>), to + j * kLanes<Vector>);
      }
    } else {
      float values[kGroups * kGroupWidth];
      RONDO_UNROLLED for (int j = 0; j < 2 * kGroups; ++j) {
        Store(value(j), values + j * kLanes<Vector>);
      }
      PutAny(values, std::min(kGroups * kGroupWidth, columns - column), from, to);
    }
  }

  [[gnu::noinline]] static void PutAny(const float* values, int count, const float* from,
                                       float* to) {
    ForEach<Vector>(count, [&](auto at) RONDO_LAMBDA {
      at.Store(from != nullptr ? at.Load(values) + at.Load(from) : at.Load(values), to);
    });
  }

  int columns;
  Rows<float> c;
  Rows<const float> addend;
};

// Rows of `a`, to be multiplied with float16 weights.
struct FloatRows {
  template <int kRows, int kGroups>
  RONDO_INLINE void Multiply(const Tile& tile, int first, const Destination& to) const {
    const hn::Rebind<hwy::float16_t, Tag> half;
    const Matrix<float> rows = a.From(first, 0);
    Vector sums[kRows][2 * kGroups];
    RONDO_UNROLLED for (int i = 0; i < kRows; ++i) {
      RONDO_UNROLLED for (int j = 0; j < 2 * kGroups; ++j) sums[i][j] = Splat<Vector>(0);
    }
    const auto* step = reinterpret_cast<const hwy::float16_t*>(tile.words);
#pragma GCC unroll 2
    for (std::ptrdiff_t k = 0; k < tile.steps; ++k) {
      RONDO_UNROLLED for (int j = 0; j < 2 * kGroups; ++j) {
        const Vector weights =
            hn::PromoteTo(Tag(), hn::Load(half, step + k * tile.step_stride + j * kLanes<Vector>));
        RONDO_UNROLLED for (int i = 0; i < kRows; ++i) {
          sums[i][j] = MulAdd(Splat<Vector>(rows.At(i, 0)[k]), weights, sums[i][j]);
        }
      }
    }
    RONDO_UNROLLED for (int i = 0; i < kRows; ++i) {
      to.Put<kGroups>(first + i, tile.column, [&](int j) RONDO_LAMBDA { return sums[i][j]; });
    }
  }

  Matrix<float> a;
};

// The sums of products of pairs. Some targets keep the two of a pair apart until the end.
struct PairSums {
  // g++ would compile an implicit constructor for another target than its members' on NEON.
  RONDO_INLINE PairSums() {}
  RONDO_INLINE void Clear() { first = second = hn::Zero(IntTag()); }
  RONDO_INLINE void Add(Words a, Words b) {
    first = hn::ReorderWidenMulAccumulate(IntTag(), a, b, first, second);
  }
  RONDO_INLINE Ints Total() const {
    Ints total = hn::RearrangeToOddPlusEven(first, second);
#if RONDO_X86_TARGETS && !defined(__clang__)
    asm("" : "+v"(total.raw));  // Without this, g++ carries each sum through the loop twice.
#endif
    return total;
  }

  Ints first;
  Ints second;
};

// Rows of `a` rounded to 16 bits, to be multiplied with int8 weights.
struct RoundedRows {
  RONDO_INLINE void Set(int row, const float* x, int count, float unit) {
    // As integers, magnitudes keep their order, and NaN is the largest.
    Ints bits = hn::BitCast(IntTag(), Splat<Vector>(1e-30F));
    ForEach<Vector>(count, [&](auto at) RONDO_LAMBDA {
      bits = hn::Max(bits, hn::BitCast(IntTag(), Abs(at.Load(x))));
    });
    const Vector largest =
        unit > 0 ? Splat<Vector>(32767 * unit) : hn::BitCast(Tag(), hn::MaxOfLanes(IntTag(), bits));
    const Vector factor = Splat<Vector>(32767) / largest;
    Ints sum = hn::Zero(IntTag());
    ForEach<Vector>(count, [&](auto at) RONDO_LAMBDA {
      const hn::Rebind<std::int16_t, Tag> narrow;
      const Ints rounded = hn::NearestInt(at.Load(x) * factor);
      sum = sum + rounded;
      hn::StoreU(hn::DemoteTo(narrow, rounded), narrow, codes[row] + at.index);
    });
    // The shift drops the upper bits. With those of a NaN's code, adding the lanes would overflow.
    sum = sum & hn::Set(IntTag(), (1 << 25) - 1);
    offsets[row] = GetLane(hn::ShiftLeft<7>(hn::SumOfLanes(IntTag(), sum)));
    // The second term turns an infinity into NaN.
    units[row] = GetLane(largest) * (1.0F / 32767) + GetLane(largest) * 0;
  }

  template <int kRows, int kGroups>
  RONDO_INLINE void Multiply(const Tile& tile, int first, const Destination& to) const {
    PairSums sums[kRows][kGroups][2];
    RONDO_UNROLLED for (int i = 0; i < kRows; ++i) {
      RONDO_UNROLLED for (int j = 0; j < 2 * kGroups; ++j) sums[i][j / 2][j % 2].Clear();
    }
#pragma GCC unroll 2
    for (std::ptrdiff_t k = 0; k < tile.steps; ++k) {
      RONDO_UNROLLED for (int j = 0; j < kGroups; ++j) {
        const Words words =
            hn::Load(WordTag(), tile.words + k * tile.step_stride + j * kGroupWidth);
        const Words high = hn::ShiftRight<8>(words);
        RONDO_UNROLLED for (int i = 0; i < kRows; ++i) {
          float pair =
              0;  // Only its bits count. On x86, spreading a float takes no arithmetic unit.
          std::memcpy(&pair, codes[first + i] + 2 * k, sizeof(pair));
          const Words factors = hn::BitCast(WordTag(), Splat<Vector>(pair));
          sums[i][j][0].Add(words, factors);  // It may wrap around, which the subtraction undoes.
          sums[i][j][1].Add(high, factors);
        }
      }
    }
    RONDO_UNROLLED for (int i = 0; i < kRows; ++i) {
      const Vector unit = Splat<Vector>(units[first + i]);
      const Ints offset = hn::Set(IntTag(), offsets[first + i]);
      to.Put<kGroups>(first + i, tile.column, [&](int j) RONDO_LAMBDA {
        const Ints high = sums[i][j / 2][1].Total();
        const Ints sum =
            j % 2 != 0 ? high : sums[i][j / 2][0].Total() - hn::ShiftLeft<8>(high) - offset;
        const Vector scale = Load<Vector>(scales + tile.column + j * kLanes<Vector>);
        return hn::ConvertTo(Tag(), sum) * scale * unit;
      });
    }
  }

  alignas(64) std::int16_t codes[kRowsAtOnce][kBlockInputs];
  float units[kRowsAtOnce];           // What a code of 1 stands for.
  std::int32_t offsets[kRowsAtOnce];  // 128 times the sum of the codes.
  const float* scales;                // Of the weights.
};

// Takes kRows rows from `row` on over some steps of every panel.
template <int kRows, class Left>
[[gnu::noinline]] void MultiplyPanels(const Left& left, int row, const PackedLayout& layout,
                                      const Steps& steps, bool from_end,
                                      const Destination& destination) {
  const Destination to = destination;  // No store can change a copy.
  const int panels = (layout.groups + kPanelGroups - 1) / kPanelGroups;
  for (int i = 0; i < panels; ++i) {
    const int group = (from_end ? panels - 1 - i : i) * kPanelGroups;
    const int groups = layout.PanelGroups(group);
    const std::ptrdiff_t stride = std::ptrdiff_t{groups} * kGroupWidth;
    Tile tile = {steps.words + layout.PanelStart(group) + steps.first * stride, stride, steps.count,
                 group * kGroupWidth};
    if constexpr (kRows == 1) {
      if (groups == kPanelGroups) {
        left.template Multiply<1, kPanelGroups>(tile, row, to);
        continue;
      }
    }
    for (int j = 0; j < groups; ++j, tile.words += kGroupWidth, tile.column += kGroupWidth) {
      left.template Multiply<kRows, 1>(tile, row, to);
    }
  }
}

template <class Left>
RONDO_INLINE void MultiplyRows(const Left& left, int rows, const PackedLayout& layout,
                               const Steps& steps, bool from_end, const Destination& to) {
  if (rows == kRowsAtOnce) return MultiplyPanels<kRowsAtOnce>(left, 0, layout, steps, from_end, to);
  for (int row = 0; row < rows; ++row, from_end = !from_end) {
    MultiplyPanels<1>(left, row, layout, steps, from_end, to);
  }
}
#endif  // RONDO_TARGET_HAS_VECTORS

template <class V>
void MultiplyByPacked([[maybe_unused]] const Product<float>& p,
                      [[maybe_unused]] const NarrowMatrix& w,
                      [[maybe_unused]] const std::byte* packed,
                      [[maybe_unused]] const float* units) {
#if RONDO_TARGET_HAS_VECTORS
  if constexpr (!OneLane<V>) {
    const PackedLayout layout(w, kLanes<V>);
    const auto* words = reinterpret_cast<const std::int16_t*>(packed + layout.scale_bytes);
    RoundedRows rounded;
    rounded.scales = reinterpret_cast<const float*>(packed);
    for (int row = 0; row < p.rows; row += kRowsAtOnce) {
      const int rows = std::min(kRowsAtOnce, p.rows - row);
      const bool from_end = p.from_end != (row / kRowsAtOnce % 2 != 0);
      Destination to = {w.outputs, p.c.From(row), p.addend.From(row)};
      if (!w.is_int8()) {
        MultiplyRows(FloatRows{p.a.From(row, 0)}, rows, layout, {words, 0, w.inputs}, from_end, to);
        continue;
      }
      for (int input = 0; input < w.inputs; input += kBlockInputs) {
        const int inputs = std::min(kBlockInputs, w.inputs - input);
        for (int i = 0; i < rows; ++i)
          rounded.Set(i, p.a.At(row + i, input), inputs, units != nullptr ? units[row + i] : 0);
        MultiplyRows(rounded, rows, layout, {words, input / 2, (inputs + 1) / 2}, from_end, to);
        to.addend = to.c;
      }
    }
  }
#endif
}

RONDO_END_TARGET

#if RONDO_ONCE
namespace rondo::kernels {
namespace {

// Word `index` of a step of the group whose first output is `first`.
int WordOf(const NarrowMatrix& w, int lanes, int first, int step, int index) {
  if (!w.is_int8()) return first + index < w.outputs ? w.Halves(first + index)[step] : 0;
  const int input = 2 * step + index % 2;
  const auto code = [&](int output) {
    return output < w.outputs && input < w.inputs ? w.Codes(output)[input] : 0;
  };
  return 256 * code(first + lanes + index / 2) + code(first + index / 2) + 128;
}

}  // namespace

std::size_t PackedBytes(const NarrowMatrix& w) {
  if (!RONDO_HAS_VECTORS || Lanes<float>() == 1) return 0;
  const PackedLayout layout(w, Lanes<float>());
  return layout.scale_bytes + layout.PanelStart(layout.groups) * sizeof(std::int16_t);
}

void PackNarrow(const NarrowMatrix& w, std::byte* packed) {
  if (!RONDO_HAS_VECTORS) return;
  const int lanes = Lanes<float>();
  const PackedLayout layout(w, lanes);
  auto* scales = reinterpret_cast<float*>(packed);
  for (int j = 0; w.is_int8() && j < layout.groups * layout.group_width; ++j) {
    scales[j] = j < w.outputs ? w.ScaleOf(j) : 0;
  }
  auto* word = reinterpret_cast<std::int16_t*>(packed + layout.scale_bytes);
  for (int panel = 0; panel < layout.groups; panel += kPanelGroups) {
    for (int step = 0; step < layout.steps; ++step) {
      for (int group = panel; group < panel + layout.PanelGroups(panel); ++group) {
        for (int i = 0; i < layout.group_width; ++i) {
          *word++ =
              static_cast<std::int16_t>(WordOf(w, lanes, group * layout.group_width, step, i));
        }
      }
    }
  }
}

void MultiplyByPacked(const Product<float>& product, const NarrowMatrix& w, const std::byte* packed,
                      const float* units) {
  RONDO_DISPATCH(float, MultiplyByPacked)(product, w, packed, units);
}

}  // namespace rondo::kernels
#endif  // RONDO_ONCE
