#include "passes/signature/declarations.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "engine/metadata.h"

namespace rondo {
namespace {

constexpr std::string_view kEntryName = "Rondo.Signature";
constexpr std::string_view kEntryVersion = "1:";

// -1 unless the text is the prefix and then a number below the limit.
int NumberAfter(std::string_view prefix, std::string_view text, std::size_t limit) {
  if (!text.starts_with(prefix)) return -1;
  unsigned number = 0;
  const auto [end, error] =
      std::from_chars(text.data() + prefix.size(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() && number < limit
             ? static_cast<int>(number)
             : -1;
}

int FindPort(const std::vector<Port>& ports, std::string_view prefix, std::string_view name) {
  for (int i = 0; i < std::ssize(ports); ++i) {
    if (ports[i].name == name || (!name.empty() && ports[i].signature_name == name)) return i;
  }
  return NumberAfter(prefix, name, ports.size());
}

Status DeclareState(const Graph& graph, int input, std::string_view value, Signature& signature) {
  int& partner = signature.inputs[input].state_partner;
  if (partner >= 0) signature.outputs[partner].state_partner = kUndeclared;
  partner = value == "none" ? -1 : FindPort(graph.file.outputs, "out", value);
  if (value == "none") return {};
  if (partner < 0) return InvalidArgument("the model has no such output");
  const Tensor& from = graph.tensors[graph.main().outputs[partner]];
  const Tensor& to = graph.tensors[graph.main().inputs[input]];
  if (from.type != to.type || WithoutOnes(from.shape) != WithoutOnes(to.shape)) {
    return InvalidArgument("the input is %s, but the output is %s", Describe(to).c_str(),
                           Describe(from).c_str());
  }
  int& other = signature.outputs[partner].state_partner;
  if (other >= 0) signature.inputs[other].state_partner = kUndeclared;
  other = input;
  return {};
}

// PORT.KEY=VALUE
Status DeclareOne(const Graph& graph, std::string_view text, Signature& signature) {
  const std::size_t equals = text.rfind('=');
  const std::size_t dot = text.rfind('.', equals);
  const std::string_view key =
      equals == text.npos || dot == text.npos ? "" : text.substr(dot + 1, equals - dot - 1);
  if (key != "batch" && key != "time" && key != "state")
    return InvalidArgument("expected PORT.batch=AXIS, PORT.time=AXIS or INPUT.state=OUTPUT");
  const std::string_view value = text.substr(equals + 1);
  const int input = FindPort(graph.file.inputs, "in", text.substr(0, dot));
  if (key == "state") {
    return input < 0 ? InvalidArgument("the model has no such input")
                     : DeclareState(graph, input, value, signature);
  }
  const int output = FindPort(graph.file.outputs, "out", text.substr(0, dot));
  if (input < 0 && output < 0) return InvalidArgument("the model has no such input or output");
  PortSignature& port = input >= 0 ? signature.inputs[input] : signature.outputs[output];
  const int rank =
      graph.tensors[input >= 0 ? graph.main().inputs[input] : graph.main().outputs[output]]
          .shape.rank();
  const int axis = NumberAfter("", value, rank);
  if (axis < 0 && value != "none")
    return InvalidArgument("expected an axis below %d, or none", rank);
  (key == "batch" ? port.batch_axis : port.time_axis) = axis;
  return {};
}

Status DeclareAll(const Graph& graph, std::string_view text, Signature& signature) {
  while (!text.empty()) {
    text.remove_prefix(std::min(text.find_first_not_of(", "), text.size()));
    const std::string one(text.substr(0, text.find(',')));
    if (one.empty()) break;
    RONDO_TRY(WithContext(DeclareOne(graph, one, signature), "the signature's '%s'", one.c_str()));
    text.remove_prefix(one.size());
  }
  for (const auto* ports : {&signature.inputs, &signature.outputs}) {
    for (const PortSignature& port : *ports) {
      if (port.batch_axis >= 0 && port.batch_axis == port.time_axis)
        return InvalidArgument("the signature has axis %d as both the batch and time",
                               port.time_axis);
    }
  }
  return {};
}

std::string Spelled(const Signature& signature) {
  std::string text;
  for (const auto* ports : {&signature.inputs, &signature.outputs}) {
    const bool inputs = ports == &signature.inputs;
    for (int i = 0; i < std::ssize(*ports); ++i) {
      const auto add = [&](const char* key, const char* prefix, int value) {
        if (value == kUndeclared) return;
        text += Format("%s%s%d.%s=", text.empty() ? "" : ",", inputs ? "in" : "out", i, key);
        text += value < 0 ? "none" : Format("%s%d", prefix, value);
      };
      add("batch", "", (*ports)[i].batch_axis);
      add("time", "", (*ports)[i].time_axis);
      if (inputs) add("state", "out", (*ports)[i].state_partner);
    }
  }
  return text;
}

}  // namespace

Result<Signature> DeclaredSignature(const Graph& graph) {
  constexpr PortSignature kOpen = {kUndeclared, kUndeclared, kUndeclared};
  Signature signature{std::vector(graph.input_count(), kOpen),
                      std::vector(graph.output_count(), kOpen)};
  if constexpr (RONDO_SMALL_READER) return signature;  // It reads no metadata.
  if (const Metadata* entry = FindMetadata(graph, kEntryName)) {
    const std::string_view text = TextOf(*entry);
    if (!text.starts_with(kEntryVersion))
      return Unsupported("the file's signature is of a later version");
    signature.declared = text.substr(kEntryVersion.size());
    const Status status = DeclareAll(graph, signature.declared, signature);
    if (!status.ok()) return InvalidFile("%s", status.message());
  }
  return signature;
}

Status Declare(Graph& graph, std::string_view declarations) {
  RONDO_ASSIGN(Signature signature, DeclaredSignature(graph));
  RONDO_TRY(DeclareAll(graph, declarations, signature));
  SetMetadata(graph, kEntryName, std::string(kEntryVersion) + Spelled(signature));
  return {};
}

}  // namespace rondo
