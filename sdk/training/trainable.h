// What TrainerOptions::trainable names, and the graph in which just that trains.

#ifndef RONDO_SDK_TRAINING_TRAINABLE_H_
#define RONDO_SDK_TRAINING_TRAINABLE_H_

#include <span>
#include <string_view>
#include <vector>

#include "passes/canonical/file_tensors.h"
#include "rondo/model.h"

namespace rondo {

struct Trainable {
  // The model that training changes. It has any added biases, and is read anew from its file if
  // loading had absorbed a constant that is to train.
  Model model;
  Graph graph;  // Its graph, where `constants.parameters` are float32 constants.
  TrainedConstants constants;
};

// What `selection` names and `freeze` does not. The layers' parameters come first, in the model's
// order. Only "none" may select nothing.
Result<Trainable> SelectTrainable(const Model& model, std::string_view selection,
                                  bool add_biases = false, std::string_view freeze = {});

// The graph of Trainable::model with these values of the parameters, back to back. StoreParameters
// rounds them.
Result<Graph> WithWeights(const Model& model, const TrainedConstants& constants,
                          std::span<const float> weights, bool keep_update);

// Those of the layers' parameters that the selection names. The patterns that name none of them go
// to `others`.
Result<std::vector<Parameter>> SelectLayers(const std::vector<Parameter>& parameters,
                                            std::string_view selection,
                                            std::vector<std::string_view>& others);

}  // namespace rondo

#endif  // RONDO_SDK_TRAINING_TRAINABLE_H_
