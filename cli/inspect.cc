// rondo inspect

#include "rondo/inspect.h"

#include <algorithm>
#include <cstdio>

#include "cli/command.h"
#include "cli/flags.h"
#include "cli/json.h"
#include "cli/text.h"

DEFINE_bool(dot, false, "Print the graph in Graphviz's DOT language");

namespace rondo::cli {
namespace {

Json ToJson(const TensorInfo& info) {
  Json entry = Json::Object()
                   .Set("name", info.name)
                   .Set("type", rondo::NameOf(info.type))
                   .Set("shape", Json::ArrayOf(info.shape));
  std::vector<int> dynamic;
  for (int axis = 0; axis < info.shape.rank(); ++axis) {
    if (((info.dynamic_axes >> axis) & 1) != 0) dynamic.push_back(axis);
  }
  if (!dynamic.empty()) entry.Set("dynamic_axes", Json::ArrayOf(dynamic));
  if (info.scale != 0) entry.Set("scale", info.scale).Set("zero_point", info.zero_point);
  return entry;
}

// `ports` goes with `infos`, or is empty.
Json ToJson(std::span<const TensorInfo> infos, std::span<const PortSignature> ports = {}) {
  Json list = Json::Array();
  for (std::size_t i = 0; i < infos.size(); ++i) {
    Json entry = ToJson(infos[i]);
    if (!ports.empty() && ports[i].batch_axis >= 0) entry.Set("batch_axis", ports[i].batch_axis);
    if (!ports.empty() && ports[i].time_axis >= 0) entry.Set("time_axis", ports[i].time_axis);
    list.Add(entry);
  }
  return list;
}

Json ToJson(const OpCounts& counts) {
  Json object = Json::Object();
  for (const auto& [name, count] : counts) object.Set(name, count);
  return object;
}

void PrintJson(const InspectReport& report) {
  const Model& model = report.model;
  const Signature& signature = report.signature;
  Json result = Json::Object()
                    .Set("format", report.format)
                    .Set("inputs", ToJson(model.inputs(), signature.inputs))
                    .Set("outputs", ToJson(model.outputs(), signature.outputs));
  if (!model.optional_inputs().empty())
    result.Set("optional_inputs", ToJson(model.optional_inputs()));
  Json pairs = Json::Array();
  for (int i = 0; i < std::ssize(signature.inputs); ++i) {
    if (const int partner = signature.inputs[i].state_partner; partner >= 0)
      pairs.Add(Json::ArrayOf(std::vector{i, partner}));
  }
  result.Set("state", pairs).Set("doubts", Json::ArrayOf(signature.doubts));
  result.Set("ops", ToJson(report.ops));
  if (!report.ops_before_fusion.empty())
    result.Set("ops_before_fusion", ToJson(report.ops_before_fusion));
  result.Set("parameters", ToJson(model.parameters())).Set("weight_count", report.weight_count);
  Json stored = Json::Array();
  for (std::size_t i = 0; i < report.file_tensors.size(); ++i)
    stored.Add(ToJson(report.file_tensors[i]).Set("parameters", Json::ArrayOf(report.holders[i])));
  result.Set("file_tensors", stored);
  if (report.inference_bytes.ok()) result.Set("inference_bytes", *report.inference_bytes);
  if (report.training.ok()) result.Set("training_bytes", report.training->arena_bytes);
  std::puts(result.Set("notes", Json::ArrayOf(report.notes)).Dump().c_str());
}

// `partners` are the ports of the other side.
std::vector<std::string> Meanings(std::span<const PortSignature> ports,
                                  std::span<const TensorInfo> partners) {
  std::vector<std::string> meanings;
  for (const PortSignature& port : ports) {
    std::string& text = meanings.emplace_back();
    if (port.batch_axis >= 0) text += ", batch axis " + std::to_string(port.batch_axis);
    if (port.time_axis >= 0) text += ", time axis " + std::to_string(port.time_axis);
    if (port.is_state) text += ", state";
    if (port.state_partner >= 0) text += " with " + Printable(partners[port.state_partner].name);
  }
  return meanings;
}

void PrintTensors(const std::string& title, std::span<const TensorInfo> infos,
                  const std::vector<std::string>& meanings = {}) {
  std::printf("\n%s\n", title.c_str());
  int width = 0;
  for (const TensorInfo& info : infos)
    width = std::max(width, static_cast<int>(Printable(info.name).size()));
  for (const TensorInfo& info : infos) {
    std::printf("  %-*s  %s", width, Printable(info.name).c_str(), TypeText(info).c_str());
    if (info.dynamic_axes != 0) std::printf(", shown at %s", info.shape.ToString().c_str());
    if (info.scale != 0) std::printf(", scale %g, zero point %d", info.scale, info.zero_point);
    std::puts(meanings.empty() ? "" : meanings[&info - infos.data()].c_str());
  }
}

// An unrolled layer may have thousands of single numbers.
void PrintFileTensors(const InspectReport& report) {
  std::vector<TensorInfo> shown;
  std::vector<std::string> holders;
  for (std::size_t i = 0; i < report.file_tensors.size(); ++i) {
    if (report.file_tensors[i].shape.size() == 1 && report.holders[i].empty()) continue;
    shown.push_back(report.file_tensors[i]);
    std::string& text = holders.emplace_back();
    for (const std::string& name : report.holders[i])
      text += (text.empty() ? ", in " : ", ") + name;
  }
  PrintTensors("The file's tensors, which also train by these names", shown, holders);
  if (const std::size_t rest = report.file_tensors.size() - shown.size(); rest > 0)
    std::printf("  --json also lists those of one number: %zu\n", rest);
}

void PrintOps(const char* title, const OpCounts& counts) {
  std::string text;
  int total = 0;
  for (const auto& [name, count] : counts) {
    text += Format("%s %d %s", total > 0 ? "," : "", count, name.c_str());
    total += count;
  }
  std::printf("  %s (%d):%s\n", title, total, text.c_str());
}

void PrintText(const InspectReport& report) {
  const Model& model = report.model;
  std::printf("%s model\n", report.format.c_str());
  const Signature& signature = report.signature;
  PrintTensors("Inputs", model.inputs(), Meanings(signature.inputs, model.outputs()));
  if (!model.optional_inputs().empty()) PrintTensors("Optional inputs", model.optional_inputs());
  PrintTensors("Outputs", model.outputs(), Meanings(signature.outputs, model.inputs()));
  if (!signature.doubts.empty()) std::printf("\nAssumed\n");
  for (const std::string& doubt : signature.doubts) std::printf("  %s\n", Printable(doubt).c_str());
  if (!report.variables.empty()) PrintTensors("Variables", report.variables);
  std::printf("\nGraph\n%s\nOps\n", ListGraph(model).c_str());
  if (!report.ops_before_fusion.empty()) PrintOps("before fusion", report.ops_before_fusion);
  PrintOps(report.ops_before_fusion.empty() ? "all" : "after fusion", report.ops);
  if (!report.notes.empty()) std::printf("\nLeft alone\n");
  for (const std::string& note : report.notes) std::printf("  %s\n", Printable(note).c_str());
  PrintTensors(Format("Parameters (%zu weights)", report.weight_count), model.parameters());
  PrintFileTensors(report);

  const auto refusal = [](const Status& status) {
    return "not possible: " + Printable(status.message());
  };
  const std::string inference = report.inference_bytes.ok()
                                    ? HumanBytes(*report.inference_bytes)
                                    : refusal(report.inference_bytes.status());
  const std::string training =
      report.training.ok()
          ? Format("%s at batch %d, and less with --memory_budget",
                   HumanBytes(report.training->arena_bytes).c_str(), report.batch_size)
          : refusal(report.training.status());
  std::printf("\nMemory beside the file\n  inference  %s\n  training   %s\n", inference.c_str(),
              training.c_str());
}

Status ShowModel(const Arguments& arguments) {
  if (FLAGS_dot && FLAGS_json) return InvalidArgument("give --dot or --json, not both");
  if (FLAGS_dot) {
    RONDO_ASSIGN(const Model model, LoadModelWithFlags(arguments[0]));
    std::fputs(DrawGraph(model).c_str(), stdout);
    return {};
  }
  RONDO_ASSIGN(const LoadOptions options, LoadOptionsFromFlags());
  const Result<InspectReport> report = InspectFile(arguments[0], options);
  RONDO_TRY(WithShapeHint(report.status()));
  (FLAGS_json ? PrintJson : PrintText)(*report);
  return {};
}

}  // namespace

Command InspectCommand() {
  return {"inspect",
          "Show a model's inputs, outputs, graph, parameters and memory",
          "MODEL [--json | --dot]",
          1,
          WithModelFlags({"json", "dot"}),
          ShowModel};
}

}  // namespace rondo::cli
