// What dense layers, convolutions and matrix products share. Each sums products of steps exactly,
// adds a bias that has the products' scale, and rescales the sum once.

#ifndef RONDO_OPS_QUANTIZED_LAYER_H_
#define RONDO_OPS_QUANTIZED_LAYER_H_

#include "ops/quantized/table.h"
#include "ops/quantized/weights.h"

namespace rondo::quantized {

// From sums to the output's codes.
struct Layer {
  enum : int { kX, kWeights, kBias };

#if RONDO_COMPILER
  // `axis` is that of the output channels in the weights.
  static bool Suits(const NodeView& node, int axis);
  void Prepare(PrepareContext& context);
  // Takes all calls if it can. Returns the most that a kernel will see.
  static int TakeCalls(PrepareContext& context);
#endif  // RONDO_COMPILER

  // Where some rows of sums belong in the output.
  struct Block {
    int rows;
    int channel;  // The first.
    int channels;
    std::ptrdiff_t at;  // Of the first row's channel 0.
    int stride;
  };

  [[gnu::always_inline]] void Store(const Frame& frame, const std::int32_t* sums, int sums_stride,
                                    const Block& block) const {
    if (wide_sums || wide_bias) return StoreSlowly(frame, sums, sums_stride, block);
    const auto* bias = frame.input<std::int32_t>(kBias);
    kernels::Requantize({block.rows, block.channels, sums, sums_stride,
                         bias != nullptr ? bias + block.channel : nullptr,
                         multipliers.In(frame).From(block.channel), sink.range,
                         sink.range.format.At(frame.output<void>(0), block.at + block.channel),
                         block.stride});
  }
  // In 64 bits.
  template <class Sum>
  void StoreSlowly(const Frame& frame, const Sum* sums, int sums_stride, const Block& block) const;

  CodeFormat x;
  CodeFormat weights;
  bool wide_bias = false;
  bool wide_sums = false;  // Those of 16-bit layers have 48 bits.
  Multipliers multipliers;
  Sink sink;
};

template <class Sum>
void Layer::StoreSlowly(const Frame& frame, const Sum* sums, int sums_stride,
                        const Block& block) const {
  const void* bias = frame.input<void>(kBias);
  const kernels::Scaling scaling = multipliers.In(frame);
  std::int32_t steps[kStretch];
  for (std::ptrdiff_t row = 0; row < block.rows; ++row) {
    for (int first = 0; first < block.channels; first += kStretch) {
      const int count = StretchAt(first, block.channels);
      for (int i = 0; i < count; ++i) {
        const int channel = block.channel + first + i;
        auto total = static_cast<std::uint64_t>(sums[row * sums_stride + first + i]);  // May wrap.
        if (wide_bias) {
          total += static_cast<const std::int64_t*>(bias)[channel];
        } else if (bias != nullptr) {
          total += static_cast<const std::int32_t*>(bias)[channel];
        }
        const auto sum = static_cast<std::int64_t>(total);
        const Multiplier multiplier = scaling.At(channel);
        steps[i] = wide_sums ? multiplier.TimesWide(sum)
                             : multiplier.Times(kernels::Saturate<std::int32_t>(sum));
      }
      StoreSteps(steps, count, Multiplier(), sink.range, frame.output<void>(0),
                 block.at + row * block.stride + block.channel + first);
    }
  }
}

// A layer that multiplies rows of codes by a matrix for each group of channels.
struct ProductLayer {
#if RONDO_COMPILER
  // A run has up to `rows` rows. Without `packs`, the op itself says where the weights are.
  void Prepare(PrepareContext& context, int groups, int group_outputs, int depth, std::int64_t rows,
               bool packs = true);
#endif  // RONDO_COMPILER

  // Some rows of the input, of which there are at most rows_at_once.
  struct Rows {
    int count;
    const void* codes;
    std::ptrdiff_t stride;
    const void* end;  // Of what may be read.
  };

  // The first row's channel 0 is output element `at`.
  [[gnu::always_inline]] void Apply(const Frame& frame, const Rows& rows, const void* weights,
                                    int group, std::ptrdiff_t at) const {
    const kernels::CodeMatrix& matrix = matrices.matrix;
    auto* steps = frame.buffer<std::int16_t>(operands);
    Layer::Block block = {rows.count, group * matrix.outputs, matrix.outputs, at,
                          matrices.count * matrix.outputs};
    if (fits) {
      auto* narrow = frame.buffer<std::int32_t>(sums);
      kernels::MultiplyCodes({rows.count, layer.x, rows.codes, rows.stride, rows.end, matrix,
                              weights, steps, narrow, frame.odd_run()});
      return layer.Store(frame, narrow, matrix.sums_stride(), block);
    }
    auto* wide = frame.buffer<std::int64_t>(sums);
    block.rows = 1;
    for (int row = 0; row < rows.count; ++row, block.at += block.stride) {
      kernels::MultiplyCodesWide(layer.x.At(rows.codes, row * rows.stride), layer.x, matrix.depth,
                                 weights, layer.weights, matrix.outputs, steps, wide);
      layer.StoreSlowly(frame, wide, 0, block);
    }
  }

  Layer layer;
  Matrices matrices;
  bool fits = false;  // Whether kernels::MultiplyCodes takes it.
  int rows_at_once = 1;
  int operands = -1;
  int sums = -1;
};

}  // namespace rondo::quantized

#endif  // RONDO_OPS_QUANTIZED_LAYER_H_
