#pragma once

#include <span>

#include "partition/elf_object.h"

namespace passmill::partition {

// Where several objects have the same thing under the same name, in a kOneCopySection, leaves it to
// the first, and makes the others refer to that.
void mergeCopies(std::span<ElfObject> objects);

}  // namespace passmill::partition
