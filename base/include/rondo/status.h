// Errors as values: Rondo throws nothing and never aborts on bad input.

#ifndef RONDO_STATUS_H_
#define RONDO_STATUS_H_

#include <cassert>
#include <cstdint>
#include <optional>
#include <string_view>
#include <type_traits>
#include <utility>

#pragma GCC visibility push(default)

namespace rondo {

enum class StatusCode : std::uint8_t {
  kOk = 0,
  kInvalidArgument = 1,  // The caller's options or data are wrong.
  kInvalidFile = 2,      // A model, data file or checkpoint is damaged or contradicts itself.
  kUnsupported = 3,      // The input is valid, but Rondo cannot do this with it.
  kOutOfMemory = 4,      // An arena, a budget or a limit is too small.
  kIoError = 5,          // The operating system refused a read or a write.
  kNotFinite = 6,        // A loss or a gradient is NaN or infinite.
};

// Success, or a code with a message that names the cause. Success costs no allocation.
class [[nodiscard]] Status {
 public:
  Status() = default;
  Status(StatusCode code, std::string_view message);
  Status(const Status& other);
  Status(Status&& other) noexcept : error_(std::exchange(other.error_, nullptr)) {}
  Status& operator=(Status other) noexcept {
    std::swap(error_, other.error_);
    return *this;
  }
  ~Status() {
    if (error_ != nullptr) Release();
  }

  bool ok() const { return error_ == nullptr; }
  StatusCode code() const;
  // Empty on success. Valid for as long as this object is.
  const char* message() const;

 private:
  struct Error;
  void Release();

  Error* error_ = nullptr;
};

// A value, or the Status that says why there is none. Dereference it only when ok().
template <class T>
class [[nodiscard]] Result {
 public:
  Result(const T& value) : value_(value) {}
  Result(T&& value) : value_(std::move(value)) {}
  Result(Status status) : status_(std::move(status)) { assert(!status_.ok()); }

  bool ok() const { return status_.ok(); }
  const Status& status() const { return status_; }

  T& operator*() & { return *value_; }
  const T& operator*() const& { return *value_; }
  T&& operator*() && { return *std::move(value_); }
  T* operator->() { return &*value_; }
  const T* operator->() const { return &*value_; }

 private:
  Status status_;
  std::optional<T> value_;
};

}  // namespace rondo

#pragma GCC visibility pop

#endif  // RONDO_STATUS_H_
