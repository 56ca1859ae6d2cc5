// The writing half of training_metadata.h.

#include "circle_generated.h"
#include "loaders/circle/metadata.h"

namespace rondo {

Bytes circle::EncodeTraining(const TrainingMetadata& metadata,
                             const std::vector<int>& trainable_operators) {
  flatbuffers::FlatBufferBuilder builder;
  const auto optimizer =
      metadata.optimizer == TrainingMetadata::Optimizer::kAdam
          ? fb::CreateOptimizerOptions(builder, metadata.learning_rate, metadata.beta1,
                                       metadata.beta2, metadata.epsilon)
          : fb::CreateOptimizerOptions(builder, metadata.learning_rate);
  const auto loss = fb::CreateLossOptions(
      builder, metadata.from_logits && metadata.loss != TrainingMetadata::Loss::kMse);
  const auto operators = builder.CreateVector(
      std::vector<std::int32_t>(trainable_operators.begin(), trainable_operators.end()));
  // Each kind of options table is numbered one above its optimizer or loss.
  const auto optimizer_number = static_cast<std::int8_t>(metadata.optimizer);
  const auto loss_number = static_cast<std::int8_t>(metadata.loss);
  builder.Finish(
      fb::CreateTraining(builder, 0, optimizer_number, optimizer_number + 1, optimizer, loss_number,
                         loss_number + 1, loss, metadata.epochs, metadata.batch_size,
                         static_cast<std::int8_t>(metadata.sum_reduction), operators),
      kTrainingIdentifier);
  return Bytes::Copy(std::as_bytes(std::span(builder.GetBufferPointer(), builder.GetSize())));
}

void SetTrainingMetadata(Graph& graph, const TrainingMetadata& metadata) {
  std::vector<Metadata>& entries = graph.file.metadata;
  std::erase_if(entries, [](const Metadata& entry) {
    return entry.name == circle::kTrainingEntry || entry.name == circle::kTrainableEntry;
  });
  entries.push_back({circle::kTrainingEntry, circle::EncodeTraining(metadata, {})});
  if (metadata.trainable.empty()) return;

  assert(metadata.trainable.size() == graph.parameters.size());
  std::string names;
  for (std::size_t i = 0; i < graph.parameters.size(); ++i) {
    // Unlike a tensor's name, a parameter's is sure to be its own.
    const Parameter& parameter = graph.parameters[i];
    graph.tensors[parameter.tensor].name = parameter.name;
    if (metadata.trainable[i]) (names += parameter.name) += '\0';
  }
  entries.push_back({circle::kTrainableEntry, Bytes::Copy(std::as_bytes(std::span(names)))});
}

}  // namespace rondo
