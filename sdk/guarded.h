// Calls that read a model and allocate, with a full heap as an error (base/heap_guard.h).

#ifndef RONDO_SDK_GUARDED_H_
#define RONDO_SDK_GUARDED_H_

#include "base/heap_guard.h"
#include "engine/provenance.h"
#include "sdk/model_access.h"

namespace rondo {

// Every pointer of the model that a call may copy. One that is missed leaks, after a failure.
inline void WatchCounts(HeapGuard& guard, const Model& model) {
  if constexpr (!RONDO_HEAP_GUARD) return;
  const auto watch = [&](const Tensor& tensor) {
    guard.WatchCount(tensor.data.owner());
    guard.WatchCount(tensor.quantization);
    guard.WatchCount(tensor.provenance);
    if (tensor.provenance == nullptr) return;
    for (const Provenance::Run& run : tensor.provenance->runs) guard.WatchCount(run.tensor);
  };
  const auto& impl = ModelAccess::ImplOf(model);
  guard.WatchCount(ModelAccess::PointerOf(model));
  guard.WatchCount(impl.former);
  guard.WatchCount(impl.graph.file.signature);
  for (const Tensor& tensor : impl.graph.tensors) watch(tensor);
  for (const Variable& variable : impl.graph.variables) watch(variable.initial);
  for (const Metadata& metadata : impl.graph.file.metadata) guard.WatchCount(metadata.data.owner());
}

template <class Body>
auto Guarded(const Model& model, const Body& body) {
  HeapGuard guard;
  return guard.Run([&] {
    WatchCounts(guard, model);
    return body();
  });
}

}  // namespace rondo

#endif  // RONDO_SDK_GUARDED_H_
