#include "binding/calls.h"

#include <cstring>
#include <thread>
#include <utility>

namespace rondo::python {
namespace {

thread_local LongCall* current_call = nullptr;

}  // namespace

void Raise(const Status& status) {
  const nb::object type = nb::module_::import_("rondo._errors")
                              .attr("BY_CODE")[nb::int_(static_cast<int>(status.code()))];
  // A name from a model's file need not be UTF-8.
  const nb::object message = nb::steal(
      PyUnicode_DecodeUTF8(status.message(), static_cast<Py_ssize_t>(std::strlen(status.message())),
                           "backslashreplace"));
  if (message.is_valid()) PyErr_SetObject(type.ptr(), message.ptr());
  throw nb::python_error();
}

void Refuse(const std::string& message) { Raise({StatusCode::kInvalidArgument, message}); }

// Before 3.14, an interpreter that is exiting ends a daemon thread here by unwinding its stack,
// which would abort the process. Later ones leave the thread waiting, and so does this.
[[gnu::noinline]] static void RestoreOrWait(PyThreadState* state) {
  struct Wait {
    ~Wait() {
      while (unwinding) std::this_thread::sleep_for(std::chrono::hours(1));
    }
    bool unwinding = true;
  } wait;
  PyEval_RestoreThread(state);
  wait.unwinding = false;
}

void Unlocked::Lock() { RestoreOrWait(state_); }

LongCall::Current::Current(LongCall& call, Unlocked& unlocked)
    : outer(std::exchange(current_call, &call)) {
  call.unlocked_ = &unlocked;
}

LongCall::Current::~Current() { current_call = outer; }

bool LongCall::Tick() {
  return InPython([] {
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    nb::module_::import_("rondo._display").attr("tick")();
  });
}

bool LongCall::IsDue() {
  const auto now = std::chrono::steady_clock::now();
  if (now - latest_ < std::chrono::milliseconds(100)) return false;
  latest_ = now;
  return true;
}

Status LongCall::Poll() {
  LongCall* const call = current_call;
  if (call == nullptr || !call->polls_) return {};
  if (call->IsDue()) call->Tick();
  return call->has_thrown() ? Status(StatusCode::kInvalidArgument, "interrupted") : Status();
}

InUse::InUse(Mark& mark, const char* what, bool reads) : mark_(mark) {
  const unsigned long thread = PyThread_get_thread_ident();
  if (mark.depth > 0 && mark.thread != thread)
    Refuse(std::string("another thread is using this ") + what);
  if (mark.depth > 0 && !reads)
    Refuse(std::string("a callback may read the ") + what + " that calls it, but not change it");
  mark = {mark.depth + 1, thread};
}

}  // namespace rondo::python
