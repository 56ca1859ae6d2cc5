#include "passes/state/pairs.h"

#include <algorithm>

#include "base/error.h"
#include "passes/canonical/optional_inputs.h"
#include "passes/signature/signature.h"

namespace rondo {
namespace {

// The inputs or the outputs as the user knows them. Optional inputs follow the others.
class PortList {
 public:
  static PortList InputsOf(const Graph& graph) {
    PortList list("in", graph.file.inputs);
    for (int i = 0; i < std::ssize(graph.variables); ++i) {
      if (graph.IsOptionalInput(i))
        list.entries_.push_back({graph.input_count() + i, {graph.variables[i].name}});
    }
    return list;
  }
  static PortList OutputsOf(const Graph& graph) { return {"out", graph.file.outputs}; }

  // More than one if a port is named like the position of another.
  std::vector<int> PlacesOf(std::string_view text) const {
    text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
    text = text.substr(0, text.find_last_not_of(' ') + 1);
    std::vector<int> places;
    for (int i = 0; i < std::ssize(entries_) && !text.empty(); ++i) {
      const Port& port = entries_[i].port;
      if (text == port.name || text == port.signature_name || text == Format("%d", i) ||
          text == Format("%s%d", prefix_, i))
        places.push_back(entries_[i].place);
    }
    return places;
  }

  const std::string& NameAt(int place) const {
    const auto is_there = [&](const Entry& entry) { return entry.place == place; };
    return std::find_if(entries_.begin(), entries_.end(), is_there)->port.name;
  }

  // "0 'x', 1 'h'"
  std::string ToString() const {
    std::string text;
    for (int i = 0; i < std::ssize(entries_); ++i)
      text += Format("%s%d '%s'", i == 0 ? "" : ", ", i, entries_[i].port.name.c_str());
    return text;
  }

 private:
  struct Entry {
    int place;
    Port port;
  };

  PortList(const char* prefix, const std::vector<Port>& ports) : prefix_(prefix) {
    for (int i = 0; i < std::ssize(ports); ++i) entries_.push_back({i, ports[i]});
  }

  const char* prefix_;
  std::vector<Entry> entries_;
};

const char* SizeHint(const Tensor& input) {
  return input.dynamic_axes != 0 ? "; to size its dynamic axes, give `input_shape`" : "";
}

Status CheckPortPair(const Graph& graph, const PortPair& pair) {
  return CheckContinues(
      PortList::InputsOf(graph).NameAt(pair.input), graph.tensors[graph.main().inputs[pair.input]],
      graph.file.outputs[pair.output].name, graph.tensors[graph.main().outputs[pair.output]]);
}

// Names may hold colons, so each colon is tried, and the one reading that fits is taken.
Result<PortPair> ReadPortPair(const Graph& graph, std::string_view text) {
  const PortList inputs = PortList::InputsOf(graph);
  const PortList outputs = PortList::OutputsOf(graph);
  Status failure =
      InvalidArgument("expected auto, or INPUT:OUTPUT of the inputs %s and the outputs %s",
                      inputs.ToString().c_str(), outputs.ToString().c_str());
  std::vector<PortPair> readings;
  for (std::size_t colon = text.find(':'); colon != text.npos; colon = text.find(':', colon + 1)) {
    for (const int input : inputs.PlacesOf(text.substr(0, colon))) {
      for (const int output : outputs.PlacesOf(text.substr(colon + 1))) {
        failure = CheckPortPair(graph, {input, output});
        if (failure.ok()) readings.push_back({input, output});
      }
    }
  }
  if (readings.empty()) return failure;
  if (readings.front() == readings.back()) return readings[0];
  return InvalidArgument(
      "this may pair '%s' with '%s', or '%s' with '%s'; write positions as in1:out1",
      inputs.NameAt(readings[0].input).c_str(), outputs.NameAt(readings[0].output).c_str(),
      inputs.NameAt(readings.back().input).c_str(), outputs.NameAt(readings.back().output).c_str());
}

Result<std::vector<PortPair>> ReadListedPairs(const Graph& graph, std::string_view state) {
  const PortList inputs = PortList::InputsOf(graph);
  std::vector<PortPair> pairs;
  for (std::size_t first = 0; first < state.size();) {
    const std::string text(state.substr(first, state.find(',', first) - first));
    first += text.size() + 1;
    const Result<PortPair> pair = ReadPortPair(graph, text);
    RONDO_TRY(WithContext(pair.status(), "`state` has '%s'", text.c_str()));
    for (const PortPair& other : pairs) {
      if (other.input != pair->input && other.output != pair->output) continue;
      return InvalidArgument(
          "`state` pairs '%s' with '%s', and '%s' with '%s', but a port has one partner",
          inputs.NameAt(other.input).c_str(), graph.file.outputs[other.output].name.c_str(),
          inputs.NameAt(pair->input).c_str(), graph.file.outputs[pair->output].name.c_str());
    }
    const auto is_later = [&](const PortPair& other) { return other.input > pair->input; };
    pairs.insert(std::find_if(pairs.begin(), pairs.end(), is_later), *pair);
  }
  return pairs;
}

// A signature leaves out the optional inputs. This one has, after the others, those that some
// output could continue, and `places` gains theirs.
Result<Signature> SignatureWithOptionalStates(Graph graph, std::vector<int>& places) {
  const int inputs = graph.input_count();
  const int outputs = graph.output_count();
  Block& main = graph.main();
  int count = 0;
  for (int i = 0; i < std::ssize(graph.variables); ++i) {
    const auto continues = [&](TensorId id) {
      return CheckContinues("", graph.variables[i].initial, "", graph.tensors[id]).ok();
    };
    if (!graph.IsOptionalInput(i) ||
        std::none_of(main.outputs.begin(), main.outputs.begin() + outputs, continues))
      continue;
    places.push_back(inputs + i);
    std::swap(graph.variables[count], graph.variables[i]);
    std::swap(main.inputs[inputs + count], main.inputs[inputs + i]);
    std::swap(main.outputs[outputs + count], main.outputs[outputs + i]);
    ++count;
  }
  RequireOptionalInputs(graph, count);
  if (count > 0) graph.file.signature = nullptr;
  return SignatureOf(graph);
}

Result<std::vector<PortPair>> InferPairs(const Graph& graph) {
  std::vector<int> places;
  places.reserve(graph.main().inputs.size());
  for (int i = 0; i < graph.input_count(); ++i) places.push_back(i);
  RONDO_ASSIGN(const Signature signature, SignatureWithOptionalStates(graph, places));
  for (const std::string& doubt : signature.doubts) {
    if (doubt.find(".state=") != doubt.npos)
      return InvalidArgument("`state` must name the pairs, which are ambiguous: %s", doubt.c_str());
  }
  const PortList inputs = PortList::InputsOf(graph);
  const std::string outputs = PortList::OutputsOf(graph).ToString();
  std::vector<PortPair> pairs;
  for (int i = 0; i < std::ssize(places); ++i) {
    const PortSignature& port = signature.inputs[i];
    if (port.state_partner >= 0) {
      pairs.push_back({places[i], port.state_partner});
    } else if (port.is_state) {
      return InvalidArgument(
          "input '%s' is a state, but none of the outputs %s continues it; to feed it as data, "
          "name the other pairs in `state`%s",
          inputs.NameAt(places[i]).c_str(), outputs.c_str(),
          SizeHint(graph.tensors[graph.main().inputs[places[i]]]));
    }
  }
  if (!pairs.empty() || graph.HasState()) return pairs;
  return InvalidArgument(
      "`state` finds no variable, and none of the inputs %s that one of the outputs %s continues; "
      "name the pairs, as in 1:1",
      inputs.ToString().c_str(), outputs.c_str());
}

}  // namespace

Status CheckContinues(const std::string& input_name, const Tensor& input,
                      const std::string& output_name, const Tensor& output) {
  if (input.type == output.type && WithoutOnes(input.shape) == WithoutOnes(output.shape)) return {};
  return InvalidArgument("input '%s' is %s, so its next value cannot be output '%s', which is %s%s",
                         input_name.c_str(), Describe(input).c_str(), output_name.c_str(),
                         Describe(output).c_str(), SizeHint(input));
}

Result<std::vector<PortPair>> ReadStatePairs(const Graph& graph, std::string_view state) {
  return state == "auto" ? InferPairs(graph) : ReadListedPairs(graph, state);
}

}  // namespace rondo
