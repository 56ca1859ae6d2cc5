// Reads a sound as reals and as integers, and writes it again.

#include "loaders/wav/wav.h"

#include <cstring>

#include "tests/fuzz/targets.h"

namespace rondo::fuzz {

Status TryWav(const Bytes& file) {
  const auto source = std::make_shared<MemorySource>(file);
  RONDO_ASSIGN(const Sound sound, OpenWav(source));
  const std::size_t count = sound.samples.size();
  const auto channels = static_cast<int>(sound.samples.shape()[1]);
  Expect(count > 0 && count == sound.samples.rows() * channels, "a sound fills its shape");
  const Elements reals = ExpectValue(sound.samples.Read(0, count), "an opened sound can be read");

  if (const Result<Sound> whole = OpenWav(source, /*as_int16=*/true); whole.ok()) {
    const Elements integers = ExpectValue(whole->samples.Read(0, count), "so can its integers");
    for (std::size_t i = 0; i < count; ++i)
      Expect(integers[i] == reals[i] * 32768, "integers and reals agree");
  }

  Result<std::vector<std::byte>> written = WavHeader(count, channels, sound.sample_rate);
  if (!written.ok()) return {};
  written->insert(written->end(), reals.bytes.begin(), reals.bytes.end());
  const Sound again =
      ExpectValue(OpenWav(std::make_shared<MemorySource>(Bytes::Own(*std::move(written)))),
                  "what is written opens");
  const Elements copy = ExpectValue(again.samples.Read(0, count), "and can be read");
  Expect(again.sample_rate == sound.sample_rate && again.samples.shape() == sound.samples.shape() &&
             std::memcmp(copy.bytes.data(), reals.bytes.data(), reals.bytes.size()) == 0,
         "it is the same sound");
  return {};
}

}  // namespace rondo::fuzz
