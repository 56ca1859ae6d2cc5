// libFuzzer's entry points, for the target RONDO_TARGET and the mutator RONDO_MUTATOR, if any.

#include <algorithm>

#include "tests/fuzz/mutators.h"
#include "tests/fuzz/targets.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const rondo::Status status =
      rondo::fuzz::RONDO_TARGET(rondo::Bytes(std::as_bytes(std::span(data, size))));
  rondo::fuzz::Expect(status.ok() || *status.message() != 0, "a refusal has a message");
  return 0;
}

#ifdef RONDO_MUTATOR
extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t capacity);

// One time in four, libFuzzer changes the bytes in its own way.
extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size,
                                               std::size_t capacity, unsigned seed) {
  rondo::Random random(seed);
  const auto bytes = reinterpret_cast<std::byte*>(data);
  for (int tries = random.Below(4) == 0 ? 0 : 4; tries > 0; --tries) {
    std::vector<std::byte> file(bytes, bytes + size);
    if (!rondo::fuzz::RONDO_MUTATOR(file, random) || file.size() > capacity) continue;
    std::copy(file.begin(), file.end(), bytes);
    return file.size();
  }
  return LLVMFuzzerMutate(data, size, capacity);
}
#endif
