#include "rondo/status.h"

#include <new>

#include "base/heap_guard.h"

namespace rondo {

struct Status::Error {
  // One block, in which the message follows.
  static Error* Make(StatusCode code, std::string_view message) {
    auto* block = static_cast<char*>(TryAllocate(sizeof(Error) + message.size() + 1));
    if (block == nullptr) return &no_room;
    char* text = block + sizeof(Error);
    text[message.copy(text, message.size())] = '\0';
    return new (block) Error{code, text};
  }

  [[gnu::visibility("hidden")]] static Error no_room;

  StatusCode code;
  const char* message;
};

constinit Status::Error Status::Error::no_room = {StatusCode::kOutOfMemory, "the heap is full"};

Status::Status(StatusCode code, std::string_view message)
    : error_(code == StatusCode::kOk ? nullptr : Error::Make(code, message)) {}

Status::Status(const Status& other) : Status(other.code(), other.message()) {}

StatusCode Status::code() const { return ok() ? StatusCode::kOk : error_->code; }

const char* Status::message() const { return ok() ? "" : error_->message; }

void Status::Release() {
  if (error_ != &Error::no_room) Deallocate(error_);
}

}  // namespace rondo
