// Makes more inputs out of a few examples. Each is a function of a seed, and so takes no memory.

#ifndef RONDO_OPTIM_ADAPT_VARIATION_H_
#define RONDO_OPTIM_ADAPT_VARIATION_H_

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/random.h"
#include "optim/adapt/task.h"

namespace rondo::adapt {

// How far either end of a variant may move, as a share of its length.
inline constexpr float kWarp = 0.1F;
// Where a step is less correlated with the next, as in a vibration, what changes between them is
// the signal. Interpolating and noise would destroy it, so variants differ less, or not at all.
inline constexpr float kSmooth = 0.25F;
// The examples whose channels go into a remix.
inline constexpr int kSources = 3;

class Variation {
 public:
  Variation(const Series& series, Workspace& workspace)
      : series_(series),
        means_(workspace.Take<float>(series.channels())),
        spreads_(workspace.Take<float>(series.channels())),
        made_(workspace.Take<std::byte>(series.bytes() + kSlack)) {}

  // It needs each channel's mean and spread, and how smooth they are: Forget, Observe each example,
  // and Settle.
  void Forget() {
    std::fill(means_.begin(), means_.end(), 0.0F);
    std::fill(spreads_.begin(), spreads_.end(), 0.0F);
    observed_ = 0;
    correlations_ = 0;
    correlated_ = 0;
  }
  void Observe(const Example& example) {
    for (int channel = 0; series_.kind != Series::kSymbols && channel < series_.channels();
         ++channel)
      ObserveCorrelation(example, channel);
    for (int step = 0; series_.kind != Series::kSymbols && step < LengthOf(example); ++step) {
      const float share = 1 / static_cast<float>(++observed_);
      for (int channel = 0; channel < series_.channels(); ++channel) {
        const float value = Load(example.x, series_.At(step, channel));
        const float deviation = value - means_[channel];
        means_[channel] += share * deviation;
        spreads_[channel] += share * (deviation * (value - means_[channel]) - spreads_[channel]);
      }
    }
  }
  void Settle() {
    for (float& spread : spreads_) spread = std::sqrt(std::max(spread, 0.0F));
    strength_ = std::clamp(correlations_ / std::max(correlated_, 1.0F) / kSmooth, 0.0F, 1.0F);
  }

  // The same example again, as if it had been recorded once more: with `warp` a little earlier,
  // later, faster or slower. `noise` is over each channel's own from step to step, so that it is
  // small for smooth signals, whatever their units.
  const void* Vary(const Example& example, bool warp, float noise, std::uint32_t seed) {
    const int length = LengthOf(example);
    if (!(strength_ > 0) || length < 3) return example.x;
    Random random(seed);
    const auto last = static_cast<float>(length - 1);
    const float reach = warp ? kWarp * strength_ : 0;
    const float start = random.Uniform(-reach, reach) * last;
    const float pace = 1 + random.Uniform(-reach, reach) - start / last;
    std::memcpy(made(), example.x, series_.bytes());
    for (int channel = 0; channel < series_.channels(); ++channel) {
      const int first = series_.At(0, channel);
      const auto at = [&](int step) { return Load(example.x, first + step * series_.inner); };
      float roughness = 0;
      for (int step = 1; step < length; ++step)
        roughness += (at(step) - at(step - 1)) * (at(step) - at(step - 1));
      // A difference has twice a step's variance, and uniform noise a third of its bound's square.
      const float bound = strength_ * noise * std::sqrt(1.5F * roughness / last);
      for (int step = 0; step < length; ++step) {
        const float time = std::clamp(start + pace * static_cast<float>(step), 0.0F, last);
        const int before = std::min(static_cast<int>(time), length - 2);
        const float value =
            at(before) + (time - static_cast<float>(before)) * (at(before + 1) - at(before));
        Store(first + step * series_.inner, value + random.Uniform(-bound, bound));
      }
    }
    return made();
  }

  // An input with the texture of the examples, but of any class. Each channel is some channel of
  // some example, of either sign, and brought to its own mean and spread; the whole is louder or
  // softer, and may run backwards. read(index, example) returns whether it could. `base` is the one
  // that it read last, whose length and other inputs go with the result. Null if a read failed.
  template <class Read>
  const void* Remix(std::uint32_t seed, std::uint32_t count, Read read, Example& base) {
    Random random(seed);
    const std::uint32_t base_index = random.Below(count);
    if (!read(base_index, base)) return nullptr;
    std::memcpy(made(), base.x, series_.bytes());
    const int length = LengthOf(base);
    const float root = random.Uniform(0.7F, 1.4F);
    const bool backwards = random.Below(2) == 0;
    const std::uint64_t choices = random.Next();
    for (int source = kSources - 1; source >= 0; --source) {
      if (!read(source > 0 ? random.Below(count) : base_index, base)) return nullptr;
      if (series_.kind == Series::kSymbols) {
        SpliceSymbols(base, length, random);
        continue;
      }
      Random choice(choices);
      for (int channel = 0; channel < series_.channels(); ++channel) {
        if (static_cast<int>(choice.Below(kSources)) != source) continue;
        const auto from = static_cast<int>(random.Below(series_.channels()));
        const float gain = (random.Below(2) == 0 ? root : -root) * root;
        CopyChannel(base, from, channel, length, gain, backwards);
      }
    }
    return made();
  }

 private:
  // Room to align the widest elements.
  static constexpr std::size_t kSlack = 4;

  std::byte* made() const {
    return made_.data() + reinterpret_cast<std::uintptr_t>(made_.data()) % (2 * kSlack);
  }
  int LengthOf(const Example& example) const {
    return example.length > 0 ? std::min(example.length, series_.steps) : series_.steps;
  }

  float Load(const void* x, int index) const {
    if (series_.kind == Series::kFloat32) return static_cast<const float*>(x)[index];
    if (series_.kind == Series::kInt8) return static_cast<const std::int8_t*>(x)[index];
    if (series_.kind == Series::kUInt8) return static_cast<const std::uint8_t*>(x)[index];
    return static_cast<const std::int16_t*>(x)[index];
  }
  template <class Code>
  void StoreCode(int index, float value) const {
    using Limits = std::numeric_limits<Code>;
    reinterpret_cast<Code*>(made())[index] =
        static_cast<Code>(std::clamp<float>(std::round(value), Limits::min(), Limits::max()));
  }
  void Store(int index, float value) const {
    if (series_.kind == Series::kInt8) return StoreCode<std::int8_t>(index, value);
    if (series_.kind == Series::kUInt8) return StoreCode<std::uint8_t>(index, value);
    if (series_.kind == Series::kInt16) return StoreCode<std::int16_t>(index, value);
    reinterpret_cast<float*>(made())[index] = value;
  }

  void ObserveCorrelation(const Example& example, int channel) {
    const int length = LengthOf(example);
    const auto at = [&](int step) { return Load(example.x, series_.At(step, channel)); };
    float mean = 0, variance = 0, covariance = 0;
    for (int step = 0; step < length; ++step) mean += at(step) / static_cast<float>(length);
    for (int step = 0; step < length; ++step) {
      variance += (at(step) - mean) * (at(step) - mean);
      if (step > 0) covariance += (at(step) - mean) * (at(step - 1) - mean);
    }
    if (!(variance > 0)) return;
    correlations_ += covariance / variance;
    ++correlated_;
  }

  void CopyChannel(const Example& source, int from, int to, int length, float gain,
                   bool backwards) const {
    const float scale = spreads_[from] > 0 ? gain * spreads_[to] / spreads_[from] : 0;
    const int first_from = series_.At(0, from), first_to = series_.At(0, to);
    const int source_length = LengthOf(source);
    for (int step = 0; step < length; ++step) {
      const int time = (backwards ? length - 1 - step : step) % source_length;
      const float value = Load(source.x, first_from + time * series_.inner);
      Store(first_to + step * series_.inner, means_[to] + scale * (value - means_[from]));
    }
  }

  // Overwrites about half the steps with steps of the source from anywhere in it.
  void SpliceSymbols(const Example& source, int length, Random& random) const {
    const std::size_t size = series_.element_bytes;
    for (int step = 0; step < length; ++step) {
      const auto time = static_cast<int>(random.Below(LengthOf(source)));
      for (int channel = 0; channel < series_.channels(); ++channel) {
        if (random.Below(2) == 0) continue;
        std::memcpy(made() + series_.At(step, channel) * size,
                    static_cast<const std::byte*>(source.x) + series_.At(time, channel) * size,
                    size);
      }
    }
  }

  Series series_;
  std::span<float> means_;
  std::span<float> spreads_;  // Variances until Settle.
  std::span<std::byte> made_;
  std::uint32_t observed_ = 0;
  float correlations_ = 0;  // Their sum,
  float correlated_ = 0;    // and their number.
  float strength_ = 0;      // Of variants, from 0 to 1.
};

}  // namespace rondo::adapt

#endif  // RONDO_OPTIM_ADAPT_VARIATION_H_
