#include <sys/resource.h>

#include <csignal>

#include "cli/command_line.hpp"
#include "cli/last_resort.hpp"
#include "cli/output.hpp"
#include "core/errors.hpp"

namespace wolfepack::cli {
namespace {

/// Raises the limit on open files, since each node that joins takes two descriptors.
void allow_more_files() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace
}  // namespace wolfepack::cli

int main(int argc, char** argv) {
  using namespace wolfepack;
  // A file that outgrows its size limit should fail with a message, like one on a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
  cli::report_fatal_errors();
  cli::allow_more_files();
  try {
    return cli::run_command_line(argc, argv);
  } catch (...) {
    const Failure failure = Failure::current("wolfepack");
    cli::print_note(cli::styled("1;31", "error:") + " " + failure.sentence.spelled(cli::as_flag) +
                    "\n");
    return failure.blame == Blame::input ? 2 : 1;
  }
}
