#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "core/shared_memory.hpp"

// Buffers that processes on one host lend each other. A slot is made once and refreshed in place,
// but never while it is lent: it waits for every borrower to give it back, and is retired if one
// of them is lost. So nothing changes under a reader, even one that was thought dead.

namespace wolfepack {

/// The segments of shared memory that a process lends buffers in. Its links share this object, on
/// one thread, so all of them lend one copy of a buffer.
class Slots {
 public:
  /// A slot is free again once the last reference to its loan has gone.
  struct Loan {
    /// The original, which is held so that no other buffer can get its address.
    ConstBuffer source;
    ConstBuffer shared;
    bool reusable = true;
  };

  std::shared_ptr<Loan> lend(const ConstBuffer& buffer);

 private:
  struct Slot {
    Buffer memory;
    std::shared_ptr<Loan> loan;
  };

  std::vector<Slot> slots_;
};

/// One link's side as a lender.
class Lender {
 public:
  explicit Lender(std::shared_ptr<Slots> slots) : slots_(std::move(slots)) {}
  Lender(const Lender&) = delete;
  Lender& operator=(const Lender&) = delete;
  ~Lender();

  /// Loans are numbered from 0, in order, on both sides.
  SharedPlace lend(const ConstBuffer& buffer);
  void take_back(std::uint64_t loan) { loans_.erase(loan); }

 private:
  std::shared_ptr<Slots> slots_;
  std::map<std::uint64_t, std::shared_ptr<Slots::Loan>> loans_;
  std::uint64_t lent_ = 0;
};

/// One link's side as a borrower.
class Borrower {
 public:
  explicit Borrower(Access access) : access_(access) {}

  /// The loan lasts until the buffer's last reference goes, on any thread. Throws Error if the
  /// place cannot be reached or is too small.
  Buffer borrow(const SharedPlace& place, DType type, std::uint64_t size);
  /// The loans that have ended since the last call.
  std::vector<std::uint64_t> take_ended();

 private:
  struct Mapped {
    SharedPlace place;
    Buffer memory;
  };

  struct Ended {
    std::mutex mutex;
    std::vector<std::uint64_t> loans;
  };

  Access access_;
  std::map<std::pair<std::uint64_t, std::uint64_t>, Mapped> mappings_;  // By device and inode.
  std::shared_ptr<Ended> ended_ = std::make_shared<Ended>();
  std::uint64_t borrowed_ = 0;
};

}  // namespace wolfepack
