// Apart from model.cc so that a program which never saves links no writer.

#include "loaders/circle/writer.h"
#include "sdk/model_access.h"

namespace rondo {

Result<std::vector<std::byte>> Model::Save() const { return WriteCircle(impl_->graph); }

}  // namespace rondo
