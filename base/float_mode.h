// Whether this thread takes denormal numbers for zero.
//
// Gradients that fade over a long sequence end up denormal, and many cores take a hundred cycles
// for each. Switching the mode costs some tens of cycles, so it is done as seldom as can be.

#ifndef RONDO_BASE_FLOAT_MODE_H_
#define RONDO_BASE_FLOAT_MODE_H_

#include <cstdint>

namespace rondo {

// Puts the thread's mode back as it found it.
class FloatMode {
#if defined(__SSE__)
  using Bits = unsigned;
  static constexpr Bits kFlush = 0x8040;  // MXCSR: flush to zero, denormals are zero.
  static Bits Read() { return __builtin_ia32_stmxcsr(); }
  static void Write(Bits mode) { __builtin_ia32_ldmxcsr(mode); }
#elif defined(__aarch64__)
  using Bits = std::uint64_t;
  static constexpr Bits kFlush = 1U << 24;  // FPCR.FZ
  static Bits Read() {
    Bits mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void Write(Bits mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#else
  using Bits = unsigned;
  static constexpr Bits kFlush = 0;  // A microcontroller's FPU takes denormals at full speed.
  static Bits Read() { return 0; }
  static void Write(Bits /*mode*/) {}
#endif

 public:
  static constexpr bool kCanFlush = kFlush != 0;

  FloatMode() = default;
  explicit FloatMode(bool flush) { SetFlush(flush); }
  FloatMode(const FloatMode&) = delete;
  FloatMode& operator=(const FloatMode&) = delete;
  ~FloatMode() {
    if (current_ != callers_) Write(callers_);
  }

  void SetFlush(bool flush) {
    const Bits wanted = flush ? callers_ | kFlush : callers_ & ~kFlush;
    if (wanted != current_) Write(current_ = wanted);
  }

 private:
  Bits callers_ = Read();
  Bits current_ = callers_;
};

}  // namespace rondo

#endif  // RONDO_BASE_FLOAT_MODE_H_
