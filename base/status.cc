#include "rondo/status.h"

#include <string>

namespace rondo {

struct Status::Error {
  StatusCode code;
  std::string message;
};

Status::Status(StatusCode code, std::string_view message)
    : error_(code == StatusCode::kOk ? nullptr : new Error{code, std::string(message)}) {}

Status::Status(const Status& other) : error_(other.ok() ? nullptr : new Error(*other.error_)) {}

StatusCode Status::code() const { return ok() ? StatusCode::kOk : error_->code; }

const char* Status::message() const { return ok() ? "" : error_->message.c_str(); }

void Status::Release() { delete error_; }

}  // namespace rondo
