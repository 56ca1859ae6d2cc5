// Pooling, MEAN, SUM and SOFTMAX.

#include <bit>
#include <cmath>

#include "ops/common/loop_nest.h"
#include "ops/common/validate.h"
#include "ops/common/window.h"
#include "ops/quantized/integer_op.h"

namespace rondo::quantized {
namespace {

// This many codes of any type add up within 32 bits.
constexpr std::int64_t kSafeCodes = 1 << 15;

struct Pool {
  Window window;
  int batch;
  int channels;
  bool averages;
  Codes from;
  Multiplier ratio;  // 1 in any file that a converter wrote.
  Sink sink;

  static bool Suits(const NodeView& node) {
    const auto attributes = node.attributes<WindowAttributes>();
    return !attributes.count_padding &&
           std::int64_t{attributes.size[0]} * attributes.size[1] <= kSafeCodes;
  }

  Status Prepare(PrepareContext& context) {
    RONDO_ASSIGN(window, SlidingWindowOf(context, context.attributes<WindowAttributes>().size));
    batch = context.input(0).shape[0];
    channels = context.input(0).shape[3];
    averages = context.op() == OpCode::kAveragePool;
    from = Codes::Of(context.input(0));
    sink = Sink::Of(context);
    ratio = Multiplier::Of(static_cast<double>(from.scale) / sink.codes.scale);
    return {};
  }

  // The steps of `count` channels at one stop. `first` is the first one's offset in its image.
  void Reduce(const void* x, int first, int row, int column, int count, std::int32_t* y) const {
    const auto& [height, width] = window;
    const IndexRange rows = height.TapsAt(row);
    const IndexRange columns = width.TapsAt(column);
    const Codes raw{from.type};  // An average rounds away from code 0, not from the zero point.
    std::fill_n(y, count, averages ? 0 : from.lowest());
    for (int i = rows.begin; i < rows.end; ++i) {
      for (int j = columns.begin; j < columns.end; ++j) {
        std::int32_t codes[kStretch];
        const int pixel = height.PixelAt(row, i) * width.pixels + width.PixelAt(column, j);
        raw.Load(x, first + pixel * channels, count, codes);
        for (int c = 0; c < count; ++c)
          y[c] = averages ? y[c] + codes[c] : std::max(y[c], codes[c]);
      }
    }
    const int terms = rows.size() * columns.size();
    for (int c = 0; c < count; ++c) {
      if (averages)
        y[c] = terms == 0 ? from.zero : (y[c] + (y[c] > 0 ? terms : -terms) / 2) / terms;
      y[c] = ratio.Times(y[c] - from.zero);
    }
  }

  void Forward(Frame& frame) const {
    std::int32_t steps[kStretch];
    std::ptrdiff_t written = 0;
    for (int image = 0; image < batch; ++image) {
      for (int stop = 0; stop < window.stops(); ++stop) {
        for (int channel = 0; channel < channels; channel += kStretch) {
          const int count = StretchAt(channel, channels);
          Reduce(frame.input<void>(0), image * window.pixels() * channels + channel,
                 stop / window.width.stops, stop % window.width.stops, count, steps);
          sink.Store(steps, count, frame.output<void>(0), written);
          written += count;
        }
      }
    }
  }
};

struct Sum {
  LoopNest nest;  // Over the output and the input.
  int outputs;
  Codes from;
  Multiplier ratio;
  Sink sink;
  int sums_buffer;

  static bool Suits(const NodeView& node) {
    const std::size_t size = node.input(0).shape.size();
    const int spare_bits = node.input(0).type == DType::kInt16 ? 0 : 8;
    return size > 0 && static_cast<std::int64_t>(size / node.output(0).shape.size()) <=
                           kSafeCodes << spare_bits;
  }

  Status Prepare(PrepareContext& context) {
    RONDO_ASSIGN(const unsigned axes, AxesOf(context, 1));
    const Shape& x = context.input(0).shape;
    int terms = outputs = 1;
    for (int axis = x.rank() - 1; axis >= 0; --axis) {
      const bool reduced = (axes >> axis & 1) != 0;
      nest.Enclose(x[axis], {reduced ? 0 : outputs, outputs * terms});
      (reduced ? terms : outputs) *= x[axis];
    }
    from = Codes::Of(context.input(0));
    sink = Sink::Of(context);
    ratio = Multiplier::Of(static_cast<double>(from.scale) / sink.codes.scale);
    if (context.op() == OpCode::kMean) {
      const int bits = static_cast<int>(std::bit_width(static_cast<unsigned>(terms)));
      const int shift = std::min(bits - 1, 31 + ratio.exponent);
      ratio = {static_cast<std::int32_t>((std::int64_t{ratio.fraction} << shift) / terms),
               ratio.exponent - shift};
    }
    sums_buffer = context.AddBuffer(BufferKind::kScratch, outputs * sizeof(std::int32_t));
    return {};
  }

  void Forward(Frame& frame) const {
    auto* sums = frame.buffer<std::int32_t>(sums_buffer);
    std::fill_n(sums, outputs, 0);
    Walk walk(nest, 1);
    do {
      for (std::ptrdiff_t first = 0; first < walk.size(); first += kStretch) {
        std::int32_t steps[kStretch];
        const int count = StretchAt(first, walk.size());
        from.Load(frame.input<void>(0), walk.at(1, first), count, steps);
        for (int i = 0; i < count; ++i) sums[walk.at(0, first + i)] += steps[i];
      }
    } while (walk.Next());
    for (int i = 0; i < outputs; ++i) sums[i] = ratio.Times(sums[i]);
    sink.Store(sums, outputs, frame.output<void>(0), 0);
  }
};

struct Softmax {
  static constexpr int kArgumentBits = 5;  // Before the point.
  static constexpr int kSumBits = 12;

  std::array<std::int32_t, 256> exps;  // By a code's distance below the largest of its row.
  int rows;
  int columns;
  Codes from;
  Sink sink;
  int row_buffer;

  static double GainOf(const NodeView& node) {
    const double beta = node.attributes<SoftmaxAttributes>().beta;
    return std::ldexp(beta * Codes::Of(node.input(0)).scale, 31 - kArgumentBits);
  }

  static bool Suits(const NodeView& node) {
    const Codes y = Codes::Of(node.output(0));
    return !y.is_wide() && y.scale == 0x1p-8F && y.zero == y.lowest() && GainOf(node) > 1 &&
           GainOf(node) < 0x1p29 && node.input(0).shape.back() < 1 << kSumBits;
  }

  Status Prepare(PrepareContext& context) {
    const Multiplier gain = Multiplier::Of(GainOf(context));
    const int farthest = (((1 << kArgumentBits) - 1) << (31 - kArgumentBits)) >> gain.exponent;
    for (int i = 0; i < std::ssize(exps); ++i)
      exps[i] = i <= farthest ? ExpOfNegative(gain.Times(-i), kArgumentBits) : 0;
    const Shape& shape = context.input(0).shape;
    rows = static_cast<int>(Product(shape, 0, shape.rank() - 1));
    columns = shape.back();
    from = Codes::Of(context.input(0));
    sink = Sink::Of(context);
    row_buffer = context.AddBuffer(BufferKind::kScratch, columns * sizeof(std::int32_t));
    return {};
  }

  void Forward(Frame& frame) const {
    const std::span row(frame.buffer<std::int32_t>(row_buffer), columns);
    for (std::ptrdiff_t i = 0; i < rows; ++i) {
      from.Load(frame.input<void>(0), i * columns, columns, row.data());
      const std::int32_t largest = *std::max_element(row.begin(), row.end());
      std::uint32_t sum = 0;
      for (std::int32_t& value : row) {
        value = exps[largest - value];
        sum += static_cast<std::uint32_t>(RoundingShift<std::int64_t>(value, kSumBits));
      }
      // sum = (1 + fraction) 2^(kSumBits - zeros)
      const int zeros = std::countl_zero(sum);
      const std::int32_t inverse =
          ReciprocalOfOnePlus(static_cast<std::int32_t>((sum << zeros) & INT32_MAX));
      for (std::int32_t& value : row) {
        value = static_cast<std::int32_t>(RoundingShift<std::int64_t>(
            FractionProduct(inverse, value), kSumBits - zeros + 31 - 8));
      }
      sink.Store(row.data(), columns, frame.output<void>(0), i * columns);
    }
  }
};

}  // namespace

constinit const IntegerOp kPoolOp = MakeIntegerOp<Pool>();
constinit const IntegerOp kSoftmaxOp = MakeIntegerOp<Softmax>();
constinit const IntegerOp kSumOp = MakeIntegerOp<Sum>();

}  // namespace rondo::quantized
