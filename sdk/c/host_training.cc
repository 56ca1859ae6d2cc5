#include "rondo/host.h"
#include "sdk/c/trainer.h"

namespace rondo::c {
extern "C" {

rondo_status rondo_trainer_save_checkpoint_file(const rondo_trainer* trainer, const char* path,
                                                rondo_error* error) {
  return Call(error, [&] {
    RONDO_REQUIRE(trainer);
    RONDO_REQUIRE(path);
    return SaveCheckpoint(trainer->trainer, path);
  });
}

rondo_status rondo_trainer_restore_checkpoint_file(rondo_trainer* trainer, const char* path,
                                                   rondo_error* error) {
  return Call(error, [&] {
    RONDO_REQUIRE(trainer);
    RONDO_REQUIRE(path);
    return RestoreCheckpoint(trainer->trainer, path);
  });
}

rondo_status rondo_workers_create_pool(int count, rondo_workers** workers, rondo_error* error) {
  return Make(workers, error, [&] { return MakeThreadPool(count); });
}

}  // extern "C"
}  // namespace rondo::c
