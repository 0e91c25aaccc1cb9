// The commands `node` and `certs`.

#include <fmt/core.h>

#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "cli/signals.hpp"
#include "core/text.hpp"

namespace wolfepack::cli {

int node_command(NodeArguments arguments) {
  catch_signals(3);  // A node has nothing to save, only a farewell to say.
  NodeOptions& options = arguments.options;
  if (!arguments.quiet) options.on_note = print_message;
  options.interrupted = was_interrupted;
  serve(options);
  return interrupted_status();
}

int certs_command(const std::filesystem::path& folder) {
  make_certificates(folder);
  print_result(fmt::format(
      "Pass --tls {} to the trainer and to each node. A node needs only ca.pem, node.pem and "
      "node.key.\nAnyone who has node.key can join a run and read its data.\n",
      without_controls(folder.string())));
  return 0;
}

}  // namespace wolfepack::cli
