// Turns a full heap into an error, in firmware that has no exceptions to do that with.
//
// The standard containers cannot return a failure. So while a guarded call runs, operator new keeps
// a ledger of the blocks that are live, and when malloc fails it jumps back to the guard, which
// frees them. No destructor runs on the way. That is sound for a call that
//   - owns nothing but memory, and calls none of the user's code,
//   - changes nothing that existed before it, but for the counts of pointers given to WatchCount.
//
// Without RONDO_HEAP_GUARD, all of this is plain calls.

#ifndef RONDO_BASE_HEAP_GUARD_H_
#define RONDO_BASE_HEAP_GUARD_H_

#include <cstddef>
#include <cstdlib>
#include <memory>

#include "rondo/status.h"

#ifndef RONDO_HEAP_GUARD
#define RONDO_HEAP_GUARD 0
#endif

namespace rondo {

#if RONDO_HEAP_GUARD
// malloc and free, with an entry in the ledger.
void* TryAllocate(std::size_t bytes);
void Deallocate(void* block);

class HeapGuard {
 public:
  HeapGuard();
  HeapGuard(const HeapGuard&) = delete;
  HeapGuard& operator=(const HeapGuard&) = delete;
  ~HeapGuard();

  // Within another guard this one does nothing, and a failure ends that one's call.
  bool is_outermost() const;

  // If the call fails, the pointer gets back the count that it has now.
  template <class T>
  void WatchCount(const std::shared_ptr<T>& pointer) {
    if (pointer.use_count() > 0 && is_outermost())
      watched_ = new Watched{pointer, pointer.use_count(), watched_};
  }

  // `body` returns a Status or a Result.
  template <class Body>
  [[gnu::noinline]] auto Run(const Body& body) -> decltype(body()) {
    // Unlike newlib's setjmp, the compiler's also keeps the FPU's registers.
    if (__builtin_setjmp(resume_) != 0) return Recover();
    return Call(body);
  }

 private:
  friend void* TryAllocate(std::size_t bytes);
  friend void Deallocate(void* block);
  friend void* AllocateOrLeave(std::size_t bytes);

  struct Watched {
    std::shared_ptr<const void> pointer;
    long count;  // With this copy.
    Watched* earlier;
  };

  // Apart, since a function that can be jumped into is hardly optimised.
  template <class Body>
  [[gnu::noinline]] auto Call(const Body& body) {
    return body();
  }
  void StopWatching(bool failed);
  Status Recover();

  void* resume_[5];
  Watched* watched_ = nullptr;
  void** ledger_ = nullptr;
  std::size_t entries_ = 0;
  std::size_t room_ = 0;
};
#else
inline void* TryAllocate(std::size_t bytes) { return std::malloc(bytes); }
inline void Deallocate(void* block) { std::free(block); }

struct HeapGuard {
  template <class T>
  void WatchCount(const std::shared_ptr<T>& /*pointer*/) {}
  template <class Body>
  auto Run(const Body& body) {
    return body();
  }
};
#endif

}  // namespace rondo

#endif  // RONDO_BASE_HEAP_GUARD_H_
