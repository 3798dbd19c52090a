// The commands that ask or tell the daemon something.
#pragma once

#include <string>

#include "client/terminal/terminal.h"
#include "passmill/client.h"

namespace passmill::cli {

ExitStatus listTargets(Client& client, bool json);
// All of them, if `name` is empty.
ExitStatus listPasses(Client& client, const std::string& name, bool json);
ExitStatus showStats(Client& client, bool json);
ExitStatus runDoctor(Client& client, bool json);
// The Python library finds its private daemon with this, so the output is a contract.
ExitStatus showAddress(const Client& client, bool start, bool json);
ExitStatus stopDaemon(Client& client);
ExitStatus clearCache(Client& client);
ExitStatus evictFromCache(Client& client, const std::string& key);

}  // namespace passmill::cli
