#include "rondo/host.h"

#include "sdk/c/boundary.h"

namespace rondo::c {
#pragma GCC visibility push(default)
extern "C" {

rondo_status rondo_model_load_file(const char* path, const rondo_load_options* options,
                                   rondo_model** model, rondo_error* error) {
  return Make(model, error, [&]() -> Result<Model> {
    RONDO_REQUIRE(path);
    RONDO_ASSIGN(const LoadOptions load_options, ReadLoadOptions(options));
    return LoadModel(path, load_options);
  });
}

rondo_status rondo_model_save_file(const rondo_model* model, const char* path, rondo_error* error) {
  return Call(error, [&] {
    RONDO_REQUIRE(model);
    RONDO_REQUIRE(path);
    return SaveModel(model->model, path);
  });
}

}  // extern "C"
#pragma GCC visibility pop
}  // namespace rondo::c
