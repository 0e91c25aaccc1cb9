#include <fmt/format.h>

#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "data/cache.hpp"

namespace wolfepack::cli {

int cache_command(const std::filesystem::path& folder, bool clear) {
  const Cache cache(folder, [](const Message&) {});
  const auto listings = clear ? cache.clear() : cache.list();
  std::string text;
  std::uint64_t total = 0;
  for (const auto& [file, bytes, source] : listings) {
    text += fmt::format("{:>10}  {}\n", byte_count(bytes),
                        source.empty() ? "(damaged)" : without_controls(source));
    total += bytes;
  }
  print_result(fmt::format("{}{}{}, {}, in {}\n", text, clear ? "Removed " : "",
                           counted(listings.size(), "entry"), byte_count(total),
                           cache.folder().string()));
  return 0;
}

}  // namespace wolfepack::cli
