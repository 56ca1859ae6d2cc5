#include "base/heap_guard.h"

#if RONDO_HEAP_GUARD
#include <malloc.h>

#include <algorithm>
#include <cstring>
#include <new>
#include <utility>

namespace rondo {
namespace {

// It is read and written only under newlib's lock on the heap, which is recursive, and which a
// guard holds throughout. So under an RTOS, no other task can take the guard for its own.
HeapGuard* active_guard = nullptr;

struct HeapLock {
  HeapLock() { __malloc_lock(_REENT); }
  ~HeapLock() { __malloc_unlock(_REENT); }
};

}  // namespace

void* TryAllocate(std::size_t bytes) {
  const HeapLock lock;
  HeapGuard* const guard = active_guard;
  if (guard == nullptr) return std::malloc(bytes);
  if (guard->entries_ == guard->room_) {
    const std::size_t room = guard->room_ + guard->room_ / 2 + 64;
    void* ledger = std::realloc(guard->ledger_, room * sizeof(void*));
    if (ledger == nullptr) return nullptr;
    guard->ledger_ = static_cast<void**>(ledger);
    guard->room_ = room;
  }
  void* block = std::malloc(bytes);
  if (block != nullptr) guard->ledger_[guard->entries_++] = block;
  return block;
}

void Deallocate(void* block) {
  const HeapLock lock;
  if (HeapGuard* const guard = active_guard; guard != nullptr && block != nullptr) {
    // Most blocks die young.
    for (std::size_t i = guard->entries_; i-- > 0;) {
      if (guard->ledger_[i] != block) continue;
      guard->ledger_[i] = guard->ledger_[--guard->entries_];
      break;
    }
  }
  std::free(block);
}

// Outside a guard it is the standard's operator new.
void* AllocateOrLeave(std::size_t bytes) {
  while (true) {
    if (void* block = TryAllocate(std::max<std::size_t>(bytes, 1))) return block;
    const std::new_handler make_room = std::get_new_handler();
    if (make_room == nullptr) break;
    make_room();
  }
  HeapGuard* const guard = (HeapLock(), active_guard);
  if (guard == nullptr) std::abort();
  __builtin_longjmp(guard->resume_, 1);
}

HeapGuard::HeapGuard() {
  __malloc_lock(_REENT);
  if (active_guard == nullptr) active_guard = this;
}

HeapGuard::~HeapGuard() {
  StopWatching(/*failed=*/false);
  std::free(ledger_);
  if (is_outermost()) active_guard = nullptr;
  __malloc_unlock(_REENT);
}

bool HeapGuard::is_outermost() const { return active_guard == this; }

void HeapGuard::StopWatching(bool failed) {
  using Pointer = std::shared_ptr<const void>;
  while (watched_ != nullptr) {
    // Each copy that was left behind is destroyed by proxy.
    while (failed && watched_->pointer.use_count() > watched_->count) {
      alignas(Pointer) std::byte proxy[sizeof(Pointer)];
      std::memcpy(proxy, &watched_->pointer, sizeof(Pointer));
      std::launder(reinterpret_cast<Pointer*>(proxy))->~Pointer();
    }
    delete std::exchange(watched_, watched_->earlier);
  }
}

Status HeapGuard::Recover() {
  StopWatching(/*failed=*/true);
  while (entries_ > 0) std::free(ledger_[--entries_]);
  return {StatusCode::kOutOfMemory, "the heap is full"};
}

}  // namespace rondo

// They are weak, so that a program's own take their place. The other forms call these two.
[[gnu::weak]] void* operator new(std::size_t bytes) { return rondo::AllocateOrLeave(bytes); }
[[gnu::weak]] void operator delete(void* block) noexcept { rondo::Deallocate(block); }
[[gnu::weak]] void operator delete(void* block, std::size_t /*bytes*/) noexcept {
  ::operator delete(block);
}
#endif  // RONDO_HEAP_GUARD
