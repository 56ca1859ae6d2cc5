#include "base/error.h"
#include "rondo/host.h"
#include "sdk/host/files.h"
#include "sdk/training/checkpoint.h"

namespace rondo {

Status SaveCheckpoint(const Trainer& trainer, const std::string& path) {
  RONDO_ASSIGN(Destination file, Destination::Claim(path));
  if (file.replaces()) {
    RONDO_ASSIGN(const Bytes old, MapFile(path));
    if (!StartsLikeCheckpoint(old.view())) {
      return InvalidArgument(
          "%s: not a Rondo checkpoint, so it is not replaced; delete it or name another file",
          path.c_str());
    }
  }
  RONDO_TRY(trainer.SaveCheckpoint(file));
  return file.Commit();
}

Status RestoreCheckpoint(Trainer& trainer, const std::string& path) {
  RONDO_ASSIGN(const Bytes file, ReadFile(path));
  return WithContext(trainer.RestoreCheckpoint(file.view()), "%s", path.c_str());
}

}  // namespace rondo
