#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace wolfepack {

/// Converts text of one encoding to UTF-8, with iconv.
class Recoder {
 public:
  /// Throws InputError if iconv does not know the name.
  explicit Recoder(const std::string& encoding);

  /// Adds to `text` as much of `bytes` as is valid and whole, and returns the rest.
  std::string_view append(std::string_view bytes, std::string& text) const;
  /// Adds the last letter, which some encodings hold back in case an accent follows.
  void finish(std::string& text) const;

 private:
  std::shared_ptr<void> converter_;
};

}  // namespace wolfepack
