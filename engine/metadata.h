// The named entries that a model's file keeps beside its graph.

#ifndef RONDO_ENGINE_METADATA_H_
#define RONDO_ENGINE_METADATA_H_

#include <string_view>

#include "engine/graph.h"

namespace rondo {

// Null if there is none.
inline const Metadata* FindMetadata(const Graph& graph, std::string_view name) {
  for (const Metadata& entry : graph.file.metadata) {
    if (entry.name == name) return &entry;
  }
  return nullptr;
}

inline std::string_view TextOf(const Metadata& entry) {
  return {reinterpret_cast<const char*>(entry.data.data()), entry.data.size()};
}

// Replaces any entry of that name.
inline void SetMetadata(Graph& graph, std::string_view name, std::string_view text) {
  std::erase_if(graph.file.metadata, [&](const Metadata& entry) { return entry.name == name; });
  graph.file.metadata.push_back({std::string(name), Bytes::Copy(std::as_bytes(std::span(text)))});
}

}  // namespace rondo

#endif  // RONDO_ENGINE_METADATA_H_
