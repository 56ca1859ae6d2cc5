// Saves a compiled model's training a page at a time, into two slots in turn.
//
// What it writes is an ordinary checkpoint (docs/checkpoints.md). The compiler has cut that into
// pieces, of which the constant ones are in flash and the others lie in the arena. A slot counts
// only if its checksum is right, and a save never touches the newest one that does. So after a
// power cut at any moment, either the old checkpoint or the new one is there.

#ifndef RONDO_SDK_FIRMWARE_CHECKPOINTS_H_
#define RONDO_SDK_FIRMWARE_CHECKPOINTS_H_

#include <algorithm>
#include <utility>

#include "base/checksum.h"
#include "sdk/firmware/machine.h"

namespace rondo::firmware {

struct Piece {
  enum Kind : std::uint8_t {
    kIdentity,  // Constant, and a checkpoint with other bytes here is not ours.
    kText,      // Constant, but another build of the same model may have others.
    kSize,      // Constant likewise: the u64 that is the size of the whole.
    kRest,      // The last piece: text that in another build may have another length.
    kNumber,    // The checkpoint's, in the arena: a u64 that grows with each save.
    kValues,    // In the arena.
  };

  Kind kind;
  std::uint32_t offset;  // Into Format::text, or the arena.
  std::uint32_t bytes;
};

struct Format {
  std::span<const Piece> pieces;  // The checksum follows them.
  const unsigned char* text;
  std::uint32_t slot_bytes;
  std::uint32_t page_bytes;
  std::uint32_t page;  // Room for one in the arena.
};

// Storage is the struct of callbacks in the model's header.
template <class Storage>
class Checkpoints {
 public:
  Checkpoints(const Machine& machine, const Format& format, const Storage& storage)
      : machine_(machine), format_(format), storage_(storage) {}

  // `number` is the arena's kNumber piece.
  Fault Save(std::uint64_t& number) {
    const Slot slots[] = {Read(0, false), Read(1, false)};
    // Of two that are no use, one that cannot be read just now might still be.
    const int slot = slots[0].number != slots[1].number
                         ? (slots[0].number > slots[1].number ? 1 : 0)
                         : (slots[0].failed && !slots[1].failed ? 1 : 0);
    // The slot that was saved or restored last may be the one that cannot be read.
    const std::uint64_t newest = std::max(slots[0].number, slots[1].number);
    if (slots[slot].failed && newest > 0 && number > newest) return Fault::kStorageFailed;
    if (storage_.erase != nullptr && storage_.erase(storage_.context, slot) != 0)
      return Fault::kStorageFailed;
    const std::uint64_t before = std::exchange(number, std::max(number, newest) + 1);
    Begin(slot);
    for (const Piece& piece : format_.pieces) {
      const std::byte* const bytes = BytesOf(piece);
      for (std::uint32_t i = 0; i < piece.bytes && !failed_; ++i) Put(bytes[i]);
    }
    const std::uint64_t sum = checksum_.value();
    for (int i = 0; i < 8; ++i) Put(static_cast<std::byte>(sum >> 8 * i));
    while (position_ % format_.page_bytes != 0) Put(std::byte{0xff});  // As erased flash.
    // Worn flash takes a write without complaint, and the next save would go for the good slot.
    if (!failed_ && Read(slot, false).number == number && number > 0) return Fault::kOk;
    number = before;
    return Fault::kStorageFailed;
  }

  // Sets `spoiled` if the arena has taken part of a checkpoint that then failed to read.
  Fault Restore(bool& spoiled) {
    const Slot slots[] = {Read(0, false), Read(1, false)};
    const int slot = slots[1].number > slots[0].number ? 1 : 0;
    if (slots[slot].number == 0)
      return slots[0].failed || slots[1].failed ? Fault::kStorageFailed : Fault::kNoCheckpoint;
    spoiled = Read(slot, true).number == 0;
    return spoiled ? Fault::kStorageFailed : Fault::kOk;
  }

 private:
  struct Slot {
    std::uint64_t number = 0;  // 0 unless it holds a whole checkpoint of this model.
    bool failed = false;
  };

  const std::byte* BytesOf(const Piece& piece) const {
    if (piece.kind >= Piece::kNumber) return machine_.InArena(piece.offset);
    return reinterpret_cast<const std::byte*>(format_.text) + piece.offset;
  }

  void Begin(int slot) {
    slot_ = slot;
    position_ = 0;
    failed_ = false;
    checksum_ = {};
  }

  [[gnu::noinline]] void Put(std::byte byte) {
    std::byte* const page = machine_.InArena(format_.page);
    page[position_++ % format_.page_bytes] = byte;
    checksum_.Add({&byte, 1});
    if (position_ % format_.page_bytes != 0 || failed_) return;
    failed_ = storage_.write(storage_.context, slot_, position_ - format_.page_bytes, page,
                             format_.page_bytes) != 0;
  }

  [[gnu::noinline]] std::byte Get() {
    std::byte* const page = machine_.InArena(format_.page);
    if (position_ % format_.page_bytes == 0 && !failed_)
      failed_ = storage_.read(storage_.context, slot_, position_, page, format_.page_bytes) != 0;
    const std::byte byte = page[position_++ % format_.page_bytes];
    checksum_.Add({&byte, 1});
    return byte;
  }

  [[gnu::noinline]] Slot Read(int slot, bool load) {
    Begin(slot);
    std::uint64_t number = 0;
    std::uint64_t size = 0;
    for (const Piece& piece : format_.pieces.first(format_.pieces.size() - 1)) {
      const std::byte* const own = BytesOf(piece);
      for (std::uint32_t i = 0; i < piece.bytes; ++i) {
        const std::byte byte = Get();
        if (failed_ || (piece.kind == Piece::kIdentity && byte != own[i])) return {0, failed_};
        if (piece.kind == Piece::kSize) size |= std::to_integer<std::uint64_t>(byte) << 8 * i;
        if (piece.kind == Piece::kNumber) number |= std::to_integer<std::uint64_t>(byte) << 8 * i;
        if (load && piece.kind >= Piece::kNumber) *machine_.InArena(piece.offset + i) = byte;
      }
    }
    if (size > format_.slot_bytes) return {};
    while (position_ + sizeof(std::uint64_t) < size && !failed_) Get();
    const std::uint64_t sum = checksum_.value();
    for (int i = 0; i < 8; ++i) {
      if (Get() != static_cast<std::byte>(sum >> 8 * i) || failed_) return {0, failed_};
    }
    return {number};
  }

  const Machine& machine_;
  const Format& format_;
  const Storage& storage_;
  Checksum checksum_;
  std::uint32_t position_ = 0;
  int slot_ = 0;
  bool failed_ = false;
};

}  // namespace rondo::firmware

#endif  // RONDO_SDK_FIRMWARE_CHECKPOINTS_H_
