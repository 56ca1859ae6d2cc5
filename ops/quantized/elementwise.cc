// Ops that bring codes of different scales together: arithmetic, comparisons and CONCATENATION.

#include <cmath>

#include "ops/common/loop_nest.h"
#include "ops/quantized/integer_op.h"
#if RONDO_COMPILER
#include "ops/common/validate.h"
#include "ops/op_code.h"
#endif  // RONDO_COMPILER

namespace rondo::quantized {
namespace {

using kernels::CodeCombination;

#if RONDO_COMPILER
CodeCombination CombinationOf(OpCode op) {
  using enum CodeCombination::Op;
  // clang-format off
  switch (op) {
    case OpCode::kAdd:               return {kAdd};
    case OpCode::kSub:               return {kSub};
    case OpCode::kMul:               return {kMul};
    case OpCode::kSquaredDifference: return {kSquaredDifference};
    case OpCode::kMaximum:           return {kMax};
    case OpCode::kMinimum:           return {kMin};
    case OpCode::kEqual:             return {kCompare, CodeCombination::kEqual};
    case OpCode::kNotEqual:          return {kCompare, CodeCombination::kLess | CodeCombination::kGreater};
    case OpCode::kGreater:           return {kCompare, CodeCombination::kGreater};
    case OpCode::kGreaterEqual:      return {kCompare, CodeCombination::kGreater | CodeCombination::kEqual};
    case OpCode::kLess:              return {kCompare, CodeCombination::kLess};
    default:                         return {kCompare, CodeCombination::kLess | CodeCombination::kEqual};
  }
  // clang-format on
}
#endif  // RONDO_COMPILER

// All but MUL give both inputs some bits of headroom and then one scale.
struct Binary {
  LoopNest nest;
  CodeCombination combination;

#if RONDO_COMPILER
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
    CodeCombination& c = combination = CombinationOf(context.op());
    const Codes inputs[] = {Codes::Of(context.input(0)), Codes::Of(context.input(1))};
    const bool compares = c.op == CodeCombination::Op::kCompare;
    const bool squares = c.op == CodeCombination::Op::kSquaredDifference;
    const bool wide = inputs[0].is_wide();
    c.headroom = squares ? (wide ? 0 : 7) : (wide ? 15 : 20);
    double common = 2.0 * std::max(inputs[0].scale, inputs[1].scale);
    if (compares && !wide && common < 2) {  // The reference compares in units of 1/256.
      c.headroom = 8;
      common = 1;
    }
    for (int i = 0; i < 2; ++i) {
      c.inputs[i] = inputs[i].format();
      c.to_common[i] = Multiplier::Of(inputs[i].scale / common);
    }
    if (compares) {
      c.range = {{kernels::CodeType::kUInt8}, 0, 1};
      return {};
    }
    const Codes y = Codes::Of(context.output(0));
    const double unit = std::ldexp(common, -c.headroom);
    c.range = y.range();
    c.to_output = Multiplier::Of(c.op == CodeCombination::Op::kMul
                                     ? inputs[0].scale * inputs[1].scale / y.scale
                                 : squares ? unit * unit / y.scale
                                           : unit / y.scale);
    return {};
  }
#endif  // RONDO_COMPILER

  // Along the innermost axis, an input has adjacent elements or is broadcast.
  static void Forward(Frame& frame) {
    const auto& [nest, c] = frame.params<Binary>();
    Walk walk(nest, frame.calls());
    do {
      kernels::CombineCodes(c,
                            {c.inputs[0].At(frame.input<void>(0), walk.at(1)),
                             c.inputs[1].At(frame.input<void>(1), walk.at(2))},
                            {walk.stride(1) == 0, walk.stride(2) == 0},
                            static_cast<int>(walk.size()),
                            c.range.format.At(frame.output<void>(0), walk.at(0)));
    } while (walk.Next());
  }
};

// Each row of the output is one row of every input.
struct Concat {
  struct Part {
    CodeFormat format;
    int width;
    float ratio;  // The reference rescales in float here.
  };

  Table<Part> parts;
  int rows;
  CodeRange to;

#if RONDO_COMPILER
  static bool Suits(const NodeView& /*node*/) { return true; }

  Status Prepare(PrepareContext& context) {
    const Shape& shape = context.output(0).shape;
    RONDO_ASSIGN(const int axis,
                 ResolveAxis(context.attributes<AxisAttributes>().axis, shape.rank()));
    rows = static_cast<int>(Product(shape, 0, axis));
    const Codes y = Codes::Of(context.output(0));
    to = y.range();
    std::vector<Part> list;
    for (int i = 0; i < context.input_count(); ++i) {
      const Codes codes = Codes::Of(context.input(i));
      // A larger ratio saturates every step but 0 as well.
      list.push_back({codes.format(),
                      static_cast<int>(Product(context.input(i).shape, axis, shape.rank())),
                      std::min(codes.scale / y.scale, 0x1p16F)});
    }
    parts = context.AddConstants<Part>(list);
    return {};
  }
#endif  // RONDO_COMPILER

  static void Forward(Frame& frame) {
    const auto& [parts, rows, to] = frame.params<Concat>();
    float steps[kStretch];
    std::ptrdiff_t written = 0;
    for (int row = 0; row < rows; ++row) {
      for (int input = 0; input < parts.size; ++input) {
        const Part& part = frame.table(parts)[input];
        for (int first = 0; first < part.width; first += kStretch) {
          const int count = StretchAt(first, part.width);
          kernels::DequantizeCodes(
              part.format.At(frame.input<void>(input), row * part.width + first), part.format,
              part.ratio, count, steps);
          kernels::QuantizeFloats(steps, 1, to, count,
                                  to.format.At(frame.output<void>(0), written));
          written += count;
        }
      }
    }
  }
};

}  // namespace

#if RONDO_COMPILER
RONDO_DEFINE_INTEGER_OP(Binary);
RONDO_DEFINE_INTEGER_OP(Concat);
#endif  // RONDO_COMPILER

}  // namespace rondo::quantized
