#include "core/errors.hpp"

#include <new>
#include <system_error>

namespace wolfepack {

Failure Failure::current(const std::string& place) {
  try {
    throw;
  } catch (const InputError& error) {
    return {error.text(), Blame::input};
  } catch (const Error& error) {
    return {error.text()};
  } catch (const std::bad_alloc&) {
    return {place + " ran out of memory"};
  } catch (const std::system_error& error) {
    return {place + " failed: " + error.what()};
  } catch (const std::exception& error) {
    return {place + " failed: " + error.what(), Blame::objective};
  } catch (...) {
    return {place + " failed with an exception of unknown type", Blame::objective};
  }
}

void Failure::raise() const {
  if (blame == Blame::input) throw InputError(sentence);
  throw Error(sentence);
}

}  // namespace wolfepack
