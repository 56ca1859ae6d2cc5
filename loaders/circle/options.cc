#include "loaders/circle/options.h"

#include <bit>

#include "base/built_ops.h"
#include "ops/elementwise/fake_quant.h"

namespace rondo::circle {
namespace {

constexpr bool IsOpBuilt(OpCode op) {
  bool built = false;
#define RONDO_OP(id, name, kind) built |= IsBuilt(name) && op == OpCode::k##id;
#define RONDO_ENGINE_OP RONDO_OP
#include "ops/op_list.inc"
#undef RONDO_OP
#undef RONDO_ENGINE_OP
  return built;
}

// The larger visitors do nothing in a build without their ops, which the engine then refuses.
constexpr bool kHasWindows = IsBuilt("CONV_2D") || IsBuilt("DEPTHWISE_CONV_2D") ||
                             IsBuilt("TRANSPOSE_CONV") || IsBuilt("AVERAGE_POOL_2D") ||
                             IsBuilt("MAX_POOL_2D");

// The small reader goes further, and visits the options of no op that is left out.
template <class... Ops>
constexpr bool Visits(Ops... ops) {
  return RONDO_SMALL_READER == 0 || (IsOpBuilt(ops) || ...);
}

// A field that says the opposite of `value`.
void Inverted(bool& value, FieldCodec& codec, bool fallback = false) {
  bool opposite = !value;
  codec.Bool(opposite, fallback);
  value = !opposite;
}

void VisitWindow(Code code, Options& options, FieldCodec& codec) {
  if constexpr (!kHasWindows) return;
  enum class FilePadding : std::uint8_t { kSame, kValid };
  auto window = options.attributes.as<WindowAttributes>();
  auto padding = window.padding == Padding::kSame ? FilePadding::kSame : FilePadding::kValid;
  codec.Enum(padding, FilePadding::kValid);
  window.padding = padding == FilePadding::kSame ? Padding::kSame : Padding::kValid;
  // Files put the width first.
  codec.Int(window.stride[1]);
  codec.Int(window.stride[0]);
  const bool dilates = code == Code::kConv || code == Code::kDepthwiseConv;
  if (code == Code::kDepthwiseConv) codec.Int(options.count);
  if (!dilates && code != Code::kTransposeConv) {
    codec.Int(window.size[1]);
    codec.Int(window.size[0]);
  }
  codec.Byte(options.activation);
  if (dilates) {
    codec.Int(window.dilation[1], 1);
    codec.Int(window.dilation[0], 1);
  }
  options.attributes = window;
}

void VisitCell(Code code, Options& options, FieldCodec& codec) {
  if constexpr (!IsBuilt("LSTM") && !IsBuilt("RNN")) return;
  auto cell = options.attributes.as<RecurrentAttributes>();
  if (code == Code::kSequenceRnn || code == Code::kBidirectionalRnn) {
    Inverted(cell.batch_first, codec);
  }
  codec.Byte(options.activation);
  if (code == Code::kLstm || code == Code::kSequenceLstm || code == Code::kBidirectionalLstm) {
    float projection_clip = 0;
    codec.Float(cell.cell_clip);
    codec.Float(projection_clip);
  }
  if (code == Code::kBidirectionalRnn || code == Code::kBidirectionalLstm) {
    codec.Bool(options.merges_directions);
  }
  if (code == Code::kBidirectionalLstm) Inverted(cell.batch_first, codec, true);
  if (code == Code::kSequenceLstm) Inverted(cell.batch_first, codec);
  if (code == Code::kLstm) codec.Byte(options.variant);
  codec.Bool(options.asymmetric_inputs);
  if (code == Code::kSequenceLstm) codec.Byte(options.variant);
  options.attributes = cell;
}

void VisitSlice(Attributes& attributes, FieldCodec& codec) {
  auto slice = attributes.as<StridedSliceAttributes>();
  for (int* mask : {&slice.begin_mask, &slice.end_mask, &slice.ellipsis_mask, &slice.new_axis_mask,
                    &slice.shrink_axis_mask}) {
    codec.Int(*mask);
  }
  attributes = slice;
}

void VisitOne(int& value, FieldCodec& codec) { codec.Int(value); }
void VisitOne(bool& value, FieldCodec& codec) { codec.Bool(value); }
void VisitOne(float& value, FieldCodec& codec) { codec.Float(value); }

void VisitMember(Mark /*mark*/, Attributes& /*attributes*/, FieldCodec& /*codec*/) {}

template <class A, class T>
void VisitMember(T A::*member, Attributes& attributes, FieldCodec& codec) {
  auto typed = attributes.as<A>();
  VisitOne(typed.*member, codec);
  attributes = typed;
}

// The rest of a line of builtin_list.inc.
template <class... Members>
void VisitMembers(Attributes& attributes, FieldCodec& codec, Members... members) {
  (VisitMember(members, attributes, codec), ...);
}

}  // namespace

void FieldCodec::Bool(bool& value, bool fallback) {
  value = Field(static_cast<int>(value), 1, static_cast<int>(fallback)) != 0;
}

void FieldCodec::Float(float& value) {
  value = std::bit_cast<float>(Field(std::bit_cast<int>(value), 4, 0));
}

int FieldCodec::Bounded(int value, int last) {
  value = Field(value, 1, 0);
  if (value >= 0 && value <= last) return value;
  Fail();
  return 0;
}

void VisitBuiltinOptions(Code code, Options& options, FieldCodec& codec) {
  Attributes& attributes = options.attributes;
  switch (code) {
#define RONDO_BUILTIN(id, number, table, op, ...)         \
  __VA_OPT__(case Code::k##id                             \
             : if constexpr (!Visits(OpCode::op)) return; \
             return VisitMembers(attributes, codec, __VA_ARGS__);)
#include "loaders/circle/builtin_list.inc"
#undef RONDO_BUILTIN
    case Code::kConv:
    case Code::kDepthwiseConv:
    case Code::kTransposeConv:
    case Code::kAveragePool:
    case Code::kMaxPool:
    case Code::kL2Pool:
      return VisitWindow(code, options, codec);
    case Code::kLstm:
    case Code::kSequenceLstm:
    case Code::kBidirectionalLstm:
    case Code::kRnn:
    case Code::kSequenceRnn:
    case Code::kBidirectionalRnn:
      return VisitCell(code, options, codec);
    case Code::kGru:
      // The third field, time_major, is false in real files although their data is time first.
      codec.Byte(options.activation);
      return codec.Bool(options.returns_sequence);
    case Code::kFullyConnected:
      codec.Byte(options.activation);
      codec.Byte(options.variant);
      VisitMember(&DenseAttributes::keep_dims, attributes, codec);
      return codec.Bool(options.asymmetric_inputs);
    case Code::kBatchMatMul:
      if constexpr (!Visits(OpCode::kMatMul)) return;
      VisitMember(&MatMulAttributes::transpose_a, attributes, codec);
      VisitMember(&MatMulAttributes::transpose_b, attributes, codec);
      return codec.Bool(options.asymmetric_inputs);
    case Code::kAdd:
    case Code::kSub:
    case Code::kMul:
    case Code::kDiv:
    case Code::kL2Normalization:
      return codec.Byte(options.activation);
    case Code::kInstanceNorm:
      if constexpr (!Visits(OpCode::kInstanceNorm)) return;
      VisitMember(&NormAttributes::epsilon, attributes, codec);
      return codec.Byte(options.activation);
    case Code::kCast:
      codec.Byte(options.input_type);
      [[fallthrough]];
    case Code::kArgMax:
    case Code::kArgMin:
    case Code::kShape:
      return codec.Byte(options.output_type);
    case Code::kStridedSlice:
      if constexpr (!Visits(OpCode::kStridedSlice)) return;
      VisitSlice(attributes, codec);
      return codec.Byte(options.variant);
    case Code::kSplit:
    case Code::kSplitV:
      return codec.Int(options.count);
    case Code::kConcatenation:
      if constexpr (!Visits(OpCode::kConcat)) return;
      VisitMember(&AxisAttributes::axis, attributes, codec);
      return codec.Byte(options.activation);
    case Code::kPack:
    case Code::kUnpack:
      codec.Int(options.count);
      [[fallthrough]];
    case Code::kOneHot:
      return VisitMember(&AxisAttributes::axis, attributes, codec);
    case Code::kMirrorPad: {
      if constexpr (!Visits(OpCode::kPad)) return;
      bool symmetric = attributes.as<PadAttributes>().mode == PadMode::kSymmetric;
      codec.Bool(symmetric);
      attributes = PadAttributes{symmetric ? PadMode::kSymmetric : PadMode::kReflect};
      return;
    }
    case Code::kWhile:
    case Code::kIf:
      codec.Int(options.subgraphs[0]);
      return codec.Int(options.subgraphs[1]);
    case Code::kCallOnce:
      return codec.Int(options.subgraphs[0]);
    default:
      return;
  }
}

bool KnowsCustomOptions(OpCode op) { return IsOpBuilt(op); }

void VisitCustomOptions(OpCode op, int version, Attributes& attributes, FieldCodec& codec) {
  switch (op) {
    case OpCode::kGru:
    case OpCode::kLstm:
    case OpCode::kRnn: {
      auto cell = attributes.as<RecurrentAttributes>();
      for (Activation* activation : {&cell.gate, &cell.candidate, &cell.output}) {
        codec.Enum(activation->kind, ActivationKind::kSoftplus);
        codec.Float(activation->alpha);
        codec.Float(activation->beta);
      }
      codec.Float(cell.clip);
      codec.Float(cell.cell_clip);
      for (bool* flag : {&cell.batch_first, &cell.reverse, &cell.reset_after}) codec.Bool(*flag);
      codec.Enum(cell.masked_output, MaskedOutput::kPrevious);
      codec.Enum(cell.coupling, GateCoupling::kInputFromForget);
      if (version >= 2) codec.Bool(cell.update_admits);
      attributes = cell;
      return;
    }
    case OpCode::kInstanceNorm:
    case OpCode::kLayerNorm:
      if constexpr (!Visits(OpCode::kInstanceNorm, OpCode::kLayerNorm)) return;
      VisitMember(&NormAttributes::axis, attributes, codec);
      VisitMember(&NormAttributes::epsilon, attributes, codec);
      return VisitMember(&NormAttributes::epsilon_outside_root, attributes, codec);
    case OpCode::kConv:
    case OpCode::kDepthwiseConv:
    case OpCode::kTransposeConv:
    case OpCode::kAveragePool:
    case OpCode::kMaxPool: {
      if constexpr (!kHasWindows) return;
      auto window = attributes.as<WindowAttributes>();
      for (auto* pair : {&window.stride, &window.dilation, &window.size, &window.pad_before,
                         &window.pad_after}) {
        for (int& value : *pair) codec.Int(value);
      }
      codec.Enum(window.padding, Padding::kExplicit);
      codec.Bool(window.ceil_mode);
      codec.Bool(window.count_padding);
      attributes = window;
      return;
    }
    case OpCode::kPad: {
      if constexpr (!Visits(OpCode::kPad)) return;
      auto pad = attributes.as<PadAttributes>();
      codec.Enum(pad.mode, PadMode::kEdge);
      attributes = pad;
      return;
    }
    case OpCode::kFakeQuant:
      if constexpr (!IsBuilt("FAKE_QUANT")) return;
      return VisitMembers(attributes, codec, &GridAttributes::scale, &GridAttributes::zero_point,
                          &GridAttributes::lowest, &GridAttributes::highest);
    case OpCode::kDft:
    case OpCode::kStft:
      if constexpr (!Visits(OpCode::kDft, OpCode::kStft)) return;
      return VisitMembers(attributes, codec, &DftAttributes::inverse, &DftAttributes::onesided);
    case OpCode::kGather:
      if constexpr (!Visits(OpCode::kGather)) return;
      return VisitMembers(attributes, codec, &GatherAttributes::axis,
                          &GatherAttributes::batch_dims);
    case OpCode::kStridedSlice:
      if constexpr (!Visits(OpCode::kStridedSlice)) return;
      return VisitSlice(attributes, codec);
    default:
      return;
  }
}

}  // namespace rondo::circle
