// Which waiting job is next. Tenants are scheduled round robin by job count, not by CPU time.
//
// The next job is of the tenant with the fewest running, so that tenants hold equal numbers of
// workers however long their jobs are. Among equals, it is the turn of whoever has gone longest
// without a worker. A tenant's interactive jobs go before its batch jobs. A lane holds the jobs of
// one request, and a tenant's lanes of each kind are served round robin too, one job each.
//
// For example, with one worker: a has a request with the parts a1, a2 and a3, and then one with the
// job a4, and b has one with b1 and b2. They run as a1 b1 a4 b2 a2 a3.
//
// A tenant with only batch jobs yields its turn to an equal with an interactive one. It does not if
// it has just arrived, nor more than a few times in a row, so calling everything interactive
// starves nobody.
//
// While the ledger is crowded, a large module lets its tenant's other jobs go first. Otherwise all
// the modules in the queue would be split before any is linked, and none would have room to finish.
#pragma once

#include <array>
#include <list>
#include <map>
#include <memory>

#include "server/schedule/shares.h"
#include "server/schedule/task.h"

namespace passmill::server {

// Not for several threads at once.
class RoundRobin {
 public:
  class Job {
   public:
    explicit Job(Task own) : task(std::move(own)), interactive_(task.interactive) {}
    const Task task;

   private:
    friend RoundRobin;
    bool interactive_;
  };

  // With `first`, it goes to the front of every line.
  void add(const std::shared_ptr<Job>& job, bool first);
  // Whether it was waiting.
  bool remove(const std::shared_ptr<Job>& job);
  void promote(const std::shared_ptr<Job>& job);

  // Null if none waits.
  [[nodiscard]] const Job* next() const;
  // Takes the next. It counts as running until `finish`.
  std::shared_ptr<Job> start();
  void finish(const Job& job);

  // The waiting jobs that are no steps of a continuation.
  [[nodiscard]] const Shares& admitted() const { return admitted_; }

 private:
  struct Lane {
    uint64_t id;
    std::list<std::shared_ptr<Job>> jobs;
  };
  // In the order of their turns. None is empty.
  using Lanes = std::list<Lane>;

  static constexpr unsigned kMaxYields = 8;

  struct Account {
    Lanes interactive;
    Lanes batch;
    unsigned running = 0;
    uint64_t last_turn = 0;
    unsigned yields_left = 0;

    Lanes& lanesOf(const Job& job) { return job.interactive_ ? interactive : batch; }
    [[nodiscard]] bool waits() const { return !interactive.empty() || !batch.empty(); }
    [[nodiscard]] Lanes::const_iterator nextLane() const;
  };

  // Of those that wait, the first in line. With `insisting`, of those that do not yield.
  [[nodiscard]] const Account* firstInLine(bool insisting) const;
  [[nodiscard]] const Account* chosen() const;
  void forgetIfIdle(const std::string& tenant);

  // Those with a job waiting or running.
  std::map<std::string, Account> accounts_;
  Shares admitted_;
  uint64_t clock_ = 0;
};

}  // namespace passmill::server
