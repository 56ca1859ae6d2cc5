// A WAV file is "RIFF", a size and "WAVE", and then chunks: a name, a size, and that many bytes,
// padded to an even count. "fmt " describes the samples in "data". RF64 and BW64 have sizes above
// 4 GiB, which are in "ds64".

#include "loaders/wav/wav.h"

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>
#include <cstdint>
#include <optional>
#include <string_view>

namespace rondo {
namespace {

constexpr std::size_t kRiffHeaderBytes = 12;
constexpr std::size_t kChunkHeaderBytes = 8;
constexpr int kPcmTag = 1;
constexpr int kFloatTag = 3;
constexpr int kExtensibleTag = 0xfffe;

std::string_view NameAt(std::span<const std::byte> bytes, std::size_t offset) {
  return {reinterpret_cast<const char*>(bytes.data()) + offset, 4};
}

std::uint64_t LittleEndian(std::span<const std::byte> bytes, std::size_t offset,
                           std::size_t count) {
  std::uint64_t value = 0;
  while (count-- > 0) value = value << 8 | std::to_integer<std::uint64_t>(bytes[offset + count]);
  return value;
}

struct WavFormat {
  bool floating;
  std::size_t channels;
  std::size_t width;  // Of a sample, in bytes. Fewer valid bits are the upper ones.
  int sample_rate;
};

Result<WavFormat> ParseFormat(std::span<const std::byte> chunk) {
  if (chunk.size() < 16) return InvalidFile("its format chunk is too short");
  auto tag = static_cast<int>(LittleEndian(chunk, 0, 2));
  if (tag == kExtensibleTag && chunk.size() >= 26)
    tag = static_cast<int>(LittleEndian(chunk, 24, 2));
  if (tag != kPcmTag && tag != kFloatTag) {
    return Unsupported("its sound is compressed (%s); save it as PCM",
                       tag == 6                  ? "A-law"
                       : tag == 7                ? "mu-law"
                       : tag == 2 || tag == 0x11 ? "ADPCM"
                                                 : Format("format 0x%x", tag).c_str());
  }
  const auto channels = static_cast<std::size_t>(LittleEndian(chunk, 2, 2));
  const std::uint64_t rate = LittleEndian(chunk, 4, 4);
  const auto frame = static_cast<std::size_t>(LittleEndian(chunk, 12, 2));
  const auto bits = static_cast<std::size_t>(LittleEndian(chunk, 14, 2));
  const std::size_t width = (bits + 7) / 8;
  if (channels == 0 || rate == 0 || rate > INT32_MAX || frame != channels * width ||
      (tag == kFloatTag ? bits != 32 && bits != 64 : width < 1 || width > 4)) {
    return InvalidFile(
        "its format makes no sense: %zu channels of %zu bits in frames of %zu bytes, at %ju Hz",
        channels, bits, frame, static_cast<std::uintmax_t>(rate));
  }
  return WavFormat{tag == kFloatTag, channels, width, static_cast<int>(rate)};
}

// The samples of a data chunk, as float32 or as they are.
class WavSamples final : public ByteSource {
 public:
  WavSamples(std::shared_ptr<ByteSource> file, std::size_t start, std::size_t count,
             const WavFormat& format, bool decodes)
      : file_(std::move(file)), start_(start), count_(count), format_(format), decodes_(decodes) {}

  std::size_t size() const override { return count_ * (decodes_ ? sizeof(float) : format_.width); }

  Result<std::span<const std::byte>> Read(std::size_t offset, std::size_t count) override {
    if (!decodes_) return file_->Read(start_ + offset, count);
    const std::size_t width = format_.width;
    decoded_.resize(count / sizeof(float));
    RONDO_ASSIGN(const std::span<const std::byte> bytes,
                 file_->Read(start_ + offset / sizeof(float) * width, decoded_.size() * width));
    for (std::size_t i = 0; i < decoded_.size(); ++i)
      decoded_[i] = Decode(LittleEndian(bytes, i * width, width));
    return std::as_bytes(std::span(decoded_));
  }

 private:
  float Decode(std::uint64_t bits) const {
    if (format_.floating) {
      const auto value = std::bit_cast<double>(bits);
      return static_cast<float>(std::abs(value) > FLT_MAX ? value * INFINITY : value);
    }
    if (format_.width == 1) bits ^= 0x80;  // Bytes alone are unsigned.
    return static_cast<float>(static_cast<std::int32_t>(bits << (32 - 8 * format_.width))) *
           0x1p-31F;
  }

  std::shared_ptr<ByteSource> file_;
  std::size_t start_;
  std::size_t count_;
  WavFormat format_;
  bool decodes_;
  std::vector<float> decoded_;
};

Result<Sound> SoundAt(const std::shared_ptr<ByteSource>& file, std::size_t start, std::size_t bytes,
                      const WavFormat& format, bool as_int16) {
  const std::size_t frames = bytes / (format.channels * format.width);
  if (frames == 0) return InvalidFile("it holds no sound");
  if (as_int16 && (format.floating || format.width != 2))
    return InvalidArgument("the model takes integers, so the sound must be 16-bit PCM");
  const bool decodes = !as_int16 && !(format.floating && format.width == sizeof(float));
  return Sound{
      {as_int16 ? DType::kInt16 : DType::kFloat32,
       {static_cast<std::int64_t>(frames), static_cast<std::int64_t>(format.channels)},
       std::make_shared<WavSamples>(file, start, frames * format.channels, format, decodes),
       0},
      format.sample_rate};
}

// Of the `bytes` at the end of a file, those before any tags, which a writer adds as it closes.
Result<std::size_t> BytesBeforeTags(ByteSource& file, std::size_t bytes) {
  constexpr std::size_t kMostTagBytes = 1 << 14;
  const std::size_t held = std::min(bytes, kMostTagBytes);
  RONDO_ASSIGN(const std::span<const std::byte> tail, file.Read(file.size() - held, held));
  std::size_t end = held;
  for (std::size_t body = held; body >= kChunkHeaderBytes; --body) {
    const std::size_t start = body - kChunkHeaderBytes;
    const std::string_view name = NameAt(tail, start);
    const std::uint64_t length = LittleEndian(tail, start + 4, 4);
    if ((name == "LIST" || name == "id3 " || name == "ID3 " || name == "cue ") &&
        (body + length == end || body + length + length % 2 == end))
      end = start;
  }
  return bytes - (held - end);
}

}  // namespace

bool IsWav(std::span<const std::byte> start) {
  if (start.size() < kRiffHeaderBytes || NameAt(start, 8) != "WAVE") return false;
  const std::string_view kind = NameAt(start, 0);
  return kind == "RIFF" || kind == "RF64" || kind == "BW64" || kind == "RIFX";
}

Result<Sound> OpenWav(const std::shared_ptr<ByteSource>& file, bool as_int16) {
  const std::size_t size = file->size();
  RONDO_ASSIGN(std::span<const std::byte> part, file->Read(0, std::min(size, kRiffHeaderBytes)));
  if (!IsWav(part)) return InvalidFile("this is no WAV file");
  if (NameAt(part, 0) == "RIFX")
    return Unsupported("it is big-endian; save it as an ordinary WAV file");
  std::uint64_t riff_bytes = LittleEndian(part, 4, 4);

  std::optional<WavFormat> format;
  std::optional<std::uint64_t> long_size;
  for (std::size_t offset = kRiffHeaderBytes; offset + kChunkHeaderBytes <= size;) {
    RONDO_ASSIGN(part, file->Read(offset, kChunkHeaderBytes));
    const std::string name(NameAt(part, 0));
    std::uint64_t bytes = LittleEndian(part, 4, 4);
    offset += kChunkHeaderBytes;
    const std::size_t left = size - offset;
    if (name == "data") {
      if (!format) return InvalidFile("its samples come before their format");
      if (long_size && bytes == UINT32_MAX) bytes = *long_size;
      // A program that writes to a pipe cannot go back to its header, and leaves 0 or about 2^31 or
      // 2^32 there.
      if (bytes == 0 ? riff_bytes <= offset || riff_bytes == UINT32_MAX
                     : bytes > left && (bytes + 0x10000) % 0x80000000 <= 0x10000) {
        RONDO_ASSIGN(const std::size_t before_tags, BytesBeforeTags(*file, left));
        return SoundAt(file, offset, before_tags, *format, as_int16);
      }
      if (bytes > left) {
        return InvalidFile("it is truncated: it has %zu of its %ju bytes of sound", left,
                           static_cast<std::uintmax_t>(bytes));
      }
      RONDO_ASSIGN(Sound sound,
                   SoundAt(file, offset, static_cast<std::size_t>(bytes), *format, as_int16));
      const std::uint64_t claimed =
          std::max(offset + bytes + bytes % 2 - kChunkHeaderBytes, riff_bytes);
      if (claimed < size - kChunkHeaderBytes)
        sound.unclaimed_bytes = size - kChunkHeaderBytes - static_cast<std::size_t>(claimed);
      return sound;
    }
    if (bytes > left) break;
    RONDO_ASSIGN(part,
                 file->Read(offset, static_cast<std::size_t>(std::min<std::uint64_t>(bytes, 40))));
    if (name == "fmt ") {
      RONDO_ASSIGN(format, ParseFormat(part));
    }
    if (name == "ds64" && part.size() >= 16) {
      riff_bytes = LittleEndian(part, 0, 8);
      long_size = LittleEndian(part, 8, 8);
    }
    offset += static_cast<std::size_t>(bytes + bytes % 2);
  }
  return InvalidFile("it is truncated or damaged: it ends before its samples");
}

Result<std::vector<std::byte>> WavHeader(std::size_t samples, int channels, int sample_rate) {
  constexpr std::uint64_t kRestOfHeader = 50;
  const std::uint64_t bytes = std::uint64_t{samples} * sizeof(float);
  if (channels > UINT16_MAX / 4)
    return InvalidArgument("a WAV file cannot have %d channels", channels);
  if (bytes + kRestOfHeader > UINT32_MAX)
    return InvalidArgument("the sound is above a WAV file's 4 GiB");
  std::vector<std::byte> header;
  const auto name = [&](std::string_view text) {
    for (const char c : text) header.push_back(static_cast<std::byte>(c));
  };
  const auto number = [&](std::uint64_t value, int count) {
    for (int i = 0; i < count; ++i) header.push_back(static_cast<std::byte>(value >> 8 * i));
  };
  const std::uint64_t frame = sizeof(float) * channels;
  name("RIFF");
  number(bytes + kRestOfHeader, 4);
  name("WAVEfmt ");
  number(18, 4);
  number(kFloatTag, 2);
  number(channels, 2);
  number(sample_rate, 4);
  number(frame * sample_rate, 4);
  number(frame, 2);
  number(32, 2);
  number(0, 2);  // No further fields.
  name("fact");
  number(4, 4);
  number(bytes / frame, 4);
  name("data");
  number(bytes, 4);
  return header;
}

}  // namespace rondo
