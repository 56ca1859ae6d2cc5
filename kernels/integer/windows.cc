#include "kernels/integer/windows.h"

#include "kernels/integer/common.h"

#define RONDO_KERNEL_FILE "kernels/integer/windows.cc"
#include "kernels/foreach_target.h"
#include "kernels/integer/lanes-inl.h"

RONDO_BEGIN_TARGET
namespace integer {

enum class Pooling : std::uint8_t { kFilter, kRepeatingFilter, kSum, kMax };

// kVectors vectors of results, for kStops windows that share each load of the weights. `codes`
// points to the first channel, and `result` is the first result's place.
template <class I, Pooling kPooling, int kStops, int kVectors, class Code>
RONDO_INLINE void PoolTile(const CodeWindows& w, const Code* codes, int result, int count,
                           std::ptrdiff_t stop) {
  constexpr bool kFilters = kPooling == Pooling::kFilter || kPooling == Pooling::kRepeatingFilter;
  constexpr int kCount = Lanes<I>::kCount;
  const std::ptrdiff_t results = w.channels * w.repeats;
  I sums[kVectors][kStops];
  I zeros[kVectors];  // How many times a result holds the zero point.
  RONDO_UNROLLED for (int v = 0; v < kVectors; ++v) {
    zeros[v] = Spread<I>(kFilters ? 0 : kPooling == Pooling::kMax ? 1 : w.tap_rows * w.tap_columns);
    RONDO_UNROLLED for (int s = 0; s < kStops; ++s) {
      sums[v][s] = Spread<I>(kPooling == Pooling::kMax ? w.format.lowest() : 0);
    }
  }
  for (std::ptrdiff_t i = 0; i < w.tap_rows; ++i) {
    for (std::ptrdiff_t j = 0; j < w.tap_columns; ++j) {
      const Code* tap = codes + stop * w.stop_stride + i * w.row_stride + j * w.column_stride;
      RONDO_UNROLLED for (int v = 0; v < kVectors; ++v) {
        [[maybe_unused]] I weight = zeros[v];
        if constexpr (kFilters) {
          const std::ptrdiff_t at = i * w.weight_row_stride + j * results + result + v * kCount;
          weight = kStops * kVectors > 1
                       ? Lanes<I>::Load(static_cast<const std::int8_t*>(w.weights) + at, count)
                       : LoadCodes<I>(w.weight_format.type, w.weights, at, count) -
                             Spread<I>(w.weight_format.zero);
          zeros[v] = zeros[v] + weight;
        }
        RONDO_UNROLLED for (int s = 0; s < kStops; ++s) {
          const I x = kPooling == Pooling::kRepeatingFilter
                          ? Spread<I>(tap[s * w.stop_stride])
                          : Lanes<I>::Load(tap + s * w.stop_stride + v * kCount, count);
          sums[v][s] = kPooling == Pooling::kMax
                           ? Max(sums[v][s], x)
                           : sums[v][s] + (kFilters ? ShortProduct(x, weight) : x);
        }
      }
    }
  }
  RONDO_UNROLLED for (int v = 0; v < kVectors; ++v) {
    const I excess = zeros[v] * Spread<I>(w.format.zero);
    RONDO_UNROLLED for (int s = 0; s < kStops; ++s) {
      Lanes<I>::Store(sums[v][s] - excess, w.sums + (stop + s) * results + result + v * kCount,
                      count);
    }
  }
}

// The results from `first` on, of which there are `total`. A last tile overlaps the one before it.
template <class I, Pooling kPooling, int kStops, int kVectors, class Code>
RONDO_INLINE void PoolTiles(const CodeWindows& w, const Code* codes, int first, int total) {
  constexpr int kWidth = kVectors * Lanes<I>::kCount;
  for (int next = 0; next < total; next += kWidth) {
    const int at = std::max(std::min(next, total - kWidth), 0);
    const Code* channel = codes + (kPooling == Pooling::kRepeatingFilter ? 0 : at);
    const int count = kVectors > 1 ? Lanes<I>::kCount : total - at;
    for (int stop = 0; stop < w.stops; stop += kStops) {
      PoolTile<I, kPooling, kStops, kVectors>(w, channel, first + at, count,
                                              std::min(stop, w.stops - kStops));
    }
  }
}

// Only int8 codes and symmetric int8 weights, which converters write today, get larger tiles.
template <class I, Pooling kPooling, class Code>
RONDO_INLINE void PoolResults(const CodeWindows& w, const Code* codes, int first, int total) {
  if constexpr (std::is_same_v<Code, std::int8_t>) {
    if (w.weight_format.type == CodeType::kInt8 && w.weight_format.zero == 0) {
      if (total >= 4 * Lanes<I>::kCount)
        return PoolTiles<I, kPooling, 1, 4>(w, codes, first, total);
      if (w.stops >= 4) return PoolTiles<I, kPooling, 4, 1>(w, codes, first, total);
    }
  }
  PoolTiles<I, kPooling, 1, 1>(w, codes, first, total);
}

template <class I, Pooling kPooling>
void Pool(const CodeWindows& arguments) {
  const CodeWindows w = arguments;  // No store can change a copy, so it stays in registers.
  const auto pool = [&](const auto* codes) RONDO_LAMBDA {
    if constexpr (kPooling == Pooling::kRepeatingFilter) {
      for (int channel = 0; channel < w.channels; ++channel)
        PoolResults<I, kPooling>(w, codes + channel, channel * w.repeats, w.repeats);
    } else {
      PoolResults<I, kPooling>(w, codes, 0, w.channels);
    }
  };
  if (w.format.is_wide()) return pool(static_cast<const std::int16_t*>(w.codes));
  if (w.format.type == CodeType::kInt8) return pool(static_cast<const std::int8_t*>(w.codes));
  pool(static_cast<const std::uint8_t*>(w.codes));
}

}  // namespace integer

template <class V, class I = integer::IntsFor<V>>
void FilterWindows(const CodeWindows& windows) {
  if (windows.repeats > 1) return integer::Pool<I, integer::Pooling::kRepeatingFilter>(windows);
  integer::Pool<I, integer::Pooling::kFilter>(windows);
}

template <class V>
void SumWindows(const CodeWindows& windows) {
  integer::Pool<integer::IntsFor<V>, integer::Pooling::kSum>(windows);
}

template <class V>
void MaxOfWindows(const CodeWindows& windows) {
  integer::Pool<integer::IntsFor<V>, integer::Pooling::kMax>(windows);
}

RONDO_END_TARGET

#if RONDO_ONCE
namespace rondo::kernels {
namespace {

// In the largest pieces that a row holds, the last of which overlaps the one before it.
template <int kPiece>
void CopyInPieces(int rows, int bytes, const std::byte* from, std::ptrdiff_t from_stride,
                  std::byte* to, std::ptrdiff_t to_stride) {
  if (bytes < kPiece) {
    if constexpr (kPiece > 1)
      CopyInPieces<kPiece / 2>(rows, bytes, from, from_stride, to, to_stride);
    return;
  }
  for (int next = 0; next < bytes; next += kPiece) {
    const int at = std::min(next, bytes - kPiece);
    for (std::ptrdiff_t row = 0; row < rows; ++row)
      std::memcpy(to + row * to_stride + at, from + row * from_stride + at, kPiece);
  }
}

}  // namespace

void FilterWindows(const CodeWindows& windows) { RONDO_DISPATCH(float, FilterWindows)(windows); }
void SumWindows(const CodeWindows& windows) { RONDO_DISPATCH(float, SumWindows)(windows); }
void MaxOfWindows(const CodeWindows& windows) { RONDO_DISPATCH(float, MaxOfWindows)(windows); }

void CopyShortRows(int rows, int bytes, const std::byte* from, std::ptrdiff_t from_stride,
                   std::byte* to, std::ptrdiff_t to_stride) {
  CopyInPieces<4 * sizeof(void*)>(rows, bytes, from, from_stride, to, to_stride);
}

}  // namespace rondo::kernels
#endif  // RONDO_ONCE
