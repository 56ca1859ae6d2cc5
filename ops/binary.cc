#include "ops/binary.h"

#include "ops/element.h"

namespace rondo {
namespace {

void IntegerForward(Frame& frame) {
  const auto& params = frame.params<BinaryParams>();
  const void* a = frame.input<void>(0);
  const void* b = frame.input<void>(1);
  void* y = frame.output<void>(0);
  Walk walk(params.nest, frame.calls());
  do {
    for (std::ptrdiff_t i = 0; i < walk.size(); ++i) {
      const IntegerResult result = params.integer(LoadInteger(a, params.input_type, walk.at(1, i)),
                                                  LoadInteger(b, params.input_type, walk.at(2, i)));
      if (!result) return frame.Fail(InvalidArgument("integer division by zero"));
      StoreInteger(y, params.output_type, walk.at(0, i), *result);
    }
  } while (walk.Next());
}

}  // namespace

Status InferBinary(InferContext& context, TypeSet types, bool compares) {
  RONDO_TRY(context.ExpectInputs(2));
  RONDO_TRY(ExpectTypeIn(context, 0, types));
  RONDO_TRY(context.ExpectType(1, context.input(0).type));
  RONDO_ASSIGN(const Shape shape, Broadcast(context.input(0).shape, context.input(1).shape));
  return context.SetOutput(0, compares ? DType::kBool : context.input(0).type, shape);
}

void PrepareBinary(PrepareContext& context, SlopesRead slopes_read, BinaryParams& params) {
  params.nest = BroadcastNest(context);
  params.input_type = context.input(0).type;
  params.output_type = context.output(0).type;
  if (!IsReal(params.input_type)) context.UseForward(&IntegerForward);
  for (int i = 0; i < 2; ++i) {
    if (slopes_read == SlopesRead::kBothInputs ||
        (slopes_read == SlopesRead::kOtherInput && context.needs_gradient(1 - i))) {
      context.KeepInput(i);
    }
  }
}

}  // namespace rondo
