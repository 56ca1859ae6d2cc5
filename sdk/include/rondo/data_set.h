// Samples to train or evaluate on.

#ifndef RONDO_DATA_SET_H_
#define RONDO_DATA_SET_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "rondo/buffer.h"
#include "rondo/status.h"

namespace rondo {
class SampleSource;  // Internal, and so not exported.
}  // namespace rondo

#pragma GCC visibility push(default)

namespace rondo {

// One sample, as Trainer::inputs() and Trainer::targets() describe it.
struct Sample {
  std::span<ConstBuffer> inputs;
  std::span<ConstBuffer> targets;
  // With TrainerOptions::variable_lengths, how many of its steps count. The rest must be finite.
  int length = 0;
  float weight = 1;  // Multiplies its loss. Means are still divided by the number of samples.
};

// For data that is not all in memory.
class SampleReader {
 public:
  // Points each of the sample's buffers at memory that stays valid until the next Read. It is
  // called on the thread that called the trainer.
  virtual Status Read(std::size_t index, Sample& sample) = 0;

 protected:
  ~SampleReader() = default;
};

// A view, which copies and allocates nothing: whatever it is made from must outlive it. Buffers
// hold `size` samples back to back.
class DataSet {
 public:
  DataSet(std::size_t size, const ConstBuffer& x, const ConstBuffer& y)
      : size_(size), total_(size), pair_{x, y} {}
  // One buffer per input and per target, and with variable lengths, one length per sample.
  DataSet(std::size_t size, std::span<const ConstBuffer> inputs,
          std::span<const ConstBuffer> targets, std::span<const std::int32_t> lengths = {})
      : size_(size), total_(size), inputs_(inputs), targets_(targets), lengths_(lengths) {}
  DataSet(std::size_t size, SampleReader& reader) : size_(size), total_(size), reader_(&reader) {}

  std::size_t size() const { return size_; }

  // The samples from `first` on, and at most `count` of them.
  DataSet Slice(std::size_t first, std::size_t count) const {
    DataSet part = *this;
    if (first > size_) first = size_;
    part.first_ += first;
    part.size_ = count < size_ - first ? count : size_ - first;
    return part;
  }

  // The same samples in a seeded order. Slices of it make a fair split. Only a data set that is not
  // a slice is reordered.
  DataSet Shuffled(std::uint64_t seed) const {
    DataSet mixed = *this;
    if (size_ == total_) mixed.order_ = seed;
    return mixed;
  }

  // The same samples with a Sample::weight each. The weights go with the data before any slicing or
  // shuffling.
  DataSet Weighted(std::span<const float> weights) const {
    DataSet weighted = *this;
    weighted.weights_ = weights;
    return weighted;
  }

 private:
  friend class SampleSource;

  std::size_t size_;
  std::size_t total_;  // Before any slicing.
  std::size_t first_ = 0;
  std::optional<std::uint64_t> order_;  // The seed of a shuffle.
  ConstBuffer pair_[2];
  std::span<const ConstBuffer> inputs_;
  std::span<const ConstBuffer> targets_;
  std::span<const std::int32_t> lengths_;
  std::span<const float> weights_;
  SampleReader* reader_ = nullptr;
};

}  // namespace rondo

#pragma GCC visibility pop

#endif  // RONDO_DATA_SET_H_
