#include <fstream>
#include <iterator>

#include "base/random.h"
#include "bench/checked.h"
#include "bench/engine.h"
#include "rondo/model.h"

namespace rondo::bench {

Workload Workload::Load(const std::string& path) {
  std::ifstream stream(path, std::ios::binary);
  if (!stream) throw std::runtime_error("cannot open " + path);
  const std::string text(std::istreambuf_iterator<char>(stream), {});
  const auto bytes = std::as_bytes(std::span(text));
  Workload workload = {.file = {bytes.begin(), bytes.end()}};
  const Model model = Checked(Model::Load(workload.file));

  const auto read = [&](const std::string& name) {
    std::vector<float> values;
    for (const TensorInfo& parameter : model.parameters()) {
      if (parameter.name == name) values.resize(parameter.shape.size());
    }
    Check(model.ReadParameter(name, values));
    return values;
  };
  workload.input_weights = read("gru_0/input_weights");
  workload.recurrent_weights = read("gru_0/recurrent_weights");
  workload.input_bias = read("gru_0/input_bias");
  workload.recurrent_bias = read("gru_0/recurrent_bias");
  workload.dense_weights = read("dense_0/weights");
  workload.dense_bias = read("dense_0/bias");
  workload.steps = model.inputs()[0].shape[1];
  workload.features = model.inputs()[0].shape[2];
  workload.units = static_cast<int>(workload.input_bias.size() / 3);
  workload.classes = static_cast<int>(workload.dense_bias.size());

  Random random(1);
  workload.x.resize(kSamples * model.inputs()[0].shape.size());
  for (float& value : workload.x) value = random.Uniform(-1, 1);
  workload.labels.resize(kSamples);
  for (std::int32_t& label : workload.labels) label = random.Below(workload.classes);
  return workload;
}

}  // namespace rondo::bench
