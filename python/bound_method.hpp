#pragma once

#include <nanobind/stl/string.h>
#include <unistd.h>

#include "python/conversions.hpp"

// Calls into Python from the library's threads. A method returns a tuple of results, the text of
// what went wrong, or None for want of memory.

namespace wolfepack::python {

/// Gives one of the library's threads a state in Python for as long as it lives. Making one for
/// each call costs more than a cheap function does.
class ThreadState {
 public:
  static void keep() { thread_local const ThreadState state; }
  ThreadState(const ThreadState&) = delete;
  ThreadState& operator=(const ThreadState&) = delete;

 private:
  ThreadState() {
    if (PyGILState_GetThisThreadState() != nullptr) return;
    PyGILState_Ensure();
    own_ = PyEval_SaveThread();
  }
  ~ThreadState() {
    if (own_ == nullptr || Py_IsInitialized() == 0) return;
    PyEval_RestoreThread(own_);
    PyGILState_Release(PyGILState_UNLOCKED);
  }

  PyThreadState* own_ = nullptr;
};

/// A method that any thread may copy, and call even after the run has ended.
class BoundMethod {
 public:
  BoundMethod(nb::handle objective, const char* name)
      : bound_(objective.is_none() ? nullptr : nb::getattr(objective, name).release().ptr(),
               [](PyObject* bound) {
                 const nb::gil_scoped_acquire lock;
                 Py_XDECREF(bound);
               }) {}

  /// It needs the interpreter's lock.
  nb::tuple operator()(const nb::tuple& arguments) const {
    const nb::object answer = nb::steal(call(arguments));
    if (!answer) throw std::runtime_error(nb::python_error().what());
    if (answer.is_none()) throw std::bad_alloc();
    if (nb::isinstance<nb::str>(answer)) throw std::runtime_error(nb::cast<std::string>(answer));
    return nb::cast<nb::tuple>(answer);
  }

 private:
  PyObject* call(const nb::tuple& arguments) const {
    try {
      return PyObject_Call(bound_.get(), arguments.ptr(), nullptr);
    } catch (...) {
      // Python is exiting, and unwinds a call that was left behind. Destructors would now crash.
      while (true) pause();
    }
  }

  std::shared_ptr<PyObject> bound_;
};

}  // namespace wolfepack::python
