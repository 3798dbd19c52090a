# Compiles HIP with the C++ compiler, as rocBLAS does. docs/recipes.md shows how to build it with passmill.
cmake_minimum_required(VERSION 3.25)
project(scale LANGUAGES CXX)

add_library(scale scale.cu blocks.cpp)
# ROCm's target hip::device adds the same flags.
set_source_files_properties(scale.cu PROPERTIES LANGUAGE CXX COMPILE_OPTIONS "-xhip;--offload-arch=gfx90a")
