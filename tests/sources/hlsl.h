// Clang includes this in every HLSL source, and Debian's Clang has none.
