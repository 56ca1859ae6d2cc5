#include "ops/quantized/overlay.h"

#include <algorithm>
#include <cmath>

#include "ops/common/element.h"
#include "ops/merged_activation.h"
#include "ops/quantized/integer_op.h"
#include "ops/quantized/real_node.h"
#include "ops/registry.h"

namespace rondo::quantized {
namespace {

using enum OpCode;

struct Registration {
  OpCode op;
  const IntegerOp* kernel;
};

// A node takes the first that suits it. Besides these, each function of one code is a table.
constexpr Registration kIntegerOps[] = {
    {kAdd, &kBinaryOp},          {kAveragePool, &kPoolOp},
    {kConcat, &kConcatOp},       {kConv, &kConvOp},
    {kDense, &kDenseOp},         {kDepthwiseConv, &kDepthwiseOp},
    {kEqual, &kBinaryOp},        {kGreater, &kBinaryOp},
    {kGreaterEqual, &kBinaryOp}, {kLess, &kBinaryOp},
    {kLessEqual, &kBinaryOp},    {kLstm, &kLstmOp},
    {kMatMul, &kMatMulOp},       {kMaxPool, &kPoolOp},
    {kMaximum, &kBinaryOp},      {kMean, &kSumOp},
    {kMinimum, &kBinaryOp},      {kMul, &kBinaryOp},
    {kNotEqual, &kBinaryOp},     {kQuantize, &kRequantizeOp},
    {kSoftmax, &kSoftmaxOp},     {kSquaredDifference, &kBinaryOp},
    {kSub, &kBinaryOp},          {kSum, &kSumOp},
    {kTransposeConv, &kConvOp},  {kGru, &kGruOp},
    {kGru, &kWideGruOp},
};

// The usual ways from float32 to codes and back. The real ops take the others.
constexpr Registration kConversions[] = {{kQuantize, &kQuantizeOp}, {kDequantize, &kDequantizeOp}};

// The input whose type the outputs have.
int DataInput(OpCode op) { return op == kSelect ? 1 : 0; }

bool ChangesScales(const NodeView& concat) {
  if (!concat.has_output(0) || !HasOneScale(concat.output(0))) return false;
  bool changes = false;
  for (int i = 0; i < concat.input_count(); ++i) {
    if (!concat.has_input(i) || !HasOneScale(concat.input(i))) return false;
    changes |= *concat.input(i).quantization != *concat.output(0).quantization;
  }
  return changes;
}

// `shape` is null where there must be one scale, which is then positive.
Status CheckScales(const Quantization* quantization, DType type, const Shape* shape) {
  if (quantization == nullptr) return InvalidFile("has no scale and zero point");
  const int count = static_cast<int>(quantization->scales.size());
  const int axis = quantization->axis;
  const bool per_channel = shape != nullptr && axis >= 0 && axis < shape->rank();
  if (count == 0 || std::ssize(quantization->zero_points) != count ||
      (count > 1 && !(per_channel && count == (*shape)[axis]))) {
    return Unsupported("has %d scales, expected one%s", count, per_channel ? " per channel" : "");
  }
  const auto [lowest, highest] = LimitsOf(type);
  for (int i = 0; i < count; ++i) {
    const float scale = quantization->scales[i];
    if (!std::isfinite(scale) || scale < 0 || (scale == 0 && count == 1))
      return InvalidFile("has a scale that is not a positive number");
    const int zero = quantization->zero_points[i];
    if (zero < lowest || zero > highest)
      return InvalidFile("has the zero point %d, which is no %s", zero, NameOf(type));
  }
  return {};
}

Status CheckInputs(const NodeView& node) {
  const int data = DataInput(node.op());
  const DType type = node.input(data).type;
  const bool alike = KindOf(node.op()) != OpKind::kCompute;
  for (int i = 0; i < node.input_count(); ++i) {
    if (!node.has_input(i)) continue;
    const Tensor& input = node.input(i);
    if (IsFloating(input.type) || (alike && i > data)) RONDO_TRY(node.ExpectType(i, type));
    Status status;
    if (i == TraitsOf(node.op()).activation_input && MergedActivationOf(node)) {
      if (SizeOf(type) != 1) return Unsupported("only 8-bit codes have tables");
      status = CheckScales(input.quantization.get(), type, nullptr);
    } else if (IsCodeType(input.type) || (StandsForReals(node, i) && input.quantization)) {
      status =
          CheckScales(input.quantization.get(), input.type, i == data ? nullptr : &input.shape);
    }
    RONDO_TRY(WithContext(status, "input %d", i));
  }
  return {};
}

DType OutputType(const NodeView& node, int output) {
  if (node.op() == kQuantize) return node.attributes<TypeAttributes>().type;
  if (node.op() == kGru) return DType::kInt16;
  if (node.op() != kLstm || output != RecurrentOutput::kCell)
    return node.input(DataInput(node.op())).type;
  return DType::kInt16;
}

const IntegerOp* FirstThatSuits(std::span<const Registration> entries, const NodeView& node) {
  for (const Registration& entry : entries) {
    if (entry.op == node.op() && entry.kernel->suits(node)) return entry.kernel;
  }
  return nullptr;
}

// Null if the node has to compute in reals.
const IntegerOp* KernelOf(const NodeView& node) {
  if (!UnaryFunctionOf(node)) return FirstThatSuits(kIntegerOps, node);
  return kLookupOp.suits(node) ? &kLookupOp : nullptr;
}

}  // namespace

bool ComputesOnCodes(const NodeView& node) {
  const int data = DataInput(node.op());
  if (!node.has_input(data) || !HoldsCodes(node.input(data))) return false;
  if (node.op() == kConcat) return ChangesScales(node);
  if (node.op() == kDequantize) return false;
  if (node.op() != kQuantize) return true;
  return IsCodeType(node.attributes<TypeAttributes>().type) && HasOneScale(node.input(0)) &&
         node.has_output(0) && HasOneScale(node.output(0));
}

Status Infer(InferContext& context) {
  RONDO_TRY(CheckInputs(context));
  RealNode real(context);
  const OpDef* def = Float32Ops()[real.node.op].def;
  InferContext real_context(real.tensors, real.node);
  RONDO_TRY(def->infer(real_context));
  if (!real_context.complete()) return {};  // The engine reports this.
  for (int i = 0; i < context.output_count(); ++i) {
    if (!context.has_output(i)) continue;
    DType type = real_context.output(i).type;
    if (IsFloating(type)) {
      type = OutputType(context, i);
      RONDO_TRY(WithContext(CheckScales(context.output(i).quantization.get(), type, nullptr),
                            "output %d", i));
    }
    RONDO_TRY(context.SetOutput(i, type, real_context.output(i).shape));
  }
  // An op's Suits may count on an output.
  bool has_output = false;
  for (int i = 0; i < context.output_count(); ++i) has_output |= context.has_output(i);
  if (!has_output || !context.complete() || KernelOf(context) != nullptr) return {};
  for (int i = 0; i < real_context.input_count(); ++i) {
    if (context.has_input(i) && StandsForReals(context, i) && !context.input(i).quantization)
      return InvalidFile("input %d has no scale and zero point", i);
  }
  context.SpellOut(&SpellInReals);
  return {};
}

Status Prepare(PrepareContext& context, void* params, const OpDef& real) {
  if (!ComputesOnCodes(context)) {
    const IntegerOp* conversion = FirstThatSuits(kConversions, context);
    return (conversion != nullptr ? conversion->prepare : real.prepare)(context, params);
  }
  const IntegerOp* kernel = KernelOf(context);
  if (kernel == nullptr) return Unsupported("has no kernel for quantised tensors of this form");
  return kernel->prepare(context, params);
}

Overlay::Overlay(const OpEntry* real, decltype(OpDef::infer) infer,
                 decltype(OpDef::prepare) prepare) {
  constexpr OpCode kOwnRules[] = {kCast, kFill, kRange, kRnn};
  for (int i = 0; i < kCount; ++i) {
    const auto op = static_cast<OpCode>(i);
    OpEntry& entry = entries_[i] = real[i];
    const bool computes = entry.kind == OpKind::kElementwise || entry.kind == OpKind::kCompute;
    if (entry.def == nullptr || !(computes || op == kConcat) ||
        std::count(std::begin(kOwnRules), std::end(kOwnRules), op) > 0) {
      continue;
    }
    defs_[i] = *entry.def;
    defs_[i].infer = infer;
    defs_[i].prepare = prepare;
    defs_[i].params_size = std::max(entry.def->params_size, kLookupOp.params_size);
    entry.def = &defs_[i];
  }
  for (const auto entries : {std::span<const Registration>(kIntegerOps), {kConversions}}) {
    for (const auto& [op, kernel] : entries) {
      std::size_t& size = defs_[static_cast<int>(op)].params_size;
      size = std::max(size, kernel->params_size);
    }
  }
}

}  // namespace rondo::quantized
