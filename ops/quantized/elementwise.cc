// Ops that bring codes of different scales together: arithmetic, comparisons, QUANTIZE and
// CONCATENATION.

#include <cmath>

#include "ops/common/loop_nest.h"
#include "ops/quantized/integer_op.h"

namespace rondo::quantized {
namespace {

using enum OpCode;

// All but MUL give both inputs some bits of headroom and then one scale.
struct Binary {
  LoopNest nest;
  OpCode op;
  std::array<Codes, 2> inputs;
  int headroom;
  std::array<Multiplier, 2> to_common;
  Multiplier to_output;
  bool compares;
  Sink sink;

  // Steps of 16 bits may be multiplied only if they are no larger than the codes.
  static bool Suits(const NodeView& node) {
    for (int i = 0; i < 2; ++i) {
      if (!HasOneScale(node.input(i))) return false;
      const Codes codes = Codes::Of(node.input(i));
      if (codes.is_wide() && codes.zero != 0) return false;
    }
    return true;
  }

  Status Prepare(PrepareContext& context) {
    nest = BroadcastNest(context);
    op = context.op();
    inputs = {Codes::Of(context.input(0)), Codes::Of(context.input(1))};
    compares = context.output(0).type == DType::kBool;
    const bool wide = inputs[0].is_wide();
    headroom = op == kSquaredDifference ? (wide ? 0 : 7) : (wide ? 15 : 20);
    double common = 2.0 * std::max(inputs[0].scale, inputs[1].scale);
    if (compares && !wide && common < 2) {  // The reference compares in units of 1/256.
      headroom = 8;
      common = 1;
    }
    for (int i = 0; i < 2; ++i) to_common[i] = Multiplier::Of(inputs[i].scale / common);
    if (compares) return {};
    sink = Sink::Of(context);
    const double unit = std::ldexp(common, -headroom);
    const float scale = sink.codes.scale;
    to_output = Multiplier::Of(op == kMul ? inputs[0].scale * inputs[1].scale / scale
                               : op == kSquaredDifference ? unit * unit / scale
                                                          : unit / scale);
    return {};
  }

  std::int32_t Combine(std::int32_t a, std::int32_t b) const {
    // clang-format off
    switch (op) {
      case kAdd:               return a + b;
      case kSub:               return a - b;
      case kMul:               return a * b;
      case kSquaredDifference: return (a - b) * (a - b);
      case kMaximum:           return std::max(a, b);
      case kMinimum:           return std::min(a, b);
      case kEqual:             return a == b ? 1 : 0;
      case kNotEqual:          return a != b ? 1 : 0;
      case kGreater:           return a > b ? 1 : 0;
      case kGreaterEqual:      return a >= b ? 1 : 0;
      case kLess:              return a < b ? 1 : 0;
      default:                 return a <= b ? 1 : 0;
    }
    // clang-format on
  }

  void Forward(Frame& frame) const {
    std::int32_t steps[2][kStretch];
    Walk walk(nest, frame.calls());
    do {
      for (std::ptrdiff_t first = 0; first < walk.size(); first += kStretch) {
        const int count = StretchAt(first, walk.size());
        for (int side = 0; side < 2; ++side) {
          std::int32_t* x = steps[side];
          inputs[side].Load(frame.input<void>(side), walk.at(side + 1, first), count, x,
                            walk.stride(side + 1));
          if (op == kMul) continue;
          for (int i = 0; i < count; ++i) x[i] = to_common[side].Times(x[i] << headroom);
        }
        std::int32_t* y = steps[0];
        for (int i = 0; i < count; ++i) y[i] = Combine(y[i], steps[1][i]);
        if (compares) {
          std::copy_n(y, count, frame.output<bool>(0) + walk.at(0, first));
          continue;
        }
        for (int i = 0; i < count; ++i) y[i] = to_output.Times(y[i]);
        sink.Store(y, count, frame.output<void>(0), walk.at(0, first));
      }
    } while (walk.Next());
  }
};

struct Requantize {
  Codes from;
  Multiplier ratio;
  Sink sink;
  std::ptrdiff_t size;

  static bool Suits(const NodeView& /*node*/) { return true; }

  Status Prepare(PrepareContext& context) {
    from = Codes::Of(context.input(0));
    sink = Sink::Of(context);
    ratio = Multiplier::Of(static_cast<double>(from.scale) / sink.codes.scale);
    size = static_cast<std::ptrdiff_t>(context.input(0).shape.size());
    context.TakeAllCalls();
    return {};
  }

  void Forward(Frame& frame) const {
    std::int32_t steps[kStretch];
    const std::ptrdiff_t total = size * frame.calls();
    for (std::ptrdiff_t first = 0; first < total; first += kStretch) {
      const int count = StretchAt(first, total);
      from.Load(frame.input<void>(0), first, count, steps);
      for (int i = 0; i < count; ++i) steps[i] = ratio.Times(steps[i]);
      sink.Store(steps, count, frame.output<void>(0), first);
    }
  }
};

// Each row of the output is one row of every input.
struct Concat {
  struct Part {
    Codes codes;
    int width;
    float ratio;  // The reference rescales in float here.
  };

  std::span<const Part> parts;
  int rows;
  Sink sink;

  static bool Suits(const NodeView& /*node*/) { return true; }

  Status Prepare(PrepareContext& context) {
    const Shape& shape = context.output(0).shape;
    RONDO_ASSIGN(const int axis,
                 ResolveAxis(context.attributes<AxisAttributes>().axis, shape.rank()));
    rows = static_cast<int>(Product(shape, 0, axis));
    sink = Sink::Of(context);
    std::vector<Part> list;
    for (int i = 0; i < context.input_count(); ++i) {
      const Codes codes = Codes::Of(context.input(i));
      // A larger ratio saturates every step but 0 as well.
      list.push_back({codes, static_cast<int>(Product(context.input(i).shape, axis, shape.rank())),
                      std::min(codes.scale / sink.codes.scale, 0x1p16F)});
    }
    parts = context.AddTable<Part>(list);
    return {};
  }

  void Forward(Frame& frame) const {
    std::int32_t steps[kStretch];
    std::ptrdiff_t written = 0;
    for (int row = 0; row < rows; ++row) {
      for (int input = 0; input < std::ssize(parts); ++input) {
        const Part& part = parts[input];
        for (int first = 0; first < part.width; first += kStretch) {
          const int count = StretchAt(first, part.width);
          part.codes.Load(frame.input<void>(input), row * part.width + first, count, steps);
          for (int i = 0; i < count; ++i) {
            steps[i] =
                Saturate<std::int32_t>(std::llround(static_cast<float>(steps[i]) * part.ratio));
          }
          sink.Store(steps, count, frame.output<void>(0), written);
          written += count;
        }
      }
    }
  }
};

}  // namespace

constinit const IntegerOp kBinaryOp = MakeIntegerOp<Binary>();
constinit const IntegerOp kConcatOp = MakeIntegerOp<Concat>();
constinit const IntegerOp kRequantizeOp = MakeIntegerOp<Requantize>();

}  // namespace rondo::quantized
