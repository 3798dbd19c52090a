#pragma once

#include <cstddef>
#include <string>

namespace passmill {

// As std::string::reserve, with huge pages for megabytes. Touching fresh memory in small pages
// takes several times as long as copying into it.
void reserveLarge(std::string& text, size_t bytes);

}  // namespace passmill
