#include "sdk/c/boundary.h"

namespace rondo::c {
namespace {

std::span<const TensorInfo> TensorsOf(const Model& model, rondo_role role) {
  if (role == RONDO_ROLE_INPUT) return model.inputs();
  if (role == RONDO_ROLE_OUTPUT) return model.outputs();
  if (role == RONDO_ROLE_PARAMETER) return model.parameters();
  return {};
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

rondo_status rondo_model_load(const void* bytes, size_t size, const rondo_load_options* options,
                              rondo_model** model, rondo_error* error) {
  return Make(model, error, [&]() -> Result<Model> {
    RONDO_REQUIRE_ARRAY(bytes, size);
    RONDO_ASSIGN(const LoadOptions load_options, ReadLoadOptions(options));
    return Model::Load({static_cast<const std::byte*>(bytes), size}, load_options);
  });
}

rondo_status rondo_model_load_fused(const void* bytes, size_t size, rondo_model** model,
                                    rondo_error* error) {
  return Make(model, error, [&]() -> Result<Model> {
    RONDO_REQUIRE_ARRAY(bytes, size);
    return Model::LoadFused({static_cast<const std::byte*>(bytes), size});
  });
}

void rondo_model_free(rondo_model* model) { delete model; }

size_t rondo_model_count(const rondo_model* model, rondo_role role) {
  return model == nullptr ? 0 : TensorsOf(model->model, role).size();
}

rondo_status rondo_model_tensor(const rondo_model* model, rondo_role role, size_t index,
                                rondo_tensor_info* info, rondo_error* error) {
  return Call(error, [&] {
    RONDO_REQUIRE(model);
    return DescribeTensor(TensorsOf(model->model, role), index, info);
  });
}

rondo_status rondo_model_read_parameter(const rondo_model* model, const char* name, float* values,
                                        size_t size, rondo_error* error) {
  return Call(error, [&] {
    RONDO_REQUIRE(model);
    RONDO_REQUIRE(name);
    RONDO_REQUIRE_ARRAY(values, size);
    return model->model.ReadParameter(name, {values, size});
  });
}

rondo_status rondo_model_signature(const rondo_model* model, rondo_role role, size_t index,
                                   rondo_port_signature* port, rondo_error* error) {
  return Call(error, [&]() -> Status {
    RONDO_REQUIRE(model);
    RONDO_REQUIRE(port);
    if (role != RONDO_ROLE_INPUT && role != RONDO_ROLE_OUTPUT)
      return InvalidArgument("only inputs and outputs have a signature");
    RONDO_ASSIGN(const Signature signature, model->model.signature());
    const auto& ports = role == RONDO_ROLE_INPUT ? signature.inputs : signature.outputs;
    if (index >= ports.size()) {
      return InvalidArgument("there is no port %lu among %d", static_cast<unsigned long>(index),
                             static_cast<int>(ports.size()));
    }
    *port = {ports[index].batch_axis, ports[index].time_axis, ports[index].state_partner};
    return {};
  });
}

rondo_status rondo_model_write(const rondo_model* model, rondo_write_fn write, void* context,
                               rondo_error* error) {
  return Call(error, [&]() -> Status {
    RONDO_REQUIRE(model);
    RONDO_REQUIRE(write);
    RONDO_ASSIGN(const std::vector<std::byte> file, model->model.Save());
    return FromCallback("write", write(context, file.data(), file.size()));
  });
}

}  // extern "C"
#pragma GCC visibility pop
}  // namespace rondo::c
