#include "server/schedule/round_robin.h"

#include <algorithm>

namespace passmill::server {
namespace {

bool mayBecomeManyParts(const Task& task) {
  // That of 50 KiB of text.
  constexpr uint64_t kLargeJobBytes = uint64_t{1} << 20;
  return !task.isStep() && !task.tool &&
         task.memory_per_input_byte * task.input->size() > kLargeJobBytes;
}

}  // namespace

RoundRobin::Lanes::const_iterator RoundRobin::Account::nextLane() const {
  const Lanes& lanes = interactive.empty() ? batch : interactive;
  const Task& first = lanes.front().jobs.front()->task;
  if (!mayBecomeManyParts(first) || !first.account.isCrowded()) return lanes.begin();
  const auto other = std::ranges::find_if(
      lanes, [](const Lane& lane) { return !mayBecomeManyParts(lane.jobs.front()->task); });
  return other == lanes.end() ? lanes.begin() : other;
}

void RoundRobin::add(const std::shared_ptr<Job>& job, bool first) {
  const auto [found, arrived] = accounts_.try_emplace(job->task.tenant.name);
  Account& account = found->second;
  if (arrived || first) account.last_turn = first ? 0 : ++clock_;
  Lanes& lanes = account.lanesOf(*job);
  // A request's next job most often follows its last.
  const auto own = std::find_if(lanes.rbegin(), lanes.rend(),
                                [&](const Lane& lane) { return lane.id == job->task.lane; });
  const auto lane =
      own != lanes.rend() ? std::prev(own.base()) : lanes.insert(lanes.end(), {job->task.lane, {}});
  lane->jobs.insert(first ? lane->jobs.begin() : lane->jobs.end(), job);
  if (first) lanes.splice(lanes.begin(), lanes, lane);
  if (!job->task.isStep()) admitted_.take(job->task.tenant.name, 1);
}

bool RoundRobin::remove(const std::shared_ptr<Job>& job) {
  const std::string& tenant = job->task.tenant.name;
  const auto account = accounts_.find(tenant);
  if (account == accounts_.end()) return false;
  Lanes& lanes = account->second.lanesOf(*job);
  const auto lane = std::ranges::find(lanes, job->task.lane, &Lane::id);
  if (lane == lanes.end()) return false;
  const auto place = std::ranges::find(lane->jobs, job);
  if (place == lane->jobs.end()) return false;
  lane->jobs.erase(place);
  if (lane->jobs.empty()) lanes.erase(lane);
  if (!job->task.isStep()) admitted_.giveBack(tenant, 1);
  forgetIfIdle(tenant);
  return true;
}

void RoundRobin::promote(const std::shared_ptr<Job>& job) {
  if (job->interactive_) return;
  const bool was_waiting = remove(job);
  job->interactive_ = true;
  if (was_waiting) add(job, /*first=*/false);
}

const RoundRobin::Account* RoundRobin::firstInLine(bool insisting) const {
  const Account* first = nullptr;
  for (const auto& [tenant, account] : accounts_) {
    const bool yields = account.interactive.empty() && account.yields_left > 0;
    if (!account.waits() || (insisting && yields)) continue;
    if (first == nullptr || std::pair(account.running, account.last_turn) <
                                std::pair(first->running, first->last_turn)) {
      first = &account;
    }
  }
  return first;
}

const RoundRobin::Account* RoundRobin::chosen() const {
  const Account* first = firstInLine(/*insisting=*/false);
  const Account* insistent = firstInLine(/*insisting=*/true);
  return insistent != nullptr && insistent->running == first->running &&
                 !insistent->interactive.empty()
             ? insistent
             : first;
}

const RoundRobin::Job* RoundRobin::next() const {
  const Account* account = chosen();
  return account != nullptr ? account->nextLane()->jobs.front().get() : nullptr;
}

std::shared_ptr<RoundRobin::Job> RoundRobin::start() {
  const auto lane = chosen()->nextLane();
  std::shared_ptr<Job> job = lane->jobs.front();
  Account& account = accounts_.at(job->task.tenant.name);
  for (auto& [tenant, other] : accounts_) {
    const bool overtaken =
        other.waits() && other.running == account.running && other.last_turn < account.last_turn;
    if (overtaken && other.yields_left > 0) --other.yields_left;
  }
  ++account.running;
  account.last_turn = ++clock_;
  account.yields_left = kMaxYields;
  Lanes& lanes = account.lanesOf(*job);
  const bool lane_stays = lane->jobs.size() > 1;
  remove(job);
  if (lane_stays) lanes.splice(lanes.end(), lanes, lane);
  return job;
}

void RoundRobin::finish(const Job& job) {
  Account& account = accounts_.at(job.task.tenant.name);
  --account.running;
  // Whoever arrived meanwhile goes first.
  account.last_turn = ++clock_;
  forgetIfIdle(job.task.tenant.name);
}

void RoundRobin::forgetIfIdle(const std::string& tenant) {
  const Account& account = accounts_.at(tenant);
  if (account.running == 0 && !account.waits()) accounts_.erase(tenant);
}

}  // namespace passmill::server
