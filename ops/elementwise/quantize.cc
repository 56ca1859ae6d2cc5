// QUANTIZE and DEQUANTIZE: real = scale (code - zero point). Codes round half away from zero and
// saturate. QUANTIZE also takes codes, and gives them a new scale; for float16 and bfloat16, both
// ops just convert.

#include <cmath>
#include <span>

#include "ops/common/element.h"
#include "ops/common/validate.h"
#include "ops/define_op.h"

namespace rondo {
namespace {

#if RONDO_COMPILER
constexpr TypeSet kNarrowTypes = TypeBit(DType::kInt8) | TypeBit(DType::kUInt8) |
                                 TypeBit(DType::kInt16) | kIndexTypes | TypeBit(DType::kFloat16) |
                                 TypeBit(DType::kBFloat16);
#endif  // RONDO_COMPILER

// How one side of the op holds its values.
struct Encoding {
  DType type;
  Table<float> scales;  // Empty for a floating-point type.
  Table<int> zero_points;
  int run;  // Consecutive elements that share a scale.

  std::size_t ChannelOf(std::ptrdiff_t index) const {
    return scales.size == 1 ? 0 : static_cast<std::size_t>(index) / run % scales.size;
  }
};

#if RONDO_COMPILER
Status CheckQuantization(const Quantization* quantization, DType type, const Shape& shape,
                         const char* side) {
  if (IsFloating(type)) return {};
  if (quantization == nullptr) return InvalidFile("the %s has no scale and zero point", side);
  const int count = static_cast<int>(quantization->scales.size());
  int channels = 1;
  if (count != 1) {
    RONDO_ASSIGN(const int axis, ResolveAxis(quantization->axis, shape.rank()));
    channels = shape[axis];
  }
  if (count != channels || std::ssize(quantization->zero_points) != channels) {
    return InvalidFile("the %s has %d scales and %d zero points, expected %d", side, count,
                       static_cast<int>(quantization->zero_points.size()), channels);
  }
  for (const float scale : quantization->scales) {
    if (!std::isfinite(scale)) return InvalidFile("the %s has a scale that is not finite", side);
  }
  return {};
}

Encoding EncodingOf(const Tensor& tensor, PrepareContext& context) {
  if (IsFloating(tensor.type)) return {tensor.type};
  const Quantization& quantization = *tensor.quantization;
  const int rank = tensor.shape.rank();
  const int axis = quantization.axis < 0 ? quantization.axis + rank : quantization.axis;
  return {tensor.type, context.AddConstants<float>(quantization.scales),
          context.AddConstants<int>(quantization.zero_points),
          quantization.scales.size() == 1 ? 1 : Product(tensor.shape, axis + 1, rank)};
}
#endif  // RONDO_COMPILER

template <class T>
T Decode(const Frame& frame, const Encoding& encoding, const void* data, std::ptrdiff_t index) {
  if (encoding.scales.size == 0) return LoadReal<T>(data, encoding.type, index);
  const std::size_t channel = encoding.ChannelOf(index);
  const std::int64_t code = LoadInteger(data, encoding.type, index);
  return frame.table(encoding.scales)[channel] *
         static_cast<T>(WrappingSubtract(code, frame.table(encoding.zero_points)[channel]));
}

template <class T>
void Encode(const Frame& frame, const Encoding& encoding, void* data, std::ptrdiff_t index,
            T value) {
  if (encoding.scales.size == 0) return StoreReal(data, encoding.type, index, value);
  const std::size_t channel = encoding.ChannelOf(index);
  const T steps = std::isnan(value) ? 0 : std::round(value / frame.table(encoding.scales)[channel]);
  StoreReal(data, encoding.type, index,
            steps + static_cast<T>(frame.table(encoding.zero_points)[channel]));
}

template <class T>
struct Recode {
  struct Params {
    int size;
    Encoding from;
    Encoding to;
  };

#if RONDO_COMPILER
  static constexpr OpTraits Traits(OpCode /*op*/) { return {.tiny = Tiny::kPasses}; }

  static Status Infer(InferContext& context) {
    RONDO_TRY(context.ExpectInputs(1));
    const Tensor& x = context.input(0);
    DType type = DType::kFloat32;
    RONDO_TRY(ExpectTypeIn(context, 0, kNarrowTypes | kRealTypes));
    RONDO_TRY(CheckQuantization(x.quantization.get(), x.type, x.shape, "input"));
    if (context.op() == OpCode::kQuantize && context.has_output(0)) {
      type = context.attributes<TypeAttributes>().type;
      RONDO_TRY(ExpectOutputTypeIn(type, kNarrowTypes));
      RONDO_TRY(CheckQuantization(context.output(0).quantization.get(), type, x.shape, "output"));
    }
    return context.SetOutput(0, type, x.shape);
  }

  static Status Prepare(PrepareContext& context, Params& params) {
    params = {static_cast<int>(context.input(0).shape.size()),
              EncodingOf(context.input(0), context), EncodingOf(context.output(0), context)};
    // DEQUANTIZE of a real tensor, which is what it sees once its input has been widened.
    if (IsReal(params.from.type) && IsReal(params.to.type) && context.AliasInput(0, 0)) return {};
    context.TakeAllCalls();
    return {};
  }
#endif  // RONDO_COMPILER

  static void Forward(Frame& frame) {
    const auto& params = frame.params<Params>();
    const void* x = frame.input<void>(0);
    void* y = frame.output<void>(0);
    for (std::ptrdiff_t i = 0; i < std::ptrdiff_t{params.size} * frame.calls(); ++i) {
      Encode(frame, params.to, y, i, Decode<T>(frame, params.from, x, i));
    }
  }
};

}  // namespace

RONDO_DEFINE_OP(Dequantize, Recode);
RONDO_DEFINE_OP(Quantize, Recode);

}  // namespace rondo
