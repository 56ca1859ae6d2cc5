// Reads a firmware's checkpoint slot, as the firmware does and as the workstation does. Both have
// the model and the options that tests/data/frozen/firmware_v1.slot is from.

#include <algorithm>
#include <array>
#include <vector>

#include "base/error.h"
#include "sdk/firmware/learner.h"
#include "sdk/host/compile/checkpoint.h"
#include "tests/fuzz/stored.h"
#include "tests/fuzz/targets.h"

namespace rondo::fuzz {
namespace {

// The two slots, behind the callbacks of a compiled model's header.
struct Flash {
  using Slots = std::array<std::vector<std::byte>, 2>;

  static int read(Slots* slots, int slot, std::size_t offset, std::byte* to, std::size_t bytes) {
    Expect(offset + bytes <= (*slots)[slot].size(), "a read stays within its slot");
    std::memcpy(to, &(*slots)[slot][offset], bytes);
    return 0;
  }
  static int write(Slots* slots, int slot, std::size_t offset, const std::byte* from,
                   std::size_t bytes) {
    Expect(offset + bytes <= (*slots)[slot].size(), "a write stays within its slot");
    std::memcpy(&(*slots)[slot][offset], from, bytes);
    return 0;
  }

  Slots* context;
  int (*erase)(Slots*, int) = nullptr;
};

// Restores from the slot beside a blank one, saves, and restores that after a restart.
Status RestoreOnDevice(std::span<const std::byte> slot) {
  constexpr std::uint32_t kPageBytes = 256;
  const TrainerOptions sgd = {.optimizer = Optimizer::kSgd, .batch_size = 12, .momentum = 0.5F};
  static const emit::FirmwarePlan plan =
      ExpectValue(emit::PlanFirmware(Classifier(), {.training = sgd}), "it compiles");
  static const emit::CheckpointPattern pattern =
      ExpectValue(emit::PatternOfCheckpoints(Classifier(), plan, kPageBytes), "it has checkpoints");
  const firmware::Format format = {pattern.pieces,
                                   reinterpret_cast<const unsigned char*>(pattern.text.data()),
                                   static_cast<std::uint32_t>(pattern.slot_bytes), kPageBytes,
                                   static_cast<std::uint32_t>(plan.layout.local)};

  Flash::Slots slots;
  slots.fill(std::vector(pattern.slot_bytes, std::byte{0xff}));
  std::ranges::copy(slot.first(std::min(slot.size(), pattern.slot_bytes)), slots[0].begin());
  const Flash flash = {&slots};
  std::vector<std::byte> arena(plan.layout.arena_bytes);
  const firmware::Machine machine({}, arena.data());
  firmware::Checkpoints checkpoints(machine, format, flash);
  std::uint64_t& number = machine.InArena<firmware::Ledger>(plan.layout.progress)->checkpoints;
  const std::span kept(machine.InArena(0), plan.layout.local);

  bool spoiled = false;
  if (checkpoints.Restore(spoiled) != Fault::kOk) {
    Expect(!spoiled && std::ranges::count(kept, std::byte{0}) == std::ssize(kept),
           "a refused slot changes nothing");
    return InvalidArgument("the firmware finds no checkpoint");
  }
  const bool countable = number < UINT64_MAX;
  Expect((checkpoints.Save(number) == Fault::kOk) == countable, "sound flash takes a save");
  const std::vector saved(kept.begin(), kept.end());
  std::ranges::fill(arena, std::byte{0});
  Expect(checkpoints.Restore(spoiled) == Fault::kOk && std::ranges::equal(kept, saved),
         "the latest save is restored");
  return {};
}

}  // namespace

Status TrySlot(const Bytes& file) {
  const std::vector<std::byte> slot = WithSoundChecksum(file);
  const Status on_device = RestoreOnDevice(slot);
  RONDO_TRY(ExpectUsable(emit::ApplySlot(Classifier(), slot)));
  return on_device;
}

}  // namespace rondo::fuzz
