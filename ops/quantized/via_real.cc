// For ops and operands that have no integer kernel, such as LOG_SOFTMAX or a 16-bit TANH. Only the
// result is rounded, so it is at least as close to the real one as an integer kernel's.

#include <cmath>
#include <cstring>

#include "engine/executor.h"
#include "ops/common/element.h"
#include "ops/quantized/integer_op.h"
#include "ops/registry.h"

namespace rondo::quantized {
namespace {

// One of the node's tensors, and its copy in the scratch buffer.
struct Copy {
  int index = 0;  // Among the inputs, or the outputs.
  std::size_t offset = 0;
  int size = 0;
  DType type = {};
  std::span<const float> scales;  // Empty where the float32 op has the same type.
  std::span<const int> zero_points;
  int run = 1;  // Consecutive elements that share a scale.
  Sink sink;    // Outputs only.
};

class ViaReal {
 public:
  static bool Suits(const NodeView& /*node*/) { return true; }

  Status Prepare(PrepareContext& context) {
    const RealNode real(context);
    const OpDef& def = *Float32Ops()[context.op()].def;
    const PrepareContext::Setting setting{.policy = {.pack_weights = false}};
    PrepareContext inner(real.tensors, real.node, setting);
    std::vector<std::byte> params(def.params_size);
    RONDO_TRY(def.prepare(inner, params.data()));
    const PrepareContext::Requests requests = inner.TakeRequests();
    if (!requests.tables.empty() || !requests.aliases.empty())
      return Unsupported("has no kernel for quantised tensors of this form");

    std::vector<std::size_t> offsets;
    std::size_t bytes = 0;
    const auto place = [&](std::size_t size) {
      offsets.push_back(bytes);
      bytes = SaturatingAdd(bytes, SaturatingRoundUp(size, kArenaAlignment));
      return offsets.back();
    };
    std::vector<Copy> inputs;
    for (int i = 0; i < inner.input_count(); ++i) {
      if (!inner.has_input(i)) {
        offsets.push_back(kAbsent);
        continue;
      }
      const bool widens = StandsForReals(context, i);
      if (widens && context.input(i).quantization == nullptr)
        return InvalidFile("input %d has no scale and zero point", i);
      inputs.push_back(
          CopyOf(context, context.input(i), widens, i, place(inner.input(i).byte_size())));
    }
    std::vector<Copy> outputs;
    for (int i = 0; i < inner.output_count(); ++i) {
      if (!inner.has_output(i)) {
        offsets.push_back(kAbsent);
        continue;
      }
      const bool narrows = HoldsCodes(context.output(i));
      outputs.push_back(
          CopyOf(context, context.output(i), narrows, i, place(inner.output(i).byte_size())));
      if (narrows) outputs.back().sink = Sink::Of(context, i);
    }
    for (const PrepareContext::Buffer& buffer : requests.buffers) {
      place(buffer.bytes);
      if (buffer.kind == BufferKind::kPacked) pack_ = def.pack;
    }

    step_ = {requests.forward != nullptr ? requests.forward : def.forward,
             context.AddTable<std::byte>(params).data(),
             nullptr,
             inner.input_count(),
             inner.output_count(),
             static_cast<int>(requests.buffers.size())};
    inputs_ = context.AddTable<Copy>(inputs);
    outputs_ = context.AddTable<Copy>(outputs);
    offsets_ = context.AddTable<std::size_t>(offsets);
    scratch_ = context.AddBuffer(BufferKind::kScratch, bytes);
    addresses_ = context.AddBuffer(BufferKind::kScratch, offsets.size() * sizeof(std::byte*));
    return {};
  }

  void Forward(Frame& frame) const {
    std::byte* const scratch = frame.buffer<std::byte>(scratch_);
    std::byte** const addresses = frame.buffer<std::byte*>(addresses_);
    for (std::size_t i = 0; i < offsets_.size(); ++i)
      addresses[i] = offsets_[i] == kAbsent ? nullptr : scratch + offsets_[i];
    for (const Copy& copy : inputs_)
      Widen(copy, frame.input<void>(copy.index), scratch + copy.offset);
    for (const Kernel kernel : {pack_, step_.kernel}) {
      if (kernel == nullptr) continue;
      Step step = step_;
      step.kernel = kernel;
      Status status = Executor::RunAlone(step, addresses);
      if (!status.ok()) return frame.Fail(std::move(status));
    }
    for (const Copy& copy : outputs_)
      Narrow(copy, scratch + copy.offset, frame.output<void>(copy.index));
  }

 private:
  static constexpr std::size_t kAbsent = SIZE_MAX;

  static Copy CopyOf(PrepareContext& context, const Tensor& tensor, bool converts, int index,
                     std::size_t offset) {
    Copy copy{index, offset, static_cast<int>(tensor.shape.size()), tensor.type};
    if (!converts) return copy;
    const Quantization& quantization = *tensor.quantization;
    copy.scales = context.AddTable<float>(quantization.scales);
    copy.zero_points = context.AddTable<int>(quantization.zero_points);
    if (copy.scales.size() > 1) copy.run = StridesOf(tensor.shape)[quantization.axis];
    return copy;
  }

  static void Widen(const Copy& copy, const void* from, void* to) {
    if (copy.scales.empty()) {
      if (copy.size > 0) std::memcpy(to, from, copy.size * SizeOf(copy.type));
      return;
    }
    for (int i = 0; i < copy.size; ++i) {
      const std::size_t channel = i / copy.run % copy.scales.size();
      const auto code = static_cast<float>(LoadInteger(from, copy.type, i));
      static_cast<float*>(to)[i] =
          copy.scales[channel] * (code - static_cast<float>(copy.zero_points[channel]));
    }
  }

  static void Narrow(const Copy& copy, const void* from, void* to) {
    if (copy.scales.empty()) return Widen(copy, from, to);
    for (int i = 0; i < copy.size; ++i) {
      const float steps = std::round(static_cast<const float*>(from)[i] / copy.sink.codes.scale);
      const auto saturated = static_cast<std::int32_t>(Truncate(steps, DType::kInt32));
      copy.sink.Store(&saturated, 1, to, i);
    }
  }

  Step step_;
  Kernel pack_ = nullptr;
  std::span<const Copy> inputs_;
  std::span<const Copy> outputs_;
  std::span<const std::size_t> offsets_;  // Of the inner op's operands, in the scratch buffer.
  int addresses_ = -1;
  int scratch_ = -1;
};

}  // namespace

constinit const IntegerOp kViaRealOp = MakeIntegerOp<ViaReal>();

}  // namespace rondo::quantized
