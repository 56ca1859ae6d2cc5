#include "base/error.h"
#include "rondo/host.h"
#include "sdk/host/files.h"

namespace rondo {

Status SaveCheckpoint(const Trainer& trainer, const std::string& path) {
  ReplacementFile file;
  RONDO_TRY(file.Open(path));
  RONDO_TRY(trainer.SaveCheckpoint(file));
  return file.Commit();
}

Status RestoreCheckpoint(Trainer& trainer, const std::string& path) {
  RONDO_ASSIGN(const Bytes file, MapFile(path));
  return WithContext(trainer.RestoreCheckpoint(file.view()), "%s", path.c_str());
}

}  // namespace rondo
