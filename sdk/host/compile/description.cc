#include "sdk/host/compile/description.h"

#include <algorithm>

#include "base/error.h"
#include "sdk/host/compile/spelling.h"
#include "sdk/training/options.h"

namespace rondo::emit {
namespace {

const char* SpellBool(bool value) { return value ? "true" : "false"; }

// The states are the program's last outputs.
std::string AddStates(const Program& program, const std::vector<Variable>& states,
                      const std::vector<std::size_t>& offsets, const std::string& name,
                      Tables& tables) {
  std::vector<std::string> entries;
  for (std::size_t i = 0; i < states.size(); ++i) {
    const Tensor& initial = states[i].initial;
    const bool zeros = std::ranges::all_of(initial.data.view(),
                                           [](std::byte byte) { return byte == std::byte{0}; });
    const std::string values = zeros
                                   ? "nullptr"
                                   : tables.AddArray(CTypeOf(initial.type), LayoutOf(initial.type),
                                                     initial.data.view(), Quoted(states[i].name));
    const ProgramPort& next = program.outputs[program.outputs.size() - states.size() + i];
    entries.push_back(Format("{%zu, %zu, %s, %s, %s}", offsets[i], initial.byte_size(),
                             values.c_str(), tables.AddOperand(next.value).c_str(),
                             SpellBool(initial.type == DType::kFloat32)));
  }
  return tables.AddList("firmware::State", name, entries, 28);
}

Result<std::string> DescribeInference(const FirmwarePlan& plan, Tables& tables) {
  RONDO_TRY(tables.Use(plan.run));
  RONDO_ASSIGN(const std::string steps, tables.AddSteps(Phase::kForward, "kRunSteps"));
  std::vector<std::string> outputs;
  for (const ProgramPort& port : std::span(plan.run.outputs).first(plan.outputs.size()))
    outputs.push_back(Format("{%s, %zu}", tables.AddOperand(port.value).c_str(), port.bytes));
  std::string defaults;
  for (const auto& [input, value] : plan.defaults) {
    defaults += Format("constexpr auto* kDefault%zu = %s;\n", input,
                       tables
                           .AddArray(CTypeOf(value.type), LayoutOf(value.type), value.data.view(),
                                     Quoted(plan.inputs[input].name))
                           .c_str());
  }
  return defaults + "constexpr firmware::Inference kInference = {" +
         Joined({steps, tables.AddList("firmware::Output", "kRunOutputs", outputs, 16),
                 AddStates(plan.run, plan.states, plan.layout.run_states, "kRunStates", tables),
                 std::to_string(plan.run.max_loop_work)}) +
         "};\n";
}

std::string AddLossPorts(const FirmwarePlan::Training& training, const std::string& name,
                         Tables& tables) {
  const TrainingGraph& graph = training.graph;
  std::vector<std::string> entries;
  for (const LossOutput& output : graph.outputs) {
    const ProgramPort& port = training.program.outputs[entries.size()];
    const bool labelled = IsCrossEntropy(output.loss);
    entries.push_back(
        Format("{%s, %s, %zu, %s, Enum{%d}, %d, %d, %s}", tables.AddOperand(port.value).c_str(),
               tables.AddOperand(port.gradient).c_str(),
               training.feeds.size() - graph.targets.size() + std::max(output.target, 0),
               SpellBool(labelled), labelled ? static_cast<int>(KindOfLoss(output.loss)) : 0,
               output.rows_per_step > 0 ? output.rows_per_step : output.rows, output.columns,
               SpellBool(output.rows_per_step > 0)));
  }
  return tables.AddList("firmware::LossPort", name, entries, 44);
}

// The initialiser of a firmware::Training. Its tables' names start with `prefix`.
Result<std::string> DescribeTraining(const FirmwarePlan& plan,
                                     const FirmwarePlan::Training& training,
                                     const std::string& prefix, Tables& tables) {
  const auto& [options, graph, program, feeds, stretch] = training;
  RONDO_TRY(tables.Use(program));
  RONDO_ASSIGN(const std::string forward,
               tables.AddSteps(Phase::kForward, prefix + "ForwardSteps"));
  RONDO_ASSIGN(const std::string backward,
               tables.AddSteps(Phase::kBackward, prefix + "BackwardSteps"));
  RONDO_ASSIGN(const std::string optimize,
               tables.AddSteps(Phase::kOptimize, prefix + "OptimizeSteps"));
  std::vector<std::string> entries;
  for (const TensorInfo& feed : feeds) {
    entries.push_back(Format("{%zu, %zu}", feed.shape.size() * SizeOf(feed.type),
                             plan.layout.staging[entries.size()]));
  }
  std::vector<std::byte> weights;
  for (const Parameter& parameter : graph.graph.parameters)
    std::ranges::copy(graph.graph.tensors[parameter.tensor].data.view(),
                      std::back_inserter(weights));
  return "{\n    " +
         Joined({forward, backward, optimize, std::to_string(program.max_loop_work),
                 tables.AddList("firmware::Feed", prefix + "Feeds", entries, 8),
                 graph.max_length > 0 ? std::to_string(graph.inputs.size()) : "-1",
                 std::to_string(graph.max_length),
                 AddLossPorts(training, prefix + "Losses", tables),
                 AddStates(program, graph.graph.variables, plan.layout.training_states,
                           prefix + "TrainingStates", tables),
                 std::to_string(graph.samples_per_call), std::to_string(options.batch_size),
                 tables.AddArray("float", "f", weights, "The weights that train, as shipped."),
                 std::to_string(optim::StateCount(OptimizerConfig(options))),
                 SpellBool(graph.has_teacher), SpellBool(graph.has_dropout),
                 std::to_string(options.seed) + "U"}) +
         "}";
}

Result<std::string> DescribeAdapting(const FirmwarePlan& plan, Tables& tables) {
  const auto& [training, task, options] = *plan.adapting;
  RONDO_ASSIGN(const std::string program, DescribeTraining(plan, training, "kAdapting", tables));
  const std::vector<TensorInfo>& arrays = plan.training->feeds;
  std::vector<std::string> sizes;
  for (const TensorInfo& array : arrays)
    sizes.push_back(std::to_string(array.shape.size() * SizeOf(array.type)));
  const adapt::Series& series = task.series;
  std::string new_rows;
  for (const auto& [first, count] : task.new_rows) new_rows += Format("{%u, %u}, ", first, count);
  return "constexpr firmware::Adapting kAdapting = {" +
         Joined({program,
                 Format("{{Enum{%d}, %d, %d, %d, %d}, Enum{%d}, %d, %d, %d, %d, {{%s}}}",
                        series.kind, series.element_bytes, series.outer, series.steps, series.inner,
                        static_cast<int>(task.labels), task.rows, task.rows_per_step, task.classes,
                        task.new_classes, new_rows.c_str()),
                 tables.AddList("std::uint32_t", "kExampleBytes", sizes, 4),
                 std::to_string(arrays.size() - plan.training->graph.targets.size()),
                 std::to_string(plan.layout.workspace), std::to_string(options.max_examples)}) +
         "};\n";
}

std::string DescribeFormat(const CheckpointPattern& pattern, std::size_t page_bytes,
                           std::size_t page, Tables& tables) {
  std::vector<std::string> entries;
  for (const auto& [kind, offset, bytes] : pattern.pieces)
    entries.push_back(Format("{Enum{%d}, %u, %u}", kind, offset, bytes));
  return "constexpr firmware::Format kFormat = {" +
         Joined(
             {tables.AddList("firmware::Piece", "kPieces", entries, sizeof(firmware::Piece)),
              tables.AddArray("uint8_t", "C", pattern.text, "What all checkpoints have in common."),
              std::to_string(pattern.slot_bytes), std::to_string(page_bytes),
              std::to_string(page)}) +
         "};\n";
}

}  // namespace

Result<std::string> DescribePlan(const FirmwarePlan& plan, const CheckpointPattern& pattern,
                                 std::size_t page_bytes, Tables& tables) {
  const FirmwareLayout& layout = plan.layout;
  RONDO_ASSIGN(std::string text, DescribeInference(plan, tables));
  text += Format("constexpr firmware::Image kImage = {kConstants, %zu, %zu, %zu, %zu, %zu};\n",
                 layout.local, layout.weights, layout.gradients, layout.optimizer, layout.progress);
  if (!plan.training) return text;
  RONDO_ASSIGN(const std::string training, DescribeTraining(plan, *plan.training, "k", tables));
  text += "constexpr firmware::Training kTraining = " + training + ";\n";
  if (plan.adapting) {
    RONDO_ASSIGN(const std::string adapting, DescribeAdapting(plan, tables));
    text += adapting;
  } else {
    tables.MakeKnown("firmware::Training", "kTraining");
  }
  return text + DescribeFormat(pattern, page_bytes, layout.local, tables);
}

}  // namespace rondo::emit
