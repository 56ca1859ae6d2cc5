#include "base/error.h"
#include "rondo/host.h"

#ifdef RONDO_THREADS
#include <atomic>
#include <chrono>
#include <system_error>
#include <thread>
#include <vector>
#endif

namespace rondo {

#ifdef RONDO_THREADS
namespace {

constexpr int kMaxThreads = 256;

// Waking a sleeping thread takes longer than the serial part of a small training step, so a waiter
// first polls for a while. It yields as it does, in case the thread it waits for needs the core.
void AwaitChange(const std::atomic<int>& value, int old) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::microseconds(500);
  while (value.load(std::memory_order_acquire) == old) {
    if (std::chrono::steady_clock::now() < deadline) {
      std::this_thread::yield();
    } else {
      value.wait(old, std::memory_order_acquire);
    }
  }
}

class ThreadPool final : public Workers {
 public:
  ~ThreadPool() override {
    Start(nullptr, nullptr);
    for (std::thread& thread : threads_) thread.join();
  }

  void AddThread() { threads_.emplace_back(&ThreadPool::Serve, this, count()); }

  int count() const override { return static_cast<int>(threads_.size()) + 1; }

  void Run(void (*task)(void*, int), void* context) override {
    Start(task, context);
    task(context, 0);
    while (const int busy = busy_.load(std::memory_order_acquire)) AwaitChange(busy_, busy);
  }

 private:
  // A null task ends the threads.
  void Start(void (*task)(void*, int), void* context) {
    task_ = task;
    context_ = context;
    busy_.store(count() - 1, std::memory_order_relaxed);
    round_.fetch_xor(1, std::memory_order_release);
    round_.notify_all();
  }

  void Serve(int index) {
    for (int round = 0;; round ^= 1) {
      AwaitChange(round_, round);
      if (task_ == nullptr) return;
      task_(context_, index);
      busy_.fetch_sub(1, std::memory_order_release);
      busy_.notify_one();
    }
  }

  std::vector<std::thread> threads_;
  void (*task_)(void*, int) = nullptr;
  void* context_ = nullptr;
  std::atomic<int> round_ = 0;
  std::atomic<int> busy_ = 0;
};

}  // namespace

Result<std::unique_ptr<Workers>> MakeThreadPool(int threads) {
  if (threads < 1 || threads > kMaxThreads)
    return InvalidArgument("asked for %d threads, expected 1 to %d", threads, kMaxThreads);
  auto pool = std::make_unique<ThreadPool>();
  try {
    while (pool->count() < threads) pool->AddThread();
  } catch (const std::system_error& error) {
    return OutOfMemory("cannot start %d threads: %s", threads, error.what());
  }
  return std::unique_ptr<Workers>(std::move(pool));
}

#else

Result<std::unique_ptr<Workers>> MakeThreadPool(int /*threads*/) {
  return Unsupported("this build leaves out threads (RONDO_THREADS)");
}

#endif

}  // namespace rondo
