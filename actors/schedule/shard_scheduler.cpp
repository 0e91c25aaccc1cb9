#include "actors/schedule/shard_scheduler.hpp"

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "core/errors.hpp"

namespace wolfepack {

std::size_t ShardScheduler::add_worker(const WorkerTraits& traits) {
  const std::size_t index = std::ranges::find(workers_, false, &Worker::alive) - workers_.begin();
  workers_.resize(std::max(workers_.size(), index + 1));
  workers_[index] = {traits};
  workers_[index].traits.shards.resize(owners_.size(), ShardAccess::none);
  // Coming out of silence is what counts it among its shards' readers.
  workers_[index].silent = true;
  set_silent(index, false);
  return index;
}

void ShardScheduler::lose_worker(std::size_t worker) {
  set_silent(worker, true);
  workers_[worker].alive = false;
}

void ShardScheduler::set_silent(std::size_t worker, bool silent) {
  Worker& self = workers_.at(worker);
  if (!self.alive || std::exchange(self.silent, silent) == silent) return;
  workers_changed_ = true;
  for (std::size_t shard = 0; shard < owners_.size(); ++shard) {
    if (self.traits.shards[shard] != ShardAccess::none)
      silent ? --readers_[shard] : ++readers_[shard];
  }
  unreadable_ = std::ranges::count(readers_, 0);
  if (!silent) return;
  take_back_share(self);
  for (const std::size_t shard : std::exchange(self.shards, {})) owners_[shard] = kNobody;
}

std::vector<std::size_t> ShardScheduler::unreadable_shards() const {
  std::vector<std::size_t> shards;
  for (std::size_t shard = 0; shards.size() < unreadable_; ++shard) {
    if (readers_[shard] == 0) shards.push_back(shard);
  }
  return shards;
}

ShardAccess ShardScheduler::access(std::size_t worker, std::size_t shard) const {
  const Worker& self = workers_[worker];
  return self.alive && !self.silent ? self.traits.shards[shard] : ShardAccess::none;
}

double ShardScheduler::load(std::size_t worker, double more) const {
  const Worker& self = workers_[worker];
  return (static_cast<double>(self.shards.size()) + more) / static_cast<double>(self.traits.lanes);
}

void ShardScheduler::give(std::size_t shard, std::size_t worker) {
  if (owners_[shard] != kNobody) workers_[owners_[shard]].shards.erase(shard);
  owners_[shard] = worker;
  workers_[worker].shards.insert(shard);
  workers_[worker].first_open = 0;
}

/// Neighbouring shards stay together where that is fair, since their sums then make one subtree.
std::size_t ShardScheduler::best_owner(std::size_t shard, double fair_load) const {
  const auto rank = [&](std::size_t worker) {
    const bool continues =
        shard > 0 && owners_[shard - 1] == worker && load(worker, 1) <= fair_load;
    return std::tuple(access(worker, shard), continues, -load(worker, 1));
  };
  std::size_t best = 0;
  for (std::size_t worker = 1; worker < workers_.size(); ++worker) {
    if (rank(worker) > rank(best)) best = worker;
  }
  return access(best, shard) == ShardAccess::none ? kNobody : best;
}

/// Moves a shard whenever that leaves both workers with less than the giver had.
void ShardScheduler::even_out(std::size_t taker) {
  const auto has_too_many = [&](std::size_t giver) { return load(giver, 0) > load(taker, 1); };
  const auto rank = [&](std::size_t shard) {
    return std::tuple(access(taker, shard), load(owners_[shard], 0), shard);
  };
  // By giver, with the best of its shards last.
  std::map<std::size_t, std::vector<std::size_t>> offers;
  for (std::size_t shard = 0; shard < owners_.size(); ++shard) {
    if (access(taker, shard) != ShardAccess::none && has_too_many(owners_[shard]))
      offers[owners_[shard]].push_back(shard);
  }
  for (auto& [giver, shards] : offers) std::ranges::sort(shards, {}, rank);
  while (!offers.empty()) {
    auto& [giver, shards] = *std::ranges::max_element(
        offers, {}, [&](const auto& offer) { return rank(offer.second.back()); });
    give(shards.back(), taker);
    shards.pop_back();
    std::erase_if(offers, [&](const auto& offer) {
      return offer.second.empty() || !has_too_many(offer.first);
    });
  }
}

void ShardScheduler::choose_owners() {
  double lanes = 0;
  for (const Worker& worker : workers_) {
    lanes += worker.alive && !worker.silent ? static_cast<double>(worker.traits.lanes) : 0;
  }
  for (std::size_t shard = 0; shard < owners_.size(); ++shard) {
    if (owners_[shard] != kNobody) continue;
    const std::size_t owner = best_owner(shard, static_cast<double>(owners_.size()) / lanes);
    if (owner != kNobody) give(shard, owner);
  }
  for (std::size_t taker = 0; taker < workers_.size(); ++taker) even_out(taker);
}

void ShardScheduler::begin(const Pass& pass, std::size_t /*most_local*/) {
  if (pass.portions % owners_.size() != 0) fail("a pass does not fit the shards");
  want_none_of(pass.portions);
  given_.assign(pass.portions, false);
  for (Worker& worker : workers_) worker.share = {};
  // Passes over the data alone convert the shards. A node that joins meanwhile should find some
  // left.
  gives_single_shards_ = pass.point.parameters.empty();
}

void ShardScheduler::want(Range portions) {
  mark_wanted(portions);
  reopen(portions);
}

void ShardScheduler::reopen(Range portions) {
  if (portions.empty()) return;
  const std::uint64_t each = portion_count() / owners_.size();
  for (auto shard = portions.begin / each; shard * each < portions.end; ++shard) {
    if (owners_[shard] == kNobody) continue;
    std::size_t& first = workers_[owners_[shard]].first_open;
    first = std::min<std::size_t>(first, shard);
  }
}

std::optional<Scheduler::Share> ShardScheduler::next(std::size_t worker, double /*now*/,
                                                     bool /*has_room*/) {
  Worker& self = workers_.at(worker);
  if (!self.alive || self.busy) return std::nullopt;
  if (std::exchange(workers_changed_, false)) choose_owners();
  const std::uint64_t each = portion_count() / owners_.size();
  const auto is_open = [&](std::uint64_t portion) {
    return owners_[portion / each] == worker && is_wanted(portion) && !given_[portion];
  };
  for (auto own = self.shards.lower_bound(self.first_open); own != self.shards.end(); ++own) {
    const std::size_t shard = self.first_open = *own;
    Range& share = self.share = {shard * each, shard * each};
    while (share.begin < (shard + 1) * each && !is_open(share.begin)) share.end = ++share.begin;
    if (share.begin == (shard + 1) * each) continue;
    const std::uint64_t limit = gives_single_shards_ ? (shard + 1) * each : portion_count();
    while (share.end < limit && is_open(share.end)) given_[share.end++] = true;
    self.busy = true;
    for (auto i = shard; i * each < share.end; ++i) self.traits.shards[i] = ShardAccess::warm;
    return Share{share, true};
  }
  return std::nullopt;
}

void ShardScheduler::take_back_share(Worker& worker) {
  for (auto i = worker.share.begin; i < worker.share.end; ++i) given_[i] = false;
  reopen(std::exchange(worker.share, {}));
}

void ShardScheduler::finish(std::size_t worker, double /*now*/, std::optional<double> /*seconds*/) {
  take_back_share(workers_.at(worker));
  workers_[worker].busy = false;
}

}  // namespace wolfepack
