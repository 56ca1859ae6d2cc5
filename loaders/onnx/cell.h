// How ONNX spells a recurrent cell, for the reader and the writer.

#ifndef RONDO_LOADERS_ONNX_CELL_H_
#define RONDO_LOADERS_ONNX_CELL_H_

#include <array>
#include <optional>
#include <string_view>

#include "base/activation.h"

namespace rondo::onnx {

constexpr bool IsCellType(std::string_view op_type) {
  return op_type == "GRU" || op_type == "LSTM" || op_type == "RNN" ||
         op_type == "DynamicQuantizeLSTM";
}

struct CellActivation {
  const char* name;
  ActivationKind kind;
  // The defaults of the parameters that the function takes.
  std::optional<float> alpha;
  std::optional<float> beta;
};

inline constexpr CellActivation kCellActivations[] = {
    {"Affine", ActivationKind::kAffine, 1.0F, 0.0F},
    {"Elu", ActivationKind::kElu, 1.0F},
    {"HardSigmoid", ActivationKind::kHardSigmoid, 0.2F, 0.5F},
    {"LeakyRelu", ActivationKind::kLeakyRelu, 0.01F},
    {"Relu", ActivationKind::kRelu},
    {"ScaledTanh", ActivationKind::kScaledTanh, 1.0F, 1.0F},
    {"Sigmoid", ActivationKind::kSigmoid},
    {"Softplus", ActivationKind::kSoftplus},
    {"Softsign", ActivationKind::kSoftsign},
    {"Tanh", ActivationKind::kTanh},
    {"ThresholdedRelu", ActivationKind::kThresholdedRelu, 1.0F},
};

// An LSTM's gates are i, o, f, g in ONNX and i, f, g, o here. Each entry is ONNX's index of our
// gate. A GRU's gates have one order in both.
inline constexpr std::array<int, 4> kLstmGates = {0, 2, 3, 1};
inline constexpr std::array<int, 3> kLstmPeepholes = {0, 2, 1};

}  // namespace rondo::onnx

#endif  // RONDO_LOADERS_ONNX_CELL_H_
