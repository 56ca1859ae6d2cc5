#include "ops/quantized/codes.h"

#include <algorithm>

#include "ops/quantized/table.h"

namespace rondo::quantized {

template <class Step>
void Codes::Load(const void* data, std::ptrdiff_t first, int count, Step* steps,
                 std::ptrdiff_t stride) const {
  const auto load = [=, offset = zero](const auto* codes) {
    if (stride == 1) {
      for (int i = 0; i < count; ++i) steps[i] = static_cast<Step>(codes[first + i] - offset);
    } else {
      for (int i = 0; i < count; ++i)
        steps[i] = static_cast<Step>(codes[first + i * stride] - offset);
    }
  };
  if (type == DType::kInt8) return load(static_cast<const std::int8_t*>(data));
  if (type == DType::kUInt8) return load(static_cast<const std::uint8_t*>(data));
  load(static_cast<const std::int16_t*>(data));
}

template void Codes::Load(const void*, std::ptrdiff_t, int, std::int16_t*, std::ptrdiff_t) const;
template void Codes::Load(const void*, std::ptrdiff_t, int, std::int32_t*, std::ptrdiff_t) const;

Sink Sink::Of(PrepareContext& context, int output) {
  const Codes stored = Codes::Of(context.output(output));
  const std::optional<MergedActivation> merged = MergedActivationOf(context);
  if (!merged) return {stored};
  const Codes result =
      Codes::Of(stored.type, *context.input(TraitsOf(context.op()).activation_input).quantization);
  return {result, context.AddTable<std::uint8_t>(MakeTable(*merged, result, stored)).data()};
}

void Sink::Store(const std::int32_t* steps, int count, void* data, std::ptrdiff_t first) const {
  const std::int32_t zero = codes.zero;
  const std::int32_t low = codes.lowest() - zero;
  const std::int32_t high = codes.highest() - zero;
  const auto code = [=](int i) { return std::clamp(steps[i], low, high) + zero; };
  if (codes.is_wide()) {
    std::int16_t* y = static_cast<std::int16_t*>(data) + first;
    for (int i = 0; i < count; ++i) y[i] = static_cast<std::int16_t>(code(i));
    return;
  }
  std::uint8_t* y = static_cast<std::uint8_t*>(data) + first;
  if (const std::uint8_t* entries = table) {
    for (int i = 0; i < count; ++i) y[i] = entries[static_cast<std::uint8_t>(code(i))];
  } else {
    for (int i = 0; i < count; ++i) y[i] = static_cast<std::uint8_t>(code(i));
  }
}

}  // namespace rondo::quantized
