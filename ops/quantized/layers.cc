// Dense layers, convolutions and matrix products. Each sums products of steps exactly, adds a bias
// that has the products' scale, and rescales the sum once.

#include "ops/common/element.h"
#include "ops/common/loop_nest.h"
#include "ops/common/window.h"
#include "ops/quantized/integer_op.h"
#include "ops/quantized/product.h"

namespace rondo::quantized {
namespace {

enum : int { kX, kWeights, kBias };

struct Layer {
  Codes x;
  WeightCodes weights;
  DType bias_type;
  bool wide_sums;
  std::span<const Multiplier> multipliers;  // One, or one per output channel.
  Sink sink;

  // `axis` is that of the output channels in the weights.
  static bool Suits(const NodeView& node, int axis) {
    const Codes codes = Codes::Of(node.input(kX));
    return (!codes.is_wide() || codes.zero == 0) && WeightCodes::Suit(node.input(kWeights), axis) &&
           (!node.has_input(kBias) || IsIndex(node.input(kBias).type));
  }

  static Layer Of(PrepareContext& context) {
    Layer layer{Codes::Of(context.input(kX)), WeightCodes::Of(context.input(kWeights)),
                context.has_input(kBias) ? context.input(kBias).type : DType::kInt64};
    layer.wide_sums = layer.x.is_wide() && layer.bias_type == DType::kInt64;
    layer.sink = Sink::Of(context);
    const std::vector<float>& scales = context.input(kWeights).quantization->scales;
    // The reference kernels that know only one scale round the product to float.
    const bool rounds =
        scales.size() == 1 && (context.op() == OpCode::kDense || context.op() == OpCode::kMatMul ||
                               layer.x.type == DType::kUInt8);
    std::vector<Multiplier> list;
    for (const double scale : scales) {
      const double product = layer.x.scale * scale;
      list.push_back(
          Multiplier::Of((rounds ? layer.x.scale * scales[0] : product) / layer.sink.codes.scale));
    }
    layer.multipliers = context.AddTable<Multiplier>(list);
    return layer;
  }

  // Stores the results for a stretch of channels, from output element `at` on.
  void Finish(const Frame& frame, const std::int64_t* sums, int channel, int count,
              std::ptrdiff_t at) const {
    const void* bias = frame.input<void>(kBias);
    std::int32_t steps[kStretch];
    for (int i = 0; i < count; ++i) {
      std::int64_t sum = sums[i];
      if (bias != nullptr) {
        sum = bias_type == DType::kInt32
                  ? sum + static_cast<const std::int32_t*>(bias)[channel + i]
                  : WrappingAdd(sum, static_cast<const std::int64_t*>(bias)[channel + i]);
      }
      const Multiplier& multiplier = multipliers[multipliers.size() > 1 ? channel + i : 0];
      steps[i] =
          wide_sums ? multiplier.TimesWide(sum) : multiplier.Times(Saturate<std::int32_t>(sum));
    }
    sink.Store(steps, count, frame.output<void>(0), at);
  }

  // Multiplies a row of steps by some rows of `matrix`. Channel 0 is output element `at`.
  void Project(const Frame& frame, const std::int16_t* row, const std::byte* matrix, int depth,
               IndexRange channels, std::ptrdiff_t at) const {
    std::int64_t sums[kStretch];
    for (int channel = channels.begin; channel < channels.end; channel += kStretch) {
      const int count = StretchAt(channel, channels.end);
      weights.MultiplyRows(row, matrix + std::ptrdiff_t{channel} * depth, depth, count, sums);
      Finish(frame, sums, channel, count, at + channel);
    }
  }
};

int AddSteps(PrepareContext& context, int count) {
  return context.AddBuffer(BufferKind::kScratch, count * sizeof(std::int16_t));
}

struct Dense {
  Layer layer;
  int rows;
  int in;
  int out;
  int row_buffer;

  static bool Suits(const NodeView& node) { return Layer::Suits(node, 0); }

  Status Prepare(PrepareContext& context) {
    layer = Layer::Of(context);
    out = context.input(kWeights).shape[0];
    in = context.input(kWeights).shape[1];
    rows = static_cast<int>(context.input(kX).shape.size() / in);
    row_buffer = AddSteps(context, in);
    return {};
  }

  void Forward(Frame& frame) const {
    auto* steps = frame.buffer<std::int16_t>(row_buffer);
    for (std::ptrdiff_t row = 0; row < rows; ++row) {
      layer.x.Load(frame.input<void>(kX), row * in, in, steps);
      layer.Project(frame, steps, frame.input<std::byte>(kWeights), in, {0, out}, row * out);
    }
  }
};

struct MatMul {
  Layer layer;
  LoopNest stack;  // Over the matrices of y, a and b.
  MatMulAttributes attributes;
  int rows;
  int columns;
  int depth;
  int row_buffer;
  int transposed_b;

  static bool Suits(const NodeView& node) {
    const int rank = node.input(kWeights).shape.rank();
    const bool transposed = node.attributes<MatMulAttributes>().transpose_b;
    return node.input(kX).shape.size() > 0 && Layer::Suits(node, rank - (transposed ? 2 : 1));
  }

  Status Prepare(PrepareContext& context) {
    layer = Layer::Of(context);
    attributes = context.attributes<MatMulAttributes>();
    const Shape& a = context.input(kX).shape;
    const Shape& y = context.output(0).shape;
    rows = y[y.rank() - 2];
    columns = y.back();
    depth = a[a.rank() - (attributes.transpose_a ? 2 : 1)];
    const Shape strides[] = {StridesOf(y), BroadcastStrides(a, y.rank()),
                             BroadcastStrides(context.input(kWeights).shape, y.rank())};
    for (int axis = y.rank() - 3; axis >= 0; --axis)
      stack.Enclose(y[axis], {strides[0][axis], strides[1][axis], strides[2][axis]});
    row_buffer = AddSteps(context, depth);
    transposed_b = attributes.transpose_b ? -1
                                          : context.AddBuffer(BufferKind::kScratch,
                                                              SaturatingMultiply(columns, depth));
    return {};
  }

  void Forward(Frame& frame) const {
    auto* steps = frame.buffer<std::int16_t>(row_buffer);
    auto* copy = frame.buffer<std::byte>(transposed_b);
    Walk walk(stack, 1, 0);
    do {
      const std::byte* b = frame.input<std::byte>(kWeights) + walk.at(2);
      for (int k = 0; copy != nullptr && k < depth; ++k) {
        for (int column = 0; column < columns; ++column)
          copy[column * depth + k] = b[k * columns + column];
      }
      for (std::ptrdiff_t row = 0; row < rows; ++row) {
        layer.x.Load(frame.input<void>(kX),
                     walk.at(1) + (attributes.transpose_a ? row : row * depth), depth, steps,
                     attributes.transpose_a ? rows : 1);
        layer.Project(frame, steps, copy != nullptr ? copy : b, depth, {0, columns},
                      walk.at(0) + row * columns);
      }
    } while (walk.Next());
  }
};

// Which positions of the input each position of the output reads.
struct Geometry {
  Window window;
  bool transposed;
  int batch;
  int in;  // Channels.
  int out;

  Status Prepare(const NodeView& node) {
    const Shape& filter = node.input(kWeights).shape;
    RONDO_ASSIGN(window, SlidingWindowOf(node, {filter[1], filter[2]}));
    transposed = node.op() == OpCode::kTransposeConv;
    batch = node.input(kX).shape[0];
    in = node.input(kX).shape[3];
    out = node.output(0).shape[3];
    return {};
  }

  int Inputs(const WindowAxis& axis) const { return transposed ? axis.stops : axis.pixels; }
  int Outputs(const WindowAxis& axis) const { return transposed ? axis.pixels : axis.stops; }

  // Negative if the tap falls on padding, or between the inputs of a transposed convolution.
  int Source(const WindowAxis& axis, int output, int tap) const {
    const int distance = output - axis.PixelAt(0, tap);
    const int source = !transposed                   ? axis.PixelAt(output, tap)
                       : distance % axis.stride == 0 ? distance / axis.stride
                                                     : -1;
    return source < Inputs(axis) ? source : -1;
  }

  // Calls visit(for_each_tap, offset in the output) at each position of the output, where
  // for_each_tap(f) calls f(tap, offset in the input) for the taps that fall on the input.
  template <class Visit>
  void ForEachPosition(Visit visit) const {
    const WindowAxis& height = window.height;
    const WindowAxis& width = window.width;
    std::ptrdiff_t at = 0;
    for (int image = 0; image < batch; ++image) {
      for (int row = 0; row < Outputs(height); ++row) {
        for (int column = 0; column < Outputs(width); ++column, at += out) {
          const auto for_each_tap = [&](auto f) {
            for (int i = 0; i < height.taps; ++i) {
              const int y = Source(height, row, i);
              for (int j = 0; y >= 0 && j < width.taps; ++j) {
                const int x = Source(width, column, j);
                if (x >= 0)
                  f(i * width.taps + j, ((image * Inputs(height) + y) * Inputs(width) + x) * in);
              }
            }
          };
          visit(for_each_tap, at);
        }
      }
    }
  }
};

// A dense layer per group, on the patch that each position reads.
struct Conv {
  Layer layer;
  Geometry geometry;
  int group_in;
  int patch_buffer;

  static bool Suits(const NodeView& node) { return Layer::Suits(node, 0); }

  Status Prepare(PrepareContext& context) {
    layer = Layer::Of(context);
    RONDO_TRY(geometry.Prepare(context));
    group_in = context.input(kWeights).shape[3];
    patch_buffer = AddSteps(context, geometry.window.taps() * group_in);
    return {};
  }

  void Forward(Frame& frame) const {
    auto* patch = frame.buffer<std::int16_t>(patch_buffer);
    const int depth = geometry.window.taps() * group_in;
    const int groups = geometry.in / group_in;
    const int group_out = geometry.out / groups;
    geometry.ForEachPosition([&](auto for_each_tap, std::ptrdiff_t at) {
      for (int group = 0; group < groups; ++group) {
        std::fill_n(patch, depth, 0);
        for_each_tap([&](std::ptrdiff_t tap, int from) {
          layer.x.Load(frame.input<void>(kX), from + group * group_in, group_in,
                       patch + tap * group_in);
        });
        layer.Project(frame, patch, frame.input<std::byte>(kWeights), depth,
                      {group * group_out, (group + 1) * group_out}, at);
      }
    });
  }
};

struct Depthwise {
  Layer layer;
  Geometry geometry;

  static bool Suits(const NodeView& node) {
    const Shape& filter = node.input(kWeights).shape;
    const int spare_bits = node.input(kX).type == DType::kInt16 ? 0 : 7;
    return Layer::Suits(node, 3) && filter[1] * filter[2] <= kSafeTerms << spare_bits;
  }

  Status Prepare(PrepareContext& context) {
    layer = Layer::Of(context);
    return geometry.Prepare(context);
  }

  void Forward(Frame& frame) const {
    const int repeats = geometry.out / geometry.in;
    geometry.ForEachPosition([&](auto for_each_tap, std::ptrdiff_t at) {
      for (int channel = 0; channel < geometry.out; channel += kStretch) {
        const int count = StretchAt(channel, geometry.out);
        const int first = channel / repeats;
        const int distinct = (channel + count - 1) / repeats - first + 1;
        std::int32_t sums[kStretch] = {};
        for_each_tap([&](std::ptrdiff_t tap, int from) {
          std::int16_t steps[kStretch];
          layer.x.Load(frame.input<void>(kX), from + first, distinct, steps);
          for (int i = count - 1; repeats > 1 && i > 0; --i)
            steps[i] = steps[(channel + i) / repeats - first];
          layer.weights.MultiplyAdd(
              steps, frame.input<std::byte>(kWeights) + tap * geometry.out + channel, count, sums);
        });
        std::int64_t wide[kStretch];
        std::copy_n(sums, count, wide);
        layer.Finish(frame, wide, channel, count, at + channel);
      }
    });
  }
};

}  // namespace

constinit const IntegerOp kConvOp = MakeIntegerOp<Conv>();
constinit const IntegerOp kDenseOp = MakeIntegerOp<Dense>();
constinit const IntegerOp kDepthwiseOp = MakeIntegerOp<Depthwise>();
constinit const IntegerOp kMatMulOp = MakeIntegerOp<MatMul>();

}  // namespace rondo::quantized
