#include "rondo/update.h"

#include "sdk/c/trainer.h"

namespace rondo::c {
namespace {

Result<UpdateOptions> ReadUpdateOptions(const rondo_update_options* options) {
  RONDO_ASSIGN(const rondo_update_options given, ReadGrowing("rondo_update_options", options));
  UpdateOptions result{.clip_norm = given.clip_norm};
  RONDO_TRY(ReadEnum("element type", given.type, DType::kBool, result.type));
  return result;
}

Status GiveNorm(const Result<float>& result, float* norm) {
  if (result.ok() && norm != nullptr) *norm = *result;
  return result.status();
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

size_t rondo_trainer_weight_count(const rondo_trainer* trainer) {
  return trainer == nullptr ? 0 : WeightCount(trainer->trainer);
}

rondo_status rondo_trainer_read_weights(const rondo_trainer* trainer, float* weights, size_t count,
                                        rondo_error* error) {
  return Call(error, [&]() -> Status {
    RONDO_REQUIRE(trainer);
    RONDO_REQUIRE_ARRAY(weights, count);
    return ReadWeights(trainer->trainer, {weights, count});
  });
}

size_t rondo_trainer_update_bytes(const rondo_trainer* trainer, rondo_dtype type) {
  if (trainer == nullptr) return 0;
  return UpdateBytes(trainer->trainer, {type == RONDO_INT8 ? DType::kInt8 : DType::kFloat32});
}

rondo_status rondo_trainer_write_update(const rondo_trainer* trainer, const float* base,
                                        size_t count, const rondo_update_options* options,
                                        rondo_write_fn write, void* context, float* norm,
                                        rondo_error* error) {
  return Call(error, [&]() -> Status {
    RONDO_REQUIRE(trainer);
    RONDO_REQUIRE_ARRAY(base, count);
    RONDO_REQUIRE(write);
    RONDO_ASSIGN(const UpdateOptions chosen, ReadUpdateOptions(options));
    CallerSink sink(write, context);
    return GiveNorm(WriteUpdate(trainer->trainer, {base, count}, sink, chosen), norm);
  });
}

rondo_status rondo_trainer_apply_update(rondo_trainer* trainer, const void* bytes, size_t size,
                                        float clip_norm, float* norm, rondo_error* error) {
  return Call(error, [&]() -> Status {
    RONDO_REQUIRE(trainer);
    RONDO_REQUIRE_ARRAY(bytes, size);
    const std::span update(static_cast<const std::byte*>(bytes), size);
    return GiveNorm(ApplyUpdate(trainer->trainer, update, clip_norm), norm);
  });
}

}  // extern "C"
#pragma GCC visibility pop
}  // namespace rondo::c
