#include "sdk/training/teacher.h"

#include <array>
#include <cmath>

#include "base/checksum.h"
#include "ops/emitter.h"
#include "ops/loss/losses.h"
#include "sdk/model_access.h"
#include "sdk/training/model_identity.h"
#include "sdk/training/splice.h"

namespace rondo {
namespace {

// The teacher's graph for the student's samples, up to what the student's loss would take.
Result<TrainingGraph> GraphOfTeacher(const Model& model, const TrainingGraph& student,
                                     const TrainerOptions& options, bool logits) {
  // Without the rewrites for inference, which the whole graph gets if nothing trains.
  RONDO_ASSIGN(TrainingGraph teacher,
               BuildTrainingGraph(ModelAccess::Wrap(ModelAccess::GraphOf(model), nullptr),
                                  {.loss = Loss::kCustom,
                                   .trainable = "none",
                                   .sample_shapes = options.sample_shapes,
                                   .variable_lengths = options.variable_lengths,
                                   .stream = options.stream,
                                   .state = options.state,
                                   .calls = options.calls,
                                   .last_call_outputs = options.last_call_outputs,
                                   .custom_logits = logits}));
  const auto describe = [](const TrainingGraph& one) {
    std::string text = Format("%d at a time of", one.samples_per_call);
    for (const TensorInfo& input : one.inputs)
      text += Format(" %s%s", NameOf(input.type), WithoutOnes(input.shape).ToString().c_str());
    return text + " to " + WithoutOnes(one.outputs[0].shape).ToString();
  };
  if (describe(teacher) == describe(student)) return teacher;
  return InvalidArgument("it takes %s, but the model in training takes %s",
                         describe(teacher).c_str(), describe(student).c_str());
}

Status AddTeacher(TrainingGraph& training, const TrainerOptions& options, TensorId values) {
  const auto& teacher = TeacherAccess::ImplOf(*options.teacher);
  const LossOutput& output = training.outputs[0];
  if (output.loss == Loss::kCustom)
    return Unsupported("a `teacher` does not go with a custom loss");
  const bool has_classes = HasClassAxis(output.loss);
  const bool logits = has_classes || output.loss == Loss::kBinaryCrossEntropy;
  const Result<TrainingGraph> part = GraphOfTeacher(teacher.model, training, options, logits);
  RONDO_TRY(WithContext(part.status(), "the teacher"));

  Graph& graph = training.graph;
  const std::vector<TensorId> inputs(graph.main().inputs.begin(),
                                     graph.main().inputs.begin() + part->graph.input_count());
  TensorId taught = Splice(graph, part->graph, inputs);
  Emitter emit(graph, graph.main().nodes);
  const auto apply = [&](OpCode op, const Shape& shape, std::vector<TensorId> operands,
                         const Attributes& attributes = {}) {
    const TensorId id = graph.AddTensor({.name = "teacher", .shape = shape});
    emit.Add({op, std::move(operands), {id}, attributes});
    return id;
  };
  const auto scaled = [&](TensorId x, float factor) {
    const Shape shape = graph.tensors[x].shape;
    return apply(OpCode::kMul, shape, {x, emit.Float(factor)});
  };
  const int samples = training.samples_per_call;
  LossAttributes loss{.samples = samples, .columns = output.columns};
  const float temperature = logits ? teacher.temperature : 1;
  if (logits) {
    const Shape rows = {samples * output.rows, output.columns};
    taught = apply(OpCode::kReshape, rows, {taught, emit.Ints({rows[0], rows[1]})});
    taught = apply(has_classes ? OpCode::kSoftmax : OpCode::kLogistic, rows,
                   {scaled(taught, 1 / temperature)});
    values = scaled(values, 1 / temperature);
    loss.kind = has_classes ? LossKind::kCrossEntropy : LossKind::kBinaryCrossEntropy;
  }
  std::vector<TensorId> operands = {values, taught};
  if (output.rows_per_step > 0) {
    operands.push_back(inputs.back());
    loss.rows_per_step = output.rows_per_step;
  }
  const TensorId soft = apply(OpCode::kLoss, {samples}, operands, loss);
  const TensorId hard =
      apply(OpCode::kReshape, {samples}, {graph.main().outputs[0], emit.Ints({samples})});
  graph.main().outputs[0] = apply(
      OpCode::kAdd, {samples},
      {scaled(hard, 1 - teacher.weight), scaled(soft, teacher.weight * temperature * temperature)});
  training.has_teacher = true;
  return {};
}

}  // namespace

Result<Teacher> Teacher::From(const Model& model, float weight, float temperature) {
  if (!(weight > 0 && weight <= 1))
    return InvalidArgument("the teacher's weight must be above 0 and at most 1");
  if (!(temperature > 0 && std::isnormal(temperature * temperature)))
    return InvalidArgument("the teacher's temperature must be finite and positive");
  const std::array model_id = {IdOfModel(model)};
  const std::array settings = {weight, temperature};
  Checksum id;
  id.Add(std::as_bytes(std::span(model_id)));
  id.Add(std::as_bytes(std::span(settings)));
  return Teacher(std::make_shared<const Impl>(
      Impl{AddTeacher, model, weight, temperature, static_cast<std::uint32_t>(id.value()) | 1}));
}

}  // namespace rondo
