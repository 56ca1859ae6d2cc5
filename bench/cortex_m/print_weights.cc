// Prints a workload's sizes and weights as the weights.h of cmsis_gru.cc.

#include <cstdio>
#include <vector>

#include "rondo/host.h"

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const auto model = rondo::LoadModel(argv[1]);
  if (!model.ok()) return 1;
  const rondo::Shape& x = model->inputs()[0].shape;
  const rondo::Shape& dense = model->parameters()[4].shape;
  std::printf("constexpr int kSteps = %d, kFeatures = %d, kUnits = %d, kClasses = %d;\n", x[1],
              x[2], dense[1], dense[0]);
  const char* const names[] = {"InputWeights",  "RecurrentWeights", "InputBias",
                               "RecurrentBias", "DenseWeights",     "DenseBias"};
  for (int i = 0; i < 6; ++i) {
    const rondo::TensorInfo& parameter = model->parameters()[i];
    std::vector<float> values(parameter.shape.size());
    if (!model->ReadParameter(parameter.name, values).ok()) return 1;
    std::printf("constexpr float k%s[] = {", names[i]);
    for (const float value : values) std::printf("%a,", value);
    std::puts("};");
  }
}
