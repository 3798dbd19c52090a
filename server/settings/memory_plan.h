// How a machine's memory is divided. In a pod of 8 GiB with 4 CPUs:
//
//   5,195 MiB  running jobs, and in what they leave, other namespaces' workers   --memory-budget
//   1,731 MiB  the ledger, a third as much                                       --request-memory
//     432 MiB  connections, threads and messages that are arriving, a quarter of that
//     512 MiB  workers without a job
//     256 MiB  the memory cache --memory-cache-size
//      64 MiB  the daemon at rest
//
// With a shared cache, its queue of writes takes 256 MiB out of the first three rows.
#pragma once

#include "server/settings/settings.h"
#include "support/machine_size.h"

namespace passmill::server {

// Beside its code, which all workers share.
inline constexpr uint64_t kRestingWorkerBytes = uint64_t{128} << 20;

// The last part of the transport's memory. The watchdog starts to free memory when only this is
// left, and a flood of messages may take it before that has effect.
inline constexpr uint64_t kFloodReserveBytes = uint64_t{64} << 20;

// Chooses those of the workers, the budget and the ledger's limit that are 0, so that everything
// fits in the machine's memory.
void planMemory(Settings& settings, const MachineSize& machine);

// For connections, threads and messages that are arriving.
uint64_t transportMemory(const Settings& settings);

// For the writes that wait for the shared cache, whether it has one server or two.
uint64_t backlogMemory(const Settings& settings);

// The sum of all the rows above.
uint64_t worstCaseMemory(const Settings& settings);

}  // namespace passmill::server
