#include "engine/fold.h"

#include "engine/arena.h"
#include "engine/executor.h"

namespace rondo {

Result<std::size_t> Fold(std::span<Tensor> tensors, const Node& node, const OpDef& def) {
  const PrepareContext::Setting setting{.policy = {.pack_weights = false}};
  PrepareContext context(tensors, node, setting);
  std::vector<std::byte> params(def.params_size);
  RONDO_TRY(def.prepare(context, params.data()));
  const PrepareContext::Requests requests = context.TakeRequests();

  for (const PrepareContext::Alias& alias : requests.aliases) {
    const Tensor& input = tensors[node.inputs[0]];
    Tensor& output = tensors[node.outputs[alias.output]];
    const std::size_t bytes = output.byte_size();
    output.storage = input.storage;
    if (bytes > 0)
      output.data = input.data.Slice(input.data.view().subspan(alias.byte_offset, bytes), 1);
  }

  // Empty operands still get an address, since null means absent.
  std::max_align_t nowhere;
  std::vector<std::byte*> addresses;
  const auto add_operand = [&](bool present, const std::byte* data) {
    if (present && data == nullptr) data = reinterpret_cast<std::byte*>(&nowhere);
    addresses.push_back(const_cast<std::byte*>(data));
  };
  for (const TensorId id : node.inputs)
    add_operand(id != kNone, id != kNone ? tensors[id].data.data() : nullptr);
  std::size_t output_bytes = 0;
  for (const TensorId id : node.outputs) {
    const bool computed = id != kNone && !tensors[id].is_constant();
    if (computed) {
      tensors[id].data = Bytes::Own(std::vector<std::byte>(tensors[id].byte_size()));
      tensors[id].storage = Storage::kFolded;
      output_bytes += tensors[id].byte_size();
    }
    add_operand(computed, computed ? tensors[id].data.data() : nullptr);
  }
  if (output_bytes == 0) return output_bytes;

  std::vector<Arena> buffers;
  bool packs = false;
  for (const PrepareContext::Buffer& buffer : requests.buffers) {
    if (buffer.kind == BufferKind::kTable) {
      add_operand(true, buffer.table.data());
      continue;
    }
    RONDO_ASSIGN(Arena arena, Arena::Allocate(buffer.bytes));
    add_operand(true, arena.data());
    buffers.push_back(std::move(arena));
    packs |= buffer.kind == BufferKind::kPacked;
  }
  Step step{.kernel = def.pack.kernel,
            .params = params.data(),
            .input_count = context.input_count(),
            .output_count = context.output_count(),
            .buffer_count = static_cast<int>(requests.buffers.size())};
  if (packs) RONDO_TRY(Executor::RunAlone(step, addresses.data()));
  step.kernel = ForwardOf(def, requests).kernel;
  RONDO_TRY(Executor::RunAlone(step, addresses.data()));
  return output_bytes;
}

}  // namespace rondo
