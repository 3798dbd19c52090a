// The steps that stand for Clang's jobs. Their ranks count from the first job's.
#pragma once

#include "client/launcher/run/step.h"

namespace passmill::launcher {

// For one chip: `compile`, whose output is alone in its folder, and `finish`, which is lld or
// ptxas. `binary` is the output of that, or empty if it is the user's.
//
//   front end ▸ cut ▸ back end of each part ▸ join ▸ lld or ptxas
Steps deviceSteps(const Command& compile, const Command& finish, const std::string& binary);

// The host's code is compiled with a placeholder for the bundle, which is put in last.
//
//   host front end ▸ host back end ▸ embed
//
// Unless the user chose the ID of the translation unit, it is made from the object's contents.
Steps hostSteps(Command compile, bool own_id, const Places& places);

}  // namespace passmill::launcher
