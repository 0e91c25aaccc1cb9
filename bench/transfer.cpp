// What a node's link costs: passes over loopback in which a vector goes out and one comes back,
// with nothing to compute.
//
//   bench_transfer PARAMETERS PASSES tcp|shared|CERTIFICATES

#include <future>

#include "actors/net/handshake.hpp"
#include "actors/node.hpp"
#include "bench/empty_objective.hpp"
#include "kernels/host_backend.hpp"

namespace wolfepack {
namespace {

double median_pass_seconds(std::uint64_t parameters, std::size_t passes, const std::string& link) {
  const auto tls = [&](Role role) {
    return link == "tcp" || link == "shared" ? nullptr : load_tls(link, role);
  };
  const auto objective = std::make_shared<const EmptyObjective>(parameters);
  EngineOptions options;
  options.pool.adding_backend = make_host_backend;
  const auto listener = std::make_shared<File>(listen_on(resolve({"127.0.0.1", 0}).front()));
  options.admission = {listener, tls(Role::trainer), {}, {}, link == "shared"};

  const auto never = [] { return false; };
  [[maybe_unused]] const auto node = std::async(std::launch::async, [&] {
    const auto prepare = [&](const Welcome&, const Terms&, const TrainerLine&) {
      return PreparedNode{
          objective, {{[] { return make_host_backend(); }}, make_host_backend, {}}, {}};
    };
    attend(dial(resolve(reachable_address(*listener)).front(), tls(Role::node), never),
           {"node", true, prepare, never});
  });
  EmptyPasses program(*objective, 1, passes);
  Engine(*objective, options).run(program, never);
  return program.median_seconds();
}

}  // namespace
}  // namespace wolfepack

int main(int argc, char** argv) {
  try {
    if (argc != 4) wolfepack::reject("usage: bench_transfer PARAMETERS PASSES LINK");
    fmt::print("{{\"seconds\": {}}}\n",
               wolfepack::median_pass_seconds(std::stoull(argv[1]), std::stoull(argv[2]), argv[3]));
    return 0;
  } catch (const std::exception& error) {
    std::fputs(error.what(), stderr);
    return 1;
  }
}
