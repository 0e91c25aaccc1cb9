#include "nodes/port.hpp"

#include <cmath>

#include "core/host.hpp"
#include "core/text.hpp"

namespace wolfepack {
namespace {

Endpoint listening_endpoint(const std::string& text) {
  const auto address = Address::parse(text);
  if (!address) {
    reject("{} takes HOST:PORT, such as 127.0.0.1:0 or 0.0.0.0:7000, not '{}'", option::listen,
           printable(text));
  }
  try {
    return resolve(*address).front();
  } catch (const Error& error) {
    reject("{}: {}", option::listen(text), error.text());
  }
}

}  // namespace

TlsContext tls_for(const HostOptions& options, Role role) {
  if (options.tls.empty()) return nullptr;
  if (options.insecure) reject("pass {} or {}, not both", option::tls, option::insecure);
  return load_tls(options.tls, role);
}

void check_trust(const Endpoint& endpoint, const HostOptions& options, const Text& address) {
  if (endpoint.is_loopback() || options.insecure || !options.tls.empty()) return;
  reject(
      "{} goes beyond this host, so it needs {} (see `wolfepack certs`), or {} on a network that "
      "you trust",
      address, option::tls("DIR"), option::insecure);
}

std::optional<Admission> open_admission(const RunOptions& options) {
  if (options.listen.empty()) {
    if (options.evaluators == 0)
      reject("{} leaves the work to nodes, so it needs {}", option::evaluators("0"),
             option::listen);
    if (options.wait_for > 0) reject("{} needs {}", option::wait_for, option::listen);
    if (!options.tls.empty()) reject("{} needs {}", option::tls, option::listen);
    return std::nullopt;
  }
  if (!(options.node_timeout >= 1)) reject("{} must be 1 second or more", option::node_timeout);
  const Endpoint endpoint = listening_endpoint(options.listen);
  check_trust(endpoint, options, option::listen(options.listen));
  const TlsContext tls = tls_for(options, Role::trainer);
  return Admission{std::make_shared<File>(listen_on(endpoint)),
                   tls,
                   {},
                   {},
                   // The trainer would map every node's sums.
                   options.shared_memory && !is_address_space_limited(),
                   options.node_timeout,
                   options.wait_for};
}

void announce(const Admission& admission, const RunOptions& options, RunFolder* folder) {
  const std::string address = reachable_address(*admission.listener).text();
  if (folder != nullptr) folder->publish_address(address);
  if (options.on_listening) options.on_listening(address);
  // This is a shell command to copy, whichever front end shows it.
  const std::string trust = admission.tls      ? " --tls " + options.tls.string()
                            : options.insecure ? " --insecure"
                                               : "";
  if (options.on_note)
    options.on_note(as_info("listening", "Listening: wolfepack node --join {}{}", address, trust));
}

}  // namespace wolfepack
