#include "actors/net/gate.hpp"

#include <sys/eventfd.h>
#include <sys/resource.h>

#include <algorithm>

#include "core/errors.hpp"

namespace wolfepack {
namespace {

// Beyond this many unfinished handshakes the oldest is dropped, so that silent connections cannot
// lock nodes out.
constexpr std::size_t kMostPending = 256;
constexpr std::size_t kMostPendingWhenFull = 8;
constexpr std::size_t kAcceptsAtOnce = 32;
constexpr std::size_t kMostRefusalsTold = 20;

/// Whether the descriptors that are left must be kept for the run's own files. A new descriptor
/// takes the lowest free number, so its number shows how many are in use.
bool is_near_file_limit(const File& newest) {
  constexpr rlim_t kFilesForTheRun = 32;
  rlimit files{};
  return getrlimit(RLIMIT_NOFILE, &files) == 0 &&
         newest.descriptor() + kFilesForTheRun >= files.rlim_cur;
}

/// Sleeps after each round of work, so that a flood of connections takes little of a core. Some
/// sleep may stay owed, so that a few nodes join without waiting.
class RateLimiter {
 public:
  void rest_after(double busy_seconds) {
    const double now = clock_.seconds();
    rested_at_ = std::max(rested_at_, now) + kLeastRest + std::min(20 * busy_seconds, kMostRest);
    std::this_thread::sleep_for(std::chrono::duration<double>(rested_at_ - now - kMostOwed));
  }

 private:
  static constexpr double kLeastRest = 0.005;
  static constexpr double kMostRest = 0.1;
  static constexpr double kMostOwed = 0.5;

  Stopwatch clock_;
  double rested_at_ = 0;
};

}  // namespace

Gate::Gate(std::shared_ptr<const File> listener, TlsContext tls, Events events,
           std::string_view version)
    : listener_(std::move(listener)),
      tls_(std::move(tls)),
      events_(std::move(events)),
      version_(version),
      is_private_(!tls_ && own_endpoint(*listener_).is_loopback()),
      stop_(File::adopt(eventfd(0, EFD_CLOEXEC), "an event")) {
  if (!stop_.is_open()) fail("cannot wait for nodes: {}", system_reason());
  thread_ = std::thread(&Gate::run, this);
}

Gate::~Gate() {
  eventfd_write(stop_.descriptor(), 1);
  thread_.join();
}

void Gate::run() {
  RateLimiter limiter;
  while (true) {
    std::vector<pollfd> watched = {{stop_.descriptor(), POLLIN, 0},
                                   {listener_->descriptor(), POLLIN, 0}};
    for (const Handshake& handshake : pending_) watched.push_back(handshake.interest());
    poll(watched.data(), watched.size(), pending_.empty() ? -1 : 1000);
    if (watched[0].revents != 0) return;
    const Stopwatch busy;
    std::vector<Handshake> waiting;
    for (std::size_t i = 0; i < pending_.size(); ++i) {
      const bool due = watched[i + 2].revents != 0 || pending_[i].is_overdue();
      if (!due || !advance(pending_[i])) waiting.push_back(std::move(pending_[i]));
    }
    pending_ = std::move(waiting);
    if (watched[1].revents != 0) accept_waiting();
    limiter.rest_after(busy.seconds());
  }
}

void Gate::accept_waiting() {
  for (std::size_t i = 0; i < kAcceptsAtOnce; ++i) {
    File socket = accept_from(*listener_);
    if (!socket.is_open()) return;
    const bool is_full = is_near_file_limit(socket);
    Handshake handshake(std::move(socket), tls_, Role::trainer, version_);
    if (is_full) handshake.turn_away();
    if (is_private_) handshake.require_own_user();
    if (advance(handshake)) continue;
    if (pending_.size() >= (is_full ? kMostPendingWhenFull : kMostPending))
      pending_.erase(pending_.begin());
    pending_.push_back(std::move(handshake));
  }
}

bool Gate::advance(Handshake& handshake) {
  Text reason;
  try {
    const Handshake::State state = handshake.advance();
    if (state == Handshake::State::accepted) events_.accepted(handshake.channel());
    if (state != Handshake::State::refused) return state != Handshake::State::under_way;
    reason = handshake.reason();
  } catch (...) {
    reason = Failure::current("admitting it").sentence;
  }
  const Message refusal = as_note("connection_refused", "Refused a node at {}: {}",
                                  handshake.channel()->socket().path().string(), reason);
  if (refusals_.size() < kMostRefusalsTold && std::ranges::count(refusals_, refusal.line()) == 0) {
    refusals_.push_back(refusal.line());
    events_.refused(refusal);
  }
  return true;
}

}  // namespace wolfepack
