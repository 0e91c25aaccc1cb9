#include "run_folder/metrics_log.hpp"

#include <fcntl.h>

#include <fstream>

#include "core/errors.hpp"
#include "report/json.hpp"

namespace wolfepack {
namespace {

/// Gives `visit` the iterations before the checkpoint's last. A kill may have cut a line short.
void for_each_earlier(const std::filesystem::path& path, const ResumedLog& resumed,
                      const std::function<void(const Iteration&)>& visit) {
  const auto& [last, earlier] = resumed;
  std::ranges::for_each(earlier, visit);
  if (!last || !earlier.empty()) return;
  std::ifstream lines(path);
  for (std::string line; std::getline(lines, line);) {
    const auto record = iteration_in(line);
    if (record &&
        std::pair(record->stage, record->iteration) < std::pair(last->stage, last->iteration))
      visit(*record);
  }
}

File rewritten_up_to_checkpoint(const std::filesystem::path& path, const ResumedLog& resumed,
                                const std::function<void(const Iteration&)>& on_kept) {
  constexpr std::size_t kBytesAtOnce = 1 << 16;
  AtomicFile kept(path);
  std::string lines;
  const auto flush = [&] {
    kept.write(lines.data(), lines.size());
    lines.clear();
  };
  for_each_earlier(path, resumed, [&](const Iteration& record) {
    on_kept(record);
    lines += json_line(record);
    if (lines.size() > kBytesAtOnce) flush();
  });
  flush();
  kept.commit();
  File file(path, O_WRONLY | O_APPEND);
  if (file.is_open()) return file;
  const std::string reason = system_reason();
  fail("cannot write to {}: {}", path.string(), reason);
}

}  // namespace

MetricsLog::MetricsLog(const std::filesystem::path& path, const ResumedLog& resumed,
                       const std::function<void(const Iteration&)>& on_kept)
    : file_(rewritten_up_to_checkpoint(path, resumed, on_kept)) {}

void MetricsLog::append(std::span<const Iteration> records) const {
  std::string lines;
  for (const Iteration& record : records) lines += json_line(record);
  file_.write(lines.data(), lines.size());
}

}  // namespace wolfepack
