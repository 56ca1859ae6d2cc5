#include "loaders/circle/training_metadata.h"

#include <algorithm>

#include "loaders/circle/metadata.h"
#include "loaders/circle/subgraph_reader.h"

namespace rondo {
namespace circle {
namespace {

// Gives a suffix to each name whose hash an earlier operator's tensor has, so that equal names
// mean the same operator.
void SeparateNames(Graph& graph, std::span<const TensorId> ends) {
  std::vector<int> owners(16 * graph.tensors.size() + 1, -1);
  TensorId id = 0;
  for (int position = 0; position < std::ssize(ends); ++position) {
    for (; id < ends[position]; ++id) {
      std::string& name = graph.tensors[id].name;
      std::uint32_t hash = 0;
      for (const char c : name) hash = 31 * hash + static_cast<unsigned char>(c);
      int& owner = owners[hash % owners.size()];
      if (owner < 0) owner = position;
      if (owner != position) name += Format("#%d", position);
    }
  }
}

bool Lists(const Metadata& names, const std::string& name) {
  const std::string_view all = TextOf(names);
  for (std::size_t at = all.find(name); at != std::string_view::npos && !name.empty();
       at = all.find(name, at + 1)) {
    if ((at == 0 || all[at - 1] == '\0') && all[at + name.size()] == '\0') return true;
  }
  return false;
}

// A parameter trains if it is listed itself, or if a node that reads it has a listed output.
std::vector<bool> ResolveTrainable(const Graph& graph, const Metadata& names) {
  std::vector<int> parameter_of(graph.tensors.size(), -1);
  std::vector<bool> trainable;
  for (const Parameter& parameter : graph.parameters) {
    parameter_of[parameter.tensor] = static_cast<int>(trainable.size());
    trainable.push_back(Lists(names, graph.tensors[parameter.tensor].name));
  }
  for (const Block& block : graph.blocks) {
    for (const Node& node : block.nodes) {
      for (const TensorId input : node.inputs) {
        const int parameter = input == kNone ? -1 : parameter_of[input];
        if (parameter < 0) continue;
        for (const TensorId output : node.outputs) {
          if (output == kNone) continue;
          if (Lists(names, graph.tensors[output].name)) trainable[parameter] = true;
          if (node.op == OpCode::kDequantize) parameter_of[output] = parameter;
        }
      }
    }
  }
  return trainable;
}

}  // namespace

const fb::Training* OpenTraining(const Bytes& data) {
  if (data.size() >= FLATBUFFERS_MAX_BUFFER_SIZE) return nullptr;
  flatbuffers::Verifier verifier(reinterpret_cast<const std::uint8_t*>(data.data()), data.size());
  if (!verifier.VerifyBuffer<fb::Training>(kTrainingIdentifier)) return nullptr;
  return flatbuffers::GetRoot<fb::Training>(data.data());
}

Status NameTrainableTensors(Graph& graph, std::span<const TensorId> ends) {
  const Metadata* entry = FindMetadata(graph, kTrainingEntry);
  if (entry == nullptr) return {};
  const fb::Training* training = OpenTraining(entry->data);
  if (training == nullptr) return InvalidFile("the %s metadata is damaged", kTrainingEntry);
  if (Length(training->trainable_operators()) == 0) return {};

  SeparateNames(graph, ends);
  std::vector<bool> listed(ends.size());
  std::string names;
  for (const int position : *training->trainable_operators()) {
    if (position < 0 || position >= std::ssize(ends)) {
      return InvalidFile("%s lists operator %d, which does not exist", kTrainingEntry, position);
    }
    if (listed[position]) continue;
    listed[position] = true;
    for (TensorId id = position == 0 ? 0 : ends[position - 1]; id < ends[position]; ++id) {
      (names += graph.tensors[id].name) += '\0';
    }
  }
  graph.file.metadata.push_back({kTrainableEntry, Bytes::Copy(std::as_bytes(std::span(names)))});
  return {};
}

}  // namespace circle

Result<std::optional<TrainingMetadata>> ReadTrainingMetadata(const Graph& graph) {
  const Metadata* entry = FindMetadata(graph, circle::kTrainingEntry);
  if (entry == nullptr) return std::optional<TrainingMetadata>();
  const fb::Training* training = circle::OpenTraining(entry->data);
  if (training == nullptr) return InvalidFile("the %s metadata is damaged", circle::kTrainingEntry);
  if (training->optimizer() < 0 || training->optimizer() > 1 || training->loss() < 0 ||
      training->loss() > 2 || training->reduction() < 0 || training->reduction() > 1) {
    return Unsupported("%s has an unknown optimizer (%d), loss (%d) or reduction (%d)",
                       circle::kTrainingEntry, training->optimizer(), training->loss(),
                       training->reduction());
  }

  TrainingMetadata metadata{
      .optimizer = static_cast<TrainingMetadata::Optimizer>(training->optimizer()),
      .loss = static_cast<TrainingMetadata::Loss>(training->loss()),
      .from_logits = training->loss_options() != nullptr && training->loss_options()->from_logits(),
      .epochs = training->epochs(),
      .batch_size = training->batch_size(),
      .sum_reduction = training->reduction() == 1};
  if (const fb::OptimizerOptions* options = training->optimizer_options()) {
    metadata.learning_rate = options->learning_rate();
    metadata.beta1 = options->beta1();
    metadata.beta2 = options->beta2();
    metadata.epsilon = options->epsilon();
  }
  const Metadata* names = FindMetadata(graph, circle::kTrainableEntry);
  metadata.trainable = names == nullptr ? std::vector<bool>(graph.parameters.size(), true)
                                        : circle::ResolveTrainable(graph, *names);
  return std::optional(std::move(metadata));
}

}  // namespace rondo
