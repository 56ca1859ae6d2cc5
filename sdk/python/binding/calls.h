// Calling the SDK from Python: errors, the GIL, signals, and objects that are for one thread.

#ifndef RONDO_SDK_PYTHON_BINDING_CALLS_H_
#define RONDO_SDK_PYTHON_BINDING_CALLS_H_

#include <nanobind/nanobind.h>

#include <chrono>
#include <exception>
#include <string>

#include "rondo/status.h"

namespace rondo::python {

namespace nb = nanobind;

// Throws the exception of rondo/_errors.py that goes with the status's code.
[[noreturn]] void Raise(const Status& status);
[[noreturn]] void Refuse(const std::string& message);

inline void Take(const Status& status) {
  if (!status.ok()) Raise(status);
}
template <class T>
T Take(Result<T>&& result) {
  Take(result.status());
  return *std::move(result);
}

// Lets other threads run for as long as it lives.
class Unlocked {
 public:
  Unlocked() : state_(PyEval_SaveThread()) {}
  Unlocked(const Unlocked&) = delete;
  ~Unlocked() { Lock(); }

  // Runs `body` with the GIL, and returns what it throws.
  template <class Body>
  std::exception_ptr WithGil(Body body) {
    std::exception_ptr thrown;
    Lock();
    try {
      body();
    } catch (...) {
      thrown = std::current_exception();
    }
    state_ = PyEval_SaveThread();
    return thrown;
  }

 private:
  void Lock();

  PyThreadState* state_;
};

// One call of the SDK without the GIL. Exceptions cannot pass through the SDK's frames, so one that
// Python raises meanwhile is kept, and the SDK is asked to stop.
class LongCall {
 public:
  // `work` returns a Status or a Result, and touches no Python object outside InPython.
  template <class Work>
  auto Run(Work work) {
    Unlocked unlocked;
    const Current current(*this, unlocked);
    return work();
  }

  // These two are for the thread that is in Run. They return whether to go on.
  template <class Body>
  bool InPython(Body body) {
    if (!thrown_) thrown_ = unlocked_->WithGil(body);
    return !thrown_;
  }
  bool Tick();  // Runs the signal handlers, and shows that the call is alive.

  // Whether it is time to look at Python again, which can mean waiting for the GIL.
  bool IsDue();
  // For the SDK's `poll` options: Tick on this thread's call, now and then.
  static Status Poll();
  // A fit stops through its observer, from where it can be resumed, and not at a poll.
  void set_polls(bool polls) { polls_ = polls; }

  bool has_thrown() const { return thrown_ != nullptr; }
  void Rethrow() const {
    if (thrown_) std::rethrow_exception(thrown_);
  }

 private:
  struct Current {
    Current(LongCall& call, Unlocked& unlocked);
    ~Current();
    LongCall* outer;
  };

  Unlocked* unlocked_ = nullptr;
  std::exception_ptr thrown_;
  bool polls_ = true;
  std::chrono::steady_clock::time_point latest_ = std::chrono::steady_clock::now();
};

// The value of `work`, or its error as an exception.
template <class Work>
auto WithoutGil(Work work) {
  LongCall call;
  auto result = call.Run(work);
  call.Rethrow();
  return Take(std::move(result));
}

// Marks an object as in use while the GIL is released. It is made and destroyed with the GIL.
class InUse {
 public:
  struct Mark {
    int depth = 0;
    unsigned long thread = 0;
  };
  // A call that only `reads` may come from a callback of the call in hand.
  InUse(Mark& mark, const char* what, bool reads = false);
  InUse(const InUse&) = delete;
  ~InUse() { --mark_.depth; }

 private:
  Mark& mark_;
};

}  // namespace rondo::python

#endif  // RONDO_SDK_PYTHON_BINDING_CALLS_H_
