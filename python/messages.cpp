#include "python/messages.hpp"

#include <nanobind/stl/string.h>

#include <array>

#include "python/conversions.hpp"

namespace wolfepack::python {
namespace {

/// These are never released, since the interpreter has gone by the time that statics are destroyed.
struct FromPython {
  nb::handle spell;
  nb::handle message_type;
  nb::handle error;
  nb::handle input_error;
} from_python;

std::string in_python_words(const Text& text) {
  return text.spelled([](const Option& option) {
    return nb::cast<std::string>(
        from_python.spell(text_of(option.name), text_of(option.value), option.is_key));
  });
}

void raise_in_python(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const bool is_input = dynamic_cast<const InputError*>(&error) != nullptr;
    const nb::handle type = is_input ? from_python.input_error : from_python.error;
    const nb::object raised = type(in_python_words(error.text()));
    raised.attr("code") = error.message().code;
    PyErr_SetObject(type.ptr(), raised.ptr());
  }
}

}  // namespace

nb::object object_of(const Message& message) {
  constexpr std::array kSeverities = {"info", "note", "warning", "error"};
  return from_python.message_type(kSeverities.at(static_cast<std::size_t>(message.severity)),
                                  text_of(message.code), in_python_words(message.text));
}

void bind_messages(nb::module_& module) {
  const auto add = [&](const char* name, nb::handle bases, const char* code) {
    const nb::handle type =
        PyErr_NewException((std::string("wolfepack._core.") + name).c_str(), bases.ptr(), nullptr);
    if (!type) throw nb::python_error();
    type.attr("code") = code;
    module.attr(name) = type;
    return type;
  };
  from_python.error = add("Error", PyExc_RuntimeError, "failure");
  from_python.input_error = add(
      "InputError", nb::make_tuple(from_python.error, nb::handle(PyExc_ValueError)), "bad_input");
  nb::register_exception_translator(raise_in_python);
  module.def("set_spelling", [](nb::handle spell, nb::handle message_type) {
    from_python.spell = spell.inc_ref();
    from_python.message_type = message_type.inc_ref();
  });
}

}  // namespace wolfepack::python
