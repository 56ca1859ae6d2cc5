// What the targets of Rondo's own formats share.

#ifndef RONDO_TESTS_FUZZ_STORED_H_
#define RONDO_TESTS_FUZZ_STORED_H_

#include <cstring>
#include <vector>

#include "base/checksum.h"
#include "base/error.h"
#include "rondo/host.h"
#include "sdk/training/checkpoint_format.h"
#include "tests/fuzz/targets.h"

namespace rondo::fuzz {

// The model that the frozen checkpoints, slot and adapter are of.
inline const Model& Classifier() {
  static const Model model = ExpectValue(
      LoadModel(RONDO_SOURCE_DIR "/tests/data/gru/k2_classifier_biases/model.tflite"), "it loads");
  return model;
}

// Ends the first `length` bytes in their checksum. Hardly any mutation would get past it otherwise.
inline void RepairChecksum(std::span<std::byte> bytes, std::uint64_t length) {
  if (length < 2 * sizeof(std::uint64_t) || length > bytes.size()) return;
  Checksum checksum;
  checksum.Add(bytes.first(length - sizeof(std::uint64_t)));
  const std::uint64_t sum = checksum.value();
  std::memcpy(&bytes[length - sizeof(sum)], &sum, sizeof(sum));
}

// A slot and an adapter both give their size where a checkpoint does.
inline std::vector<std::byte> WithSoundChecksum(const Bytes& file) {
  std::vector<std::byte> bytes(file.view().begin(), file.view().end());
  RepairChecksum(bytes, checkpoint::ReadAs<checkpoint::Header>(bytes).bytes);
  return bytes;
}

inline Status ExpectUsable(const Result<Model>& learnt) {
  RONDO_TRY(learnt.status());
  (void)ExpectValue(learnt->Save(), "a model that has taken weights can be saved");
  return {};
}

}  // namespace rondo::fuzz

#endif  // RONDO_TESTS_FUZZ_STORED_H_
