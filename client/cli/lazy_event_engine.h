#pragma once

namespace passmill::cli {

// gRPC starts its event engine with the first channel: a thread for each core, and one more. Only
// waiting to reconnect and the like need it, so this puts that off until it is first used.
void startEventEngineOnFirstUse();

}  // namespace passmill::cli
