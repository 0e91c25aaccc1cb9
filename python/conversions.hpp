#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include "wolfepack/minimize.hpp"
#include "wolfepack/node.hpp"
#include "wolfepack/train.hpp"

// Conversions between Python's objects and the public API's. All of these need the interpreter's
// lock.

namespace wolfepack::python {

namespace nb = nanobind;

/// As the command's --set takes them.
using Keys = std::vector<std::string>;

struct OpaqueContinuation {
  Continuation value;
};

/// Leaves `value` as it is if the key is missing or None.
template <class T>
void take(const nb::dict& given, const char* key, T& value) {
  const nb::handle found = PyDict_GetItemString(given.ptr(), key);
  if (found && !found.is_none() && !nb::try_cast(found, value))
    throw InputError(std::string(key) + " cannot be " + nb::repr(found).c_str());
}

/// Borrows the memory of a contiguous array.
class ArrayMemory {
 public:
  ArrayMemory(nb::handle array, int flags) {
    if (PyObject_GetBuffer(array.ptr(), &view_, flags) != 0) throw nb::python_error();
  }
  ArrayMemory(const ArrayMemory&) = delete;
  ArrayMemory& operator=(const ArrayMemory&) = delete;
  ~ArrayMemory() { PyBuffer_Release(&view_); }

  std::span<std::byte> bytes() const {
    return {static_cast<std::byte*>(view_.buf), static_cast<std::size_t>(view_.len)};
  }

 private:
  Py_buffer view_{};
};

/// Makes a view of None, an array, or a tuple of starts, indices, values and the count of columns.
/// The object must outlive the view.
ArrayView view_of(nb::handle object);

/// The arrays, frames and names that the dictionary has, which must outlive the result.
TrainingData data_in(const nb::dict& given);

/// Bytes that are not UTF-8 are replaced.
nb::object text_of(const std::string& text);

/// A new array, of floats of `value_bytes` each.
nb::object array_with(std::span<const std::byte> memory, std::size_t value_bytes);

template <class T>
nb::object copied_array(std::span<const T> values) {
  return array_with(std::as_bytes(values), sizeof(T));
}

/// Copies the bytes of a contiguous array, which must be as many as `to` has.
void copy_from(nb::handle array, std::span<std::byte> to);

nb::object array_of(const Tensor& tensor);
std::vector<Tensor> tensors_in(const nb::dict& arrays);
nb::dict dict_of(const Iteration& record);
nb::dict dict_of(const Summary& summary);

template <class Body>
auto unlocked(const Body& body) {
  const nb::gil_scoped_release released;
  return body();
}

/// A call that runs without the lock. What Python raises meanwhile, a KeyboardInterrupt too, stops
/// the run and is raised again at its end.
class UnlockedCall {
 public:
  /// These take the options that the dictionary has, which must outlive the call.
  void read(const nb::dict& given, HostOptions& options);
  void read(const nb::dict& given, NodeOptions& options);
  void read(const nb::dict& given, RunOptions& options);
  void read(const nb::dict& given, TrainOptions& options);

  template <class Body>
  auto run(const Body& body) {
    try {
      auto result = unlocked(body);
      if (!raised_) return result;
    } catch (const Error&) {
      if (!raised_) throw;
    }
    std::rethrow_exception(raised_);
  }

  /// Runs a callback that has no answer, as call() does.
  void notify(const std::function<void()>& body);
  /// The same for one that says whether to stop. If Python has raised it throws, since the run must
  /// then not count as finished.
  bool ask_to_stop(const std::function<bool()>& body);

 private:
  /// Runs `body` under the lock, on any thread. Returns whether to stop: true if Python has raised,
  /// now or before, and otherwise what `body` returns.
  bool call(const std::function<bool()>& body);

  std::exception_ptr raised_;
};

}  // namespace wolfepack::python
