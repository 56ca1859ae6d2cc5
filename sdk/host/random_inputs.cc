#include "sdk/host/random_inputs.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/error.h"
#include "base/shape_math.h"
#include "ops/op_code.h"
#include "sdk/model_access.h"

namespace rondo {
namespace {

std::vector<std::int64_t> DimsOfCalls(const Shape& shape, std::size_t count) {
  std::vector<std::int64_t> dims(shape.begin(), shape.end());
  if (dims.empty() && count != 1) dims.push_back(1);
  if (!dims.empty()) dims[0] *= static_cast<std::int64_t>(count);
  return dims;
}

// Little-endian.
std::uint64_t RandomBits(const TensorInfo& info, int integer_limit, Random& random) {
  const float real = random.Uniform(-1, 1);
  switch (info.type) {
    case DType::kFloat32:
      return std::bit_cast<std::uint32_t>(real);
    case DType::kFloat64:
      return std::bit_cast<std::uint64_t>(double{real});
    case DType::kBFloat16:
      return std::bit_cast<std::uint32_t>(real) >> 16;
    case DType::kFloat16:
      return (real < 0 ? 0x8000 : 0) | (0x2c00 + random.Below(0x1000));  // From 1/16 to 1.
    case DType::kBool:
      return random.Below(2);
    default:
      return info.scale != 0 ? random.Next() : random.Below(integer_limit);
  }
}

bool IsSetting(const TensorInfo& input) {
  return IsIndex(input.type) && input.scale == 0 && input.shape.size() == 1;
}

}  // namespace

std::vector<Array> RandomArrays(std::span<const TensorInfo> infos, int count, int integer_limit,
                                Random& random) {
  std::vector<Array> arrays;
  for (const TensorInfo& info : infos) {
    const std::size_t width = SizeOf(info.type);
    std::vector<std::byte> bytes(info.shape.size() * count * width);
    for (std::size_t at = 0; at < bytes.size(); at += width) {
      const std::uint64_t bits = RandomBits(info, integer_limit, random);
      std::memcpy(&bytes[at], &bits, width);
    }
    arrays.push_back({info.type, DimsOfCalls(info.shape, count), Bytes::Own(std::move(bytes))});
  }
  return arrays;
}

int FindIntegerLimit(const Model& model, const RunnerOptions& options) {
  constexpr int kCalls = 8;
  if (std::none_of(model.inputs().begin(), model.inputs().end(),
                   [](const TensorInfo& info) { return IsIndex(info.type); }))
    return 1;
  Result<Runner> runner = Runner::Prepare(model, options);
  if (!runner.ok()) return 1;
  Random random(0);
  for (const int limit : {16, 8, 4, 2}) {
    const std::vector<Array> inputs = RandomArrays(runner->inputs(), kCalls, limit, random);
    // Half of what worked, in case its largest values did not come up.
    if (RunCalls(*runner, BuffersOf(inputs), kCalls).ok()) return limit / 2;
  }
  return 1;
}

std::vector<std::optional<int>> SettingsOf(const Model& model) {
  constexpr std::size_t kMostSettings = 3;
  std::vector<std::optional<int>> settings = {std::nullopt};
  if (std::none_of(model.inputs().begin(), model.inputs().end(), IsSetting)) return settings;
  const Graph& graph = ModelAccess::GraphOf(model);
  for (const Node& node : graph.main().nodes) {
    if (node.op != OpCode::kEqual && node.op != OpCode::kNotEqual) continue;
    for (const TensorId id : node.inputs) {
      const Tensor& tensor = graph.tensors[id];
      if (!tensor.is_constant() || !IsIndex(tensor.type) || tensor.shape.size() != 1) continue;
      const auto value = static_cast<int>(IntsOf(tensor)[0]);
      if (settings.size() <= kMostSettings &&
          std::count(settings.begin(), settings.end(), value) == 0)
        settings.emplace_back(value);
    }
  }
  return settings;
}

void ApplySetting(std::span<const TensorInfo> infos, int setting, std::vector<Array>& arrays) {
  const std::int64_t value = setting;  // Little-endian, so an int32 is its start.
  for (std::size_t i = 0; i < infos.size(); ++i) {
    if (!IsSetting(infos[i])) continue;
    const std::size_t width = SizeOf(infos[i].type);
    std::vector<std::byte> bytes(arrays[i].data.size());
    for (std::size_t at = 0; at < bytes.size(); at += width) std::memcpy(&bytes[at], &value, width);
    arrays[i].data = Bytes::Own(std::move(bytes));
  }
}

std::vector<ConstBuffer> BuffersOf(const std::vector<Array>& arrays) {
  std::vector<ConstBuffer> buffers;
  for (const Array& array : arrays)
    buffers.emplace_back(array.type, array.data.data(), array.size());
  return buffers;
}

Result<std::vector<Array>> RunCalls(Runner& runner, std::span<const ConstBuffer> inputs,
                                    std::size_t calls) {
  std::vector<Array> outputs;
  std::vector<Buffer> buffers;
  for (const TensorInfo& info : runner.outputs()) {
    std::vector<std::byte> bytes(info.shape.size() * calls * SizeOf(info.type));
    buffers.emplace_back(info.type, bytes.data(), info.shape.size() * calls);
    outputs.push_back({info.type, DimsOfCalls(info.shape, calls), Bytes::Own(std::move(bytes))});
  }
  RONDO_TRY(runner.Run(inputs, buffers));
  return outputs;
}

}  // namespace rondo
