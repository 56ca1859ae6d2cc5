// Reading Circle and TFLite files, which share one container.

#ifndef RONDO_LOADERS_CIRCLE_READER_H_
#define RONDO_LOADERS_CIRCLE_READER_H_

#include <cstddef>
#include <span>

#include "base/bytes.h"
#include "engine/graph.h"
#include "rondo/status.h"

namespace rondo {

// Whether the bytes carry either format's identifier.
bool IsCircleOrTflite(std::span<const std::byte> file);

// Verifies the file and translates it. Constants point into `file` wherever it aligns them.
Result<Graph> ReadCircle(const Bytes& file);

}  // namespace rondo

#endif  // RONDO_LOADERS_CIRCLE_READER_H_
