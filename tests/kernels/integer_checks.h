// The integer kernels against plain 64-bit arithmetic, at awkward sizes and extreme values. They
// need no test framework, so that the emulated boards run them too. Each returns whether all
// agreed.

#ifndef RONDO_TESTS_KERNELS_INTEGER_CHECKS_H_
#define RONDO_TESTS_KERNELS_INTEGER_CHECKS_H_

#include <cmath>
#include <cstring>
#include <vector>

#include "base/random.h"
#include "kernels/integer/codes.h"
#include "kernels/integer/gru.h"
#include "kernels/integer/lstm.h"
#include "kernels/integer/packing.h"
#include "kernels/integer/windows.h"

namespace rondo::testing::integer {

using kernels::CodeFormat;
using kernels::CodeRange;
using kernels::CodeType;
using kernels::Multiplier;
using kernels::Padded;
using kernels::RoundingShift;
using kernels::Saturate;
using Long = std::int64_t;

inline constexpr CodeFormat kFormats[] = {
    {CodeType::kInt8, -128}, {CodeType::kInt8, 5}, {CodeType::kUInt8, 131}, {CodeType::kInt16, 0}};
inline constexpr int kSizes[] = {1, 3, 4, 7, 16, 21, 32, 67};

// One in four is at an end of the range.
inline std::int32_t Draw(Random& random, Long low, Long high) {
  if (random.Below(4) == 0) return static_cast<std::int32_t>(random.Below(2) == 0 ? low : high);
  return static_cast<std::int32_t>(low + static_cast<Long>(random.Next() % (high - low + 1)));
}

template <class T>
std::vector<T> Draws(Random& random, int count, Long low, Long high) {
  std::vector<T> values(count);
  for (T& value : values) value = static_cast<T>(Draw(random, low, high));
  return values;
}

inline Multiplier DrawMultiplier(Random& random, int lowest_exponent, int highest_exponent) {
  return {Draw(random, 1 << 30, INT32_MAX), Draw(random, lowest_exponent, highest_exponent)};
}

// Exactly as long as its codes, so that the address sanitizer sees any access past the end.
struct CodeArray {
  CodeArray(Random& random, const CodeFormat& encoding, int count)
      : format(encoding), bytes(format.BytesOf(count)) {
    for (int i = 0; i < count; ++i) {
      const auto code = static_cast<std::int16_t>(Draw(random, format.lowest(), format.highest()));
      std::memcpy(format.At(data(), i), &code, format.BytesOf(1));
    }
  }

  void* data() { return bytes.data(); }
  Long StepAt(int index) const {
    std::int16_t code = 0;
    std::memcpy(&code, format.At(bytes.data(), index), format.BytesOf(1));
    return (format.type == CodeType::kInt8 ? static_cast<std::int8_t>(code) : code) - format.zero;
  }

  CodeFormat format;
  std::vector<std::uint8_t> bytes;
};

struct ScalingArray {
  ScalingArray(Random& random, int count, int lowest_exponent, int highest_exponent) {
    for (int i = 0; i < count; ++i) {
      const Multiplier multiplier = DrawMultiplier(random, lowest_exponent, highest_exponent);
      fractions.push_back(multiplier.fraction);
      exponents.push_back(multiplier.exponent);
    }
    scaling = {{}, highest_exponent > 0, fractions.data(), exponents.data()};
    if (random.Below(4) == 0) scaling = ScalingBy(scaling.At(0));
  }

  std::vector<std::int32_t> fractions;
  std::vector<std::int32_t> exponents;
  kernels::Scaling scaling;
};

inline Long Times(const Multiplier& multiplier, Long value) {
  const Long grown = Saturate<std::int32_t>(Long{Saturate<std::int32_t>(value)}
                                            << std::max<int>(multiplier.exponent, 0));
  return RoundingShift((grown * multiplier.fraction + (1 << 30)) >> 31,
                       std::max<int>(-multiplier.exponent, 0));
}

inline Long Within(const CodeRange& range, Long steps) {
  return std::clamp<Long>(steps, range.low, range.high);
}

inline bool CheckProduct(Random& random, const CodeFormat& format, int rows,
                         const kernels::CodeMatrix& matrix) {
  const int stride = matrix.depth + static_cast<int>(random.Below(3));
  const int count = matrix.sections * matrix.outputs;
  CodeArray x(random, format, (rows - 1) * stride + matrix.depth);
  const auto weights = Draws<std::int8_t>(random, count * matrix.depth, INT8_MIN, INT8_MAX);
  struct alignas(64) Line {
    std::byte bytes[64];
  };
  std::vector<Line> packed(matrix.lanes > 0 ? PackedBytes(matrix) / 64 : 0);
  if (matrix.lanes > 0) PackCodes(matrix, weights.data(), packed[0].bytes);
  std::vector<std::int16_t> operands(rows * matrix.operand_words(), 0x5555);
  std::vector<std::int32_t> sums(rows * matrix.sums_stride(), 0x5555);
  kernels::MultiplyCodes(
      {rows, format, x.data(), stride, x.bytes.data() + x.bytes.size(), matrix,
       matrix.lanes > 0 ? static_cast<const void*>(packed.data()) : weights.data(), operands.data(),
       sums.data(), random.Below(2) == 0});
  const CodeFormat other = {CodeType::kUInt8, 77};
  std::vector<Long> wide(count);
  kernels::MultiplyCodesWide(x.data(), format, matrix.depth, weights.data(), other, count,
                             operands.data(), wide.data());
  bool agrees = true;
  for (int row = 0; row < rows; ++row) {
    for (int j = 0; j < count; ++j) {
      Long sum = 0, other_sum = 0;
      for (int k = 0; k < matrix.depth; ++k) {
        const std::int8_t weight = weights[j * matrix.depth + k];
        sum += x.StepAt(row * stride + k) * weight;
        other_sum += x.StepAt(k) * (static_cast<std::uint8_t>(weight) - other.zero);
      }
      const int column = j / matrix.outputs * matrix.section_stride() + j % matrix.outputs;
      agrees &= sums[row * matrix.sums_stride() + column] == sum && wide[j] == other_sum;
    }
  }
  return agrees;
}

// `lanes` is that of the active target for packed weights, or 0.
inline bool CheckProducts(int lanes) {
  Random random(1);
  bool agrees = true;
  for (const CodeFormat& format : kFormats) {
    for (const int outputs : kSizes) {
      for (const int depth : {1, 2, 3, 4, 9, 16, 23, 32, 70}) {
        constexpr int kRows[] = {1, 2, 3, 5, 7, 13};
        const int sections = outputs < 32 ? Draw(random, 1, 3) : 1;
        agrees &=
            CheckProduct(random, format, kRows[random.Below(6)], {outputs, depth, sections, lanes});
      }
    }
    agrees &= CheckProduct(random, format, 1, {5, 511, 1, lanes});
  }
  return agrees;
}

inline bool CheckRequantizing() {
  Random random(2);
  bool agrees = true;
  for (const CodeFormat& format : kFormats) {
    for (const int columns : kSizes) {
      for (const int bits : {3, 12, 20, 31}) {
        constexpr int kRows = 3;
        const Long most = (Long{1} << bits) - 1;
        const auto sums = Draws<std::int32_t>(random, kRows * columns, ~most, most);
        const auto bias = Draws<std::int32_t>(random, columns, ~most, most);
        const ScalingArray factors(random, columns, -bits, random.Below(2) == 0 ? 0 : 12);
        CodeRange range = CodeRange::Whole(format);
        range.low += Draw(random, 0, 20);
        const bool biased = random.Below(4) != 0;
        const int stride = columns + 1;
        CodeArray y(random, format, kRows * stride);
        const CodeArray before = y;
        kernels::Requantize({kRows, columns, sums.data(), columns, biased ? bias.data() : nullptr,
                             factors.scaling, range, y.data(), stride});
        for (int row = 0; row < kRows; ++row) {
          for (int j = 0; j < columns; ++j) {
            const Long sum = Long{sums[row * columns + j]} + (biased ? bias[j] : 0);
            agrees &=
                y.StepAt(row * stride + j) == Within(range, Times(factors.scaling.At(j), sum));
          }
          agrees &= y.StepAt(row * stride + columns) == before.StepAt(row * stride + columns);
        }
      }
    }
  }
  return agrees;
}

inline bool CheckConversions() {
  Random random(3);
  bool agrees = true;
  for (const CodeFormat& format : kFormats) {
    const CodeRange range = CodeRange::Whole(format);
    for (const int count : kSizes) {
      // Halves of a step, and what lies just beside them.
      constexpr float kScale = 0.25F;
      const float odd[] = {NAN, INFINITY, -INFINITY, 3e38F, 0.49999997F * kScale, -0.0F};
      std::vector<float> x(count), back(count);
      for (float& value : x) {
        value =
            static_cast<float>(Draw(random, 2 * range.low - 9, 2 * range.high + 9)) / 2 * kScale;
        if (random.Below(3) == 0) value = std::nextafter(value, 0.0F);
        if (random.Below(4) == 0) value = odd[random.Below(6)];
      }
      CodeArray y(random, format, count);
      std::vector<std::int32_t> steps(count);
      kernels::QuantizeFloats(x.data(), kScale, range, count, y.data());
      kernels::DequantizeCodes(y.data(), format, 0.3F, count, back.data());
      kernels::LoadSteps(y.data(), format, count, steps.data());
      for (int i = 0; i < count; ++i) {
        const float exact = std::isnan(x[i]) ? 0 : std::clamp(x[i] / kScale, -1e6F, 1e6F);
        agrees &= y.StepAt(i) == Within(range, std::lround(exact)) && steps[i] == y.StepAt(i) &&
                  back[i] == 0.3F * static_cast<float>(steps[i]);
      }
    }
  }
  const auto table = Draws<std::uint8_t>(random, 256, 0, 255);
  for (const int count : {1, 15, 64, 256, 301}) {
    std::vector<std::uint8_t> codes(count);
    for (int i = 0; i < count; ++i) codes[i] = static_cast<std::uint8_t>(i * 7);
    kernels::LookUpCodes(table.data(), codes.data(), count, codes.data());
    for (int i = 0; i < count; ++i) agrees &= codes[i] == table[i * 7 % 256];
  }
  return agrees;
}

inline bool CheckCombinations() {
  using kernels::CodeCombination;
  Random random(4);
  bool agrees = true;
  for (const CodeFormat& format : kFormats) {
    for (int op = 0; op <= static_cast<int>(CodeCombination::Op::kCompare); ++op) {
      for (const int count : kSizes) {
        CodeCombination c = {
            static_cast<CodeCombination::Op>(op), Draw(random, 1, 6), {format, format}};
        const bool squares = c.op == CodeCombination::Op::kSquaredDifference;
        c.headroom = squares ? (format.is_wide() ? 0 : 7) : 15;
        c.to_common = {DrawMultiplier(random, -3, -1), DrawMultiplier(random, -3, -1)};
        c.to_output =
            c.op == CodeCombination::Op::kCompare ? Multiplier() : DrawMultiplier(random, -18, -8);
        c.range = CodeRange::Whole(format);
        const std::array<bool, 2> repeated = {random.Below(4) == 0, random.Below(4) == 0};
        CodeArray x[] = {{random, format, repeated[0] ? 1 : count},
                         {random, format, repeated[1] ? 1 : count}};
        CodeArray y(random, format, count);
        CombineCodes(c, {x[0].data(), x[1].data()}, repeated, count, y.data());
        for (int i = 0; i < count; ++i) {
          const Long first = x[0].StepAt(repeated[0] ? 0 : i);
          const Long second = x[1].StepAt(repeated[1] ? 0 : i);
          const Long a = Times(c.to_common[0], first << c.headroom);
          const Long b = Times(c.to_common[1], second << c.headroom);
          const int outcome = a < b    ? CodeCombination::kLess
                              : a == b ? CodeCombination::kEqual
                                       : CodeCombination::kGreater;
          const Long results[] = {a + b,
                                  a - b,
                                  first * second,
                                  (a - b) * (a - b),
                                  std::max(a, b),
                                  std::min(a, b),
                                  (c.true_outcomes & outcome) != 0 ? 1 : 0};
          agrees &= y.StepAt(i) == Within(c.range, Times(c.to_output, results[op]));
        }
      }
    }
  }
  return agrees;
}

inline bool CheckWindows() {
  Random random(5);
  bool agrees = true;
  for (const CodeFormat& format : kFormats) {
    for (const int size : kSizes) {
      for (const bool repeating : {false, true}) {
        const int channels = repeating ? 2 : size, repeats = repeating ? size : 1;
        const int results = channels * repeats;
        const int stops = Draw(random, 1, 9), rows = Draw(random, 0, 3),
                  columns = Draw(random, 1, 3);
        CodeArray x(random, format, (2 * (stops - 1) + 5 * 2 + columns) * channels);
        CodeArray weights(random, random.Below(2) == 0 ? CodeFormat() : kFormats[random.Below(3)],
                          (2 * 4 + columns) * results);
        std::vector<std::int32_t> filtered(stops * results), sums(stops * channels), most = sums;
        kernels::CodeWindows w = {stops,    channels,     rows,         columns,  format,
                                  x.data(), 2 * channels, 5 * channels, channels, sums.data()};
        kernels::SumWindows(w);
        w.sums = most.data();
        kernels::MaxOfWindows(w);
        w.sums = filtered.data();
        w.repeats = repeats;
        w.weight_format = weights.format;
        w.weights = weights.data();
        w.weight_row_stride = 4 * results;
        kernels::FilterWindows(w);
        for (int at = 0; at < stops * results; ++at) {
          Long product = 0, sum = 0, largest = format.lowest() - format.zero;
          for (int tap = 0; tap < rows * columns; ++tap) {
            const int i = tap / columns, j = tap % columns;
            const Long step =
                x.StepAt((at / results * 2 + 5 * i + j) * channels + at % results / repeats);
            product += step * weights.StepAt((4 * i + j) * results + at % results);
            sum += step;
            largest = std::max(largest, step);
          }
          agrees &=
              filtered[at] == product && sums[at / repeats] == sum && most[at / repeats] == largest;
        }
      }
    }
  }
  return agrees;
}

// With the table's entries from the C library.
inline Long GruTanh(Long x, int bits) {
  static const auto table = [] {
    std::array<std::int32_t, 385> entries = {};
    for (int i = 0; i < 385; ++i) entries[i] = std::lround(std::tanh(i / 64.0) * 32768);
    return entries;
  }();
  const int shift = bits - 6;
  const Long magnitude = std::min<Long>(x < 0 ? -x : x, (384 << shift) - 1);
  const auto index = static_cast<int>(magnitude >> shift);
  const Long rise = (table[index + 1] - table[index]) * (magnitude - (Long{index} << shift));
  return (x < 0 ? -1 : 1) * (table[index] + RoundingShift(rise, shift));
}

inline bool CheckGruGates() {
  using kernels::GruTerm;
  Random random(6);
  bool agrees = true;
  for (int trial = 0; trial < 160; ++trial) {
    const int units = kSizes[trial % 8], stride = units + trial % 3;
    // Mostly within the table, and at times as far out as a term may be.
    const Long reach = trial % 5 == 0 ? (1 << 28) - 1 : 3 << 16;
    std::vector<std::int32_t> table(GruTerm::PlaceOf(Padded(units), 0));
    std::vector<std::int32_t> sums(2 * (3 * stride + kernels::kMostLanes));
    std::vector<Long> terms(6 * units);
    const int half = static_cast<int>(sums.size() / 2);
    for (int i = 0; i < 6 * units; ++i) {
      const int unit = i % units, term = i / units;
      const Multiplier multiplier = DrawMultiplier(random, -31, 18);
      const std::int32_t bias = Draw(random, -reach, reach);
      Long most = INT32_MAX;
      while (!GruTerm::Holds(multiplier, bias, most) || multiplier.TimesWide(most) > reach)
        most /= 2;
      const std::int32_t sum = Draw(random, -most, most);
      sums[term / 3 * half + term % 3 * stride + unit] = sum;
      terms[i] = Long{multiplier.TimesWide(sum)} + bias;
      const GruTerm words = GruTerm::Of(multiplier, bias);
      table[GruTerm::PlaceOf(unit, term)] = words.scale;
      table[GruTerm::PlaceOf(unit, term) + kernels::kMostLanes] = words.offset;
    }
    const auto before = Draws<std::int16_t>(random, Padded(units), INT16_MIN, INT16_MAX);
    std::vector<std::int16_t> h = before, reset_state = before;
    const kernels::GruGates gates = {
        units,        stride,      random.Below(2) == 0, random.Below(2) == 0,
        table.data(), sums.data(), sums.data() + half,   h.data()};
    kernels::ResetGruState(gates, reset_state.data());
    kernels::UpdateGruState(gates);
    for (int j = 0; j < units; ++j) {
      const auto term = [&](int index) { return terms[index * units + j]; };
      const Long reset = 32768 + GruTanh(term(1) + term(4), 17);
      const Long update = 32768 + GruTanh((gates.update_admits ? -1 : 1) * (term(0) + term(3)), 17);
      const Long argument =
          term(2) + (gates.reset_after ? RoundingShift(reset * term(5), 16) : term(5));
      const Long candidate = GruTanh(argument, 16);
      agrees &= reset_state[j] == RoundingShift(reset * before[j], 16) &&
                kernels::InterpolatedTanh(argument, 16) == candidate &&
                h[j] == Saturate<std::int16_t>(candidate +
                                               RoundingShift(update * (before[j] - candidate), 16));
    }
  }
  return agrees;
}

// A hash of every input's result, which is the one that the first release's plain loops give.
inline bool CheckLstmCurves() {
  std::uint32_t hash = 0;
  for (int bits = 0; bits <= 6; ++bits) {
    for (int first = INT16_MIN; first <= INT16_MAX; first += 256) {
      std::int16_t logistic[256], tanh[256];
      for (int i = 0; i < 256; ++i) logistic[i] = tanh[i] = static_cast<std::int16_t>(first + i);
      kernels::ApplyLogistic(logistic, 256, bits);
      kernels::ApplyTanh(tanh, 256, bits);
      for (int i = 0; i < 256; ++i) hash = (hash * 31 + logistic[i]) * 31 + tanh[i];
    }
  }
  return hash == 0x55b637c5U;
}

inline bool CheckLstmGates() {
  Random random(7);
  bool agrees = true;
  const auto curve = [](auto apply, Long x, int bits) -> Long {
    std::int16_t lanes[2 * kernels::kMostLanes] = {static_cast<std::int16_t>(x)};
    apply(lanes, 1, bits);
    return lanes[0];
  };
  for (int trial = 0; trial < 64; ++trial) {
    const int units = kSizes[trial % 8], stride = units + trial % 3;
    const int padded = 4 * stride + kernels::kMostLanes;
    const Long most = trial % 5 == 0 ? INT32_MAX : 1 << 17;
    const auto from_x = Draws<std::int32_t>(random, padded, -most, most);
    const auto from_h = Draws<std::int32_t>(random, padded, -most, most);
    const auto bias = Draws<std::int32_t>(random, 4 * units, -most, most);
    const auto peepholes = Draws<std::int16_t>(random, 3 * units, INT16_MIN, INT16_MAX);
    const ScalingArray of_x(random, padded, -8, trial % 2), of_h(random, padded, -8, trial % 3);
    const ScalingArray of_cell(random, padded, -20, -14);
    const auto before = Draws<std::int16_t>(random, Padded(units), INT16_MIN, INT16_MAX);
    std::vector<std::int16_t> cell = before, arguments(kernels::LstmGates::ArgumentCount(units));
    CodeArray state(random, kFormats[1], Padded(units));
    const kernels::LstmGates g = {units,
                                  stride,
                                  from_x.data(),
                                  from_h.data(),
                                  random.Below(4) != 0 ? bias.data() : nullptr,
                                  of_x.scaling,
                                  of_h.scaling,
                                  random.Below(2) != 0 ? peepholes.data() : nullptr,
                                  of_cell.scaling,
                                  random.Below(3) == 0,
                                  Draw(random, 0, 6),
                                  random.Below(2) != 0 ? 0 : 9000,
                                  DrawMultiplier(random, -24, -21),
                                  CodeRange::Whole(state.format),
                                  arguments.data(),
                                  cell.data(),
                                  state.data()};
    kernels::UpdateLstmState(g);
    for (int j = 0; j < units; ++j) {
      const auto gate = [&](int index, Long peeped) {
        const int row = index * units + j, at = index * stride + j;
        Long x = Saturate<std::int16_t>(
            Times(of_x.scaling.At(row), Long{from_x[at]} + (g.bias != nullptr ? bias[row] : 0)));
        x = Saturate<std::int16_t>(x + Times(of_h.scaling.At(row), from_h[at]));
        if (index == 2) return curve(kernels::ApplyTanh, x, 3);
        if (const int i = std::min(index, 2) * units + j; g.peepholes != nullptr)
          x = Saturate<std::int16_t>(x + Times(of_cell.scaling.At(i), peepholes[i] * peeped));
        return curve(kernels::ApplyLogistic, x, 3);
      };
      const Long forget = gate(1, before[j]);
      const Long share = g.coupled ? INT16_MAX - forget : gate(0, before[j]);
      Long next = RoundingShift(forget * before[j], 15) +
                  RoundingShift(share * gate(2, 0), 15 + g.cell_bits);
      if (g.cell_limit > 0) next = std::clamp<Long>(next, -g.cell_limit, g.cell_limit);
      next = Saturate<std::int16_t>(next);
      const Long product = gate(3, next) * curve(kernels::ApplyTanh, next, g.cell_bits);
      agrees &=
          cell[j] == next && state.StepAt(j) == Within(g.state_range, Times(g.to_state, product));
    }
  }
  return agrees;
}

struct Check {
  const char* name;
  bool (*agrees)();
};
inline constexpr Check kChecks[] = {{"products", [] { return CheckProducts(0); }},
                                    {"requantising", CheckRequantizing},
                                    {"conversions", CheckConversions},
                                    {"combinations", CheckCombinations},
                                    {"windows", CheckWindows},
                                    {"GRU gates", CheckGruGates},
                                    {"LSTM curves", CheckLstmCurves},
                                    {"LSTM gates", CheckLstmGates}};

}  // namespace rondo::testing::integer

#endif  // RONDO_TESTS_KERNELS_INTEGER_CHECKS_H_
