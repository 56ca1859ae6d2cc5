#include "ops/recurrent/plan.h"

#include <algorithm>
#include <cstdint>

#include "ops/linear/low_rank_operands.h"

#if RONDO_COMPILER
namespace rondo::recurrent {
namespace {

namespace in = RecurrentInput;
namespace out = RecurrentOutput;

Status CheckOperands(const InferContext& context, int steps, int batch, int units) {
  const int gate_width = GateCount(context.op()) * units;
  const int features = context.input(in::kX).shape[2];
  RONDO_TRY(context.ExpectShape(in::kInputWeights, {gate_width, features}));
  RONDO_TRY(context.ExpectShape(in::kRecurrentWeights, {gate_width, units}));
  RONDO_TRY(context.ExpectShape(in::kInputBias, {gate_width}));
  RONDO_TRY(context.ExpectShape(in::kRecurrentBias, {gate_width}));
  RONDO_TRY(context.ExpectShape(in::kPeepholes, {3 * units}));
  for (const int index : {in::kInitialState, in::kInitialCell}) {
    if (!context.has_input(index) || context.input(index).shape == Shape{1, units}) continue;
    RONDO_TRY(context.ExpectShape(index, {batch, units}));
  }
  const bool batch_first = context.attributes<RecurrentAttributes>().batch_first;
  RONDO_TRY(
      context.ExpectShape(in::kMask, batch_first ? Shape{batch, steps} : Shape{steps, batch}));
  RONDO_TRY(context.ExpectShape(in::kLengths, {batch}));
  if constexpr (kHasAdapters) {
    RONDO_TRY(ExpectAdapter(context, kInputAdapter, gate_width, features));
    RONDO_TRY(ExpectAdapter(context, kRecurrentAdapter, gate_width, units));
  }
  for (int index = 0; index < context.input_count(); ++index) {
    if (!context.has_input(index)) continue;
    if (index == in::kInputWeights || index == in::kRecurrentWeights) {
      RONDO_TRY(ExpectWeights(context, index));
      continue;
    }
    if (index == in::kLengths && context.input(index).type == DType::kInt64) continue;
    RONDO_TRY(context.ExpectType(index, index == in::kLengths ? DType::kInt32
                                        : index == in::kMask  ? DType::kBool
                                                              : DType::kFloat32));
  }
  if (context.op() != OpCode::kLstm &&
      (context.has_input(in::kInitialCell) || context.has_input(in::kPeepholes) ||
       context.has_output(out::kCell))) {
    return InvalidFile("has a cell state or peepholes, which only an LSTM takes");
  }
  return {};
}

void DescribeCell(const PrepareContext& context, Plan& plan) {
  const auto attributes = context.attributes<RecurrentAttributes>();
  const int units = context.input(in::kRecurrentWeights).shape[1];
  plan.kind = context.op() == OpCode::kGru    ? CellKind::kGru
              : context.op() == OpCode::kLstm ? CellKind::kLstm
                                              : CellKind::kRnn;
  plan.cell = {.units = units,
               .gate = kernels::Gate::Of(attributes.gate, attributes.clip),
               .candidate = kernels::Gate::Of(attributes.candidate, attributes.clip),
               .update_admits = attributes.update_admits,
               .output = kernels::Gate::Of(attributes.output),
               .memory_clip = attributes.cell_clip,
               .derives_forget = attributes.coupling == GateCoupling::kForgetFromInput,
               .derives_input = attributes.coupling == GateCoupling::kInputFromForget};
  plan.gate_width = plan.shifted_gates = GateCount(context.op()) * units;
  plan.state_width = context.op() == OpCode::kLstm ? 2 * units : units;
  plan.record_width = context.op() == OpCode::kRnn ? units : plan.gate_width + units;
  plan.kept_pitch = plan.record_width + plan.state_width;
  // The weight gradients read down the records' columns, which must not share a few cache sets.
  if (plan.kept_pitch % 64 == 0) plan.kept_pitch += 16;
  plan.stages[0].width = plan.gate_width;
  plan.input_rank = AdapterRank(context, kInputAdapter);
  plan.recurrent_rank = AdapterRank(context, kRecurrentAdapter);
  if (context.op() != OpCode::kGru) return;
  if (attributes.reset_after) {
    plan.shifted_gates = 2 * units;
  } else {
    plan.stage_count = 2;
    plan.stages = {Stage{0, 2 * units}, Stage{2 * units, units}};
  }
}

bool IsZero(const PrepareContext& context, int index) {
  if (!context.has_input(index)) return true;
  const Tensor& tensor = context.input(index);
  return tensor.is_constant() && std::all_of(tensor.data.view().begin(), tensor.data.view().end(),
                                             [](std::byte byte) { return byte == std::byte{0}; });
}

// Whether the calls can count as more rows of the batch, which needs every operand to have one
// stride from each row to the next.
bool CanFoldCalls(const PrepareContext& context, const Plan& plan, bool batch_first) {
  if (!context.per_call(in::kX) || (plan.batch > 1 && !batch_first)) return false;
  for (const int index : {in::kInputWeights, in::kRecurrentWeights, in::kInputBias,
                          in::kRecurrentBias, in::kPeepholes}) {
    if (context.per_call(index)) return false;
  }
  for (int index = kInputAdapter; kHasAdapters && index < context.input_count(); ++index) {
    if (context.per_call(index)) return false;
  }
  if (plan.batch == 1) return true;
  for (const int index : {in::kInitialState, in::kInitialCell, in::kMask, in::kLengths}) {
    // Either every row has its own, or any one row stands for all.
    if (!context.has_input(index) || IsZero(context, index)) continue;
    if (context.per_call(index) != (context.input(index).shape[0] > 1)) return false;
  }
  return true;
}

// Returns whether the calls are folded into the batch.
bool LocateOperands(const PrepareContext& context, Plan& plan) {
  const auto attributes = context.attributes<RecurrentAttributes>();
  const Shape& x = context.input(in::kX).shape;
  plan.steps = x[attributes.time_axis()];
  plan.batch = x[attributes.batch_axis()];
  plan.features = x[2];
  plan.reverse = attributes.reverse;
  plan.masked_output = attributes.masked_output;
  plan.has_mask = context.has_input(in::kMask);
  plan.has_lengths = context.has_input(in::kLengths);
  plan.wide_lengths = plan.has_lengths && context.input(in::kLengths).type == DType::kInt64;
  plan.starts_at_zero = IsZero(context, in::kInitialState);

  plan.positions = attributes.batch_first || plan.batch == 1 ? Positions{0, plan.steps, 1}
                                                             : Positions{0, 1, plan.batch};
  if (plan.reverse) {
    plan.positions.start = (plan.steps - 1) * plan.positions.step_stride;
    plan.positions.step_stride = -plan.positions.step_stride;
  }
  const bool folds = CanFoldCalls(context, plan, attributes.batch_first);
  const auto rows_differ = [&](int index) {
    return folds ? context.per_call(index) : context.has_input(index);
  };
  const auto state_stride = [&](int index) {
    return rows_differ(index) && context.input(index).shape[0] == plan.batch ? plan.units() : 0;
  };
  plan.mask_positions = plan.positions;
  if (!rows_differ(in::kMask)) plan.mask_positions.row_stride = 0;
  plan.lengths_stride = rows_differ(in::kLengths) ? 1 : 0;
  plan.hidden_stride = state_stride(in::kInitialState);
  plan.memory_stride = state_stride(in::kInitialCell);
  return folds;
}

void DivideWork(const PrepareContext& context, std::int64_t rows, bool cached, Plan& plan) {
  // A few rows keep their records in the L1 cache. Weights too large for L2 want many rows instead,
  // to share the cost of fetching them. Without caches, neither matters, and memory does.
  const std::int64_t cached_floats =
      context.target().second_cache_bytes / std::int64_t{sizeof(float)};
  const bool large = std::int64_t{plan.gate_width} * plan.units() > cached_floats / 4;
  const int slice = !cached ? 1 : large ? kMaxSlice : 8;
  // Eight rows make an efficient projection on their own, and are then read in place.
  const int chunk_rows = !cached || rows >= 8 ? 1 : 32;
  const int gradient_rows = !cached ? 16 : 256;

  plan.slice = static_cast<int>(std::clamp<std::int64_t>(rows, 1, slice));
  plan.stretch = std::max(plan.steps, 1);
  if (context.policy().stretch > 0) plan.stretch = std::min(plan.stretch, context.policy().stretch);
  plan.chunk = std::clamp(chunk_rows / plan.slice, 1, plan.stretch);
  plan.gradient_chunk = std::clamp(gradient_rows / plan.slice, 1, plan.stretch);
  plan.fetches_records =
      cached && context.has_backward() &&
      (plan.recomputes() ? plan.slice : rows) * plan.stretch > cached_floats / plan.kept_pitch;
}

template <class T>
void PlanGradients(const PrepareContext& context, Plan& plan) {
  const auto packing = [&](int weights, int width) -> kernels::Packing {
    if (!context.packs_weights() || !context.needs_gradient(weights)) return {};
    const kernels::Packing chosen = kernels::ChoosePacking<T>(
        plan.gate_width, width, plan.gradient_chunk * plan.slice, context.target());
    return chosen.operands != kernels::Operands::kFloat32 ? chosen : kernels::Packing{};
  };
  plan.hidden_packing = packing(in::kRecurrentWeights, plan.units());
  plan.inputs_packing = packing(in::kInputWeights, plan.features);
}

// Hands out parts of one buffer, each aligned like the buffer.
class Carver {
 public:
  explicit Carver(std::size_t element_size) : element_size_(element_size) {}

  std::uint32_t Take(std::size_t rows, std::size_t width) {
    const auto offset = static_cast<std::uint32_t>(size_);
    const std::size_t line = kArenaAlignment / element_size_;
    size_ = SaturatingAdd(size_,
                          SaturatingAdd(SaturatingMultiply(rows, width), line - 1) / line * line);
    return offset;
  }
  int Finish(PrepareContext& context, BufferKind kind) const {
    return context.AddBuffer(kind, SaturatingMultiply(size_, element_size_));
  }

 private:
  std::size_t element_size_;
  std::size_t size_ = 0;
};

ScratchLayout LayOutScratch(PrepareContext& context, const Plan& plan, std::size_t element_size,
                            BufferKind kind) {
  const bool backward = kind == BufferKind::kBackwardScratch;
  const bool recomputes = context.has_backward() && plan.recomputes();
  const int chunk = backward ? plan.gradient_chunk : plan.chunk;
  const bool gathers = backward ? plan.slice > 1 || plan.is_masked() : plan.slice > 1 && chunk > 1;
  Carver carver(element_size);
  ScratchLayout layout;
  layout.recurrent = carver.Take(plan.slice, plan.gate_width);
  layout.state = carver.Take(plan.slice, plan.state_width);
  layout.inputs = carver.Take(gathers ? chunk * plan.slice : 0, plan.features);
  if (backward) {
    layout.records =
        carver.Take(recomputes ? SaturatingMultiply(plan.stretch, plan.slice) : 0, plan.kept_pitch);
    if constexpr (kernels::kForLargeCores)
      layout.packed = carver.Take(1, std::max(plan.hidden_packing.size, plan.inputs_packing.size));
    layout.state_gradient = carver.Take(plan.slice, plan.state_width);
  } else if (!context.has_backward() || recomputes) {
    layout.records = carver.Take(chunk * plan.slice, plan.record_width);
  }
  layout.buffer = carver.Finish(context, kind);
  return layout;
}

void KeepInputs(PrepareContext& context, const Plan& plan) {
  const auto keep = [&](int index, bool needed) {
    if (context.has_input(index) && (needed || plan.recomputes())) context.KeepInput(index);
  };
  keep(in::kX, context.needs_gradient(in::kInputWeights) || plan.input_rank > 0);
  keep(in::kInputWeights, context.needs_gradient(in::kX));
  for (const int index : {in::kInputBias, in::kRecurrentBias}) keep(index, false);
  for (const int index : {in::kRecurrentWeights, in::kMask, in::kLengths, in::kPeepholes})
    keep(index, true);
  for (int index = kInputAdapter; kHasAdapters && index < context.input_count(); ++index)
    keep(index, true);
}

}  // namespace

Status Infer(InferContext& context) {
  RONDO_TRY(context.ExpectInputs(3, (kHasAdapters ? kRecurrentAdapter + 2 : in::kCount) - 3));
  const Shape& x = context.input(in::kX).shape;
  if (x.rank() != 3 || x[2] == 0) {
    return InvalidFile("the input has shape %s, expected steps, a batch and features",
                       x.ToString().c_str());
  }
  const Shape& weights = context.input(in::kRecurrentWeights).shape;
  if (weights.rank() != 2 || weights.size() == 0) {
    return InvalidFile("the recurrent weights have shape %s, expected [%d * units,units]",
                       weights.ToString().c_str(), GateCount(context.op()));
  }
  const auto attributes = context.attributes<RecurrentAttributes>();
  for (const Activation& activation : {attributes.gate, attributes.candidate, attributes.output}) {
    if (activation.kind > ActivationKind::kSoftplus) {
      return Unsupported("has the unknown activation %d", static_cast<int>(activation.kind));
    }
  }
  const int units = weights[1];
  const int batch = x[attributes.batch_axis()];
  RONDO_TRY(CheckOperands(context, x[attributes.time_axis()], batch, units));
  RONDO_TRY(context.SetOutput(out::kSequence, DType::kFloat32, {x[0], x[1], units}));
  RONDO_TRY(context.SetOutput(out::kState, DType::kFloat32, {batch, units}));
  return context.SetOutput(out::kCell, DType::kFloat32, {batch, units});
}

template <class T>
void MakePlan(PrepareContext& context, Plan& plan) {
  DescribeCell(context, plan);
  const bool folds = LocateOperands(context, plan);
  if (folds) context.TakeAllCalls();
  plan.folds_calls = folds && context.max_calls() > 1;
  const std::int64_t rows = std::int64_t{plan.batch} * (folds ? context.max_calls() : 1);
  DivideWork(context, rows,
             kernels::kForLargeCores && std::is_same_v<T, float> && context.target().has_caches,
             plan);

  const std::int64_t chunks = (plan.steps + plan.chunk - 1) / plan.chunk;
  plan.input_weights =
      PackedInput::PlanWeights<T>(context, in::kInputWeights, 0, plan.chunk * plan.slice,
                                  plan.gate_width, plan.features, chunks);
  for (int i = 0; i < plan.stage_count; ++i) {
    Stage& stage = plan.stages[i];
    stage.forward = PackedInput::PlanWeights<T>(context, in::kRecurrentWeights, stage.first,
                                                plan.slice, stage.width, plan.units(), plan.steps);
    if (!context.has_backward()) continue;
    stage.backward = PackedInput::Plan<T>(context, in::kRecurrentWeights, plan.slice, plan.units(),
                                          stage.width, plan.steps);
  }

  plan.scratch = LayOutScratch(context, plan, sizeof(T), BufferKind::kScratch);
  if (!context.has_backward()) return;
  if constexpr (kernels::kForLargeCores) PlanGradients<T>(context, plan);
  plan.backward_scratch = LayOutScratch(context, plan, sizeof(T), BufferKind::kBackwardScratch);
  const std::size_t call_bytes =
      SaturatingMultiply(SaturatingMultiply(plan.saved_width(), sizeof(T)), plan.batch);
  plan.saved = folds ? context.AddBuffer(BufferKind::kSaved,
                                         SaturatingMultiply(call_bytes, context.max_calls()))
                     : context.AddBuffer(BufferKind::kSavedPerCall, call_bytes);
  KeepInputs(context, plan);
}

template void MakePlan<float>(PrepareContext&, Plan&);
template void MakePlan<double>(PrepareContext&, Plan&);

}  // namespace rondo::recurrent
#endif  // RONDO_COMPILER
