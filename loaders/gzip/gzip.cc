#include "loaders/gzip/gzip.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <vector>

namespace rondo {
namespace {

constexpr std::size_t kGzipChunk = 1 << 16;

class GzipSource final : public ByteSource {
 public:
  explicit GzipSource(std::shared_ptr<ByteSource> file) : file_(std::move(file)) {}
  GzipSource(const GzipSource&) = delete;
  GzipSource& operator=(const GzipSource&) = delete;
  ~GzipSource() override { inflateEnd(&stream_); }

  Status Open(std::size_t most_bytes) {
    constexpr int kGzipWindow = 16 + MAX_WBITS;
    if (inflateInit2(&stream_, kGzipWindow) != Z_OK) return OutOfMemory("no memory to unpack it");
    do {
      RONDO_TRY(Unpack(kGzipChunk));
      if (position_ > most_bytes)
        return OutOfMemory("it unpacks to more than %zu MiB; unpack it first", most_bytes >> 20);
    } while (!held_.empty());
    size_ = position_;
    return {};
  }

  std::size_t size() const override { return size_; }

  Result<std::span<const std::byte>> Read(std::size_t offset, std::size_t count) override {
    if (offset < position_) {
      inflateReset(&stream_);
      position_ = taken_ = 0;
      between_members_ = false;
    }
    for (std::size_t rest = offset - position_; rest > 0; rest -= std::min(rest, kGzipChunk))
      RONDO_TRY(Unpack(std::min(rest, kGzipChunk)));
    RONDO_TRY(Unpack(count));
    if (held_.size() < count) return IoError("it was changed while it was in use");
    return std::span<const std::byte>(held_);
  }

 private:
  // Replaces `held_` with the next bytes, which are fewer than `count` only at the end.
  Status Unpack(std::size_t count) {
    held_.resize(count);
    std::size_t done = 0;
    while (done < count && !(between_members_ && taken_ == file_->size())) {
      RONDO_ASSIGN(const std::span<const std::byte> packed,
                   file_->Read(taken_, std::min(kGzipChunk, file_->size() - taken_)));
      // Files that were joined or appended to have several members, and a tape pads them with
      // zeros.
      if (between_members_ && packed[0] == std::byte{0}) {
        const auto is_zero = [](std::byte byte) { return byte == std::byte{0}; };
        taken_ += std::find_if_not(packed.begin(), packed.end(), is_zero) - packed.begin();
        continue;
      }
      const std::size_t room = std::min(count - done, kGzipChunk);
      stream_.next_in = reinterpret_cast<const Bytef*>(packed.data());
      stream_.avail_in = static_cast<uInt>(packed.size());
      stream_.next_out = reinterpret_cast<Bytef*>(held_.data() + done);
      stream_.avail_out = static_cast<uInt>(room);
      const int result = inflate(&stream_, Z_NO_FLUSH);
      if (result == Z_BUF_ERROR) return InvalidFile("the gzip file is truncated");
      if (result != Z_OK && result != Z_STREAM_END)
        return InvalidFile("the gzip file is damaged: %s",
                           stream_.msg ? stream_.msg : zError(result));
      taken_ += packed.size() - stream_.avail_in;
      done += room - stream_.avail_out;
      between_members_ = result == Z_STREAM_END;
      if (between_members_) inflateReset(&stream_);
    }
    held_.resize(done);
    position_ += done;
    return {};
  }

  std::shared_ptr<ByteSource> file_;
  z_stream stream_ = {};
  std::size_t taken_ = 0;     // Of the file.
  std::size_t position_ = 0;  // In its contents.
  std::size_t size_ = 0;
  bool between_members_ = false;
  std::vector<std::byte> held_;
};

}  // namespace

bool IsGzip(std::span<const std::byte> start) {
  return start.size() >= 4 && start[0] == std::byte{0x1f} && start[1] == std::byte{0x8b} &&
         start[2] == std::byte{Z_DEFLATED} && start[3] < std::byte{0x20};
}

Result<std::shared_ptr<ByteSource>> OpenGzip(const std::shared_ptr<ByteSource>& file,
                                             std::size_t most_bytes) {
  const auto source = std::make_shared<GzipSource>(file);
  RONDO_TRY(source->Open(most_bytes));
  return std::shared_ptr<ByteSource>(source);
}

}  // namespace rondo
