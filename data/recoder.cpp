#include "data/recoder.hpp"

#include <iconv.h>

#include <cerrno>

#include "core/errors.hpp"
#include "core/text.hpp"

namespace wolfepack {
namespace {

/// Calls iconv until its output has had room. Null arguments flush the converter.
void run_iconv(iconv_t converter, char** from, std::size_t* from_left, std::string& text) {
  for (bool needs_room = true; needs_room;) {
    std::size_t room = 64 + (from_left == nullptr ? 0 : 2 * *from_left);
    text.resize(text.size() + room);
    char* to = text.data() + text.size() - room;
    needs_room = iconv(converter, from, from_left, &to, &room) == SIZE_MAX && errno == E2BIG;
    text.resize(text.size() - room);
  }
}

}  // namespace

Recoder::Recoder(const std::string& encoding) {
  iconv_t converter = iconv_open("UTF-8", encoding.c_str());
  if (reinterpret_cast<std::intptr_t>(converter) == -1) {
    reject("this host knows no encoding '{}'; `iconv -l` lists the names that data.encoding takes",
           printable(encoding));
  }
  converter_ = {converter, iconv_close};
}

std::string_view Recoder::append(std::string_view bytes, std::string& text) const {
  if (bytes.empty()) return bytes;
  char* from = const_cast<char*>(bytes.data());  // iconv does not write through it.
  std::size_t from_left = bytes.size();
  run_iconv(converter_.get(), &from, &from_left, text);
  return {from, from_left};
}

void Recoder::finish(std::string& text) const {
  run_iconv(converter_.get(), nullptr, nullptr, text);
}

}  // namespace wolfepack
