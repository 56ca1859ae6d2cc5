#include "cli/interrupt.h"

#include <atomic>
#include <chrono>
#include <csignal>

namespace rondo::cli {
namespace {

using SignalClock = std::chrono::steady_clock;

std::atomic<SignalClock::time_point> first_interrupt;

// One request often arrives twice: `timeout` signals the process and then its group.
void OnInterrupt(int signal) {
  const SignalClock::time_point now = SignalClock::now();
  SignalClock::time_point first;
  if (first_interrupt.compare_exchange_strong(first, now) || now - first < std::chrono::seconds(1))
    return;
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

}  // namespace

void CatchInterrupts() {
  std::signal(SIGINT, OnInterrupt);
  std::signal(SIGTERM, OnInterrupt);
  if (std::signal(SIGHUP, OnInterrupt) == SIG_IGN) std::signal(SIGHUP, SIG_IGN);  // Under nohup.
  // Ctrl-C also ends whatever reads our progress, and that must not keep us from saving.
  std::signal(SIGPIPE, SIG_IGN);
}

bool Interrupted() { return first_interrupt.load() != SignalClock::time_point(); }

}  // namespace rondo::cli
