# An ordinary GPU project. Nothing in it knows of passmill; docs/recipes.md shows how to build it.
cmake_minimum_required(VERSION 3.25)
set(GPU_LANGUAGE HIP CACHE STRING "HIP or CUDA")
project(kernels LANGUAGES ${GPU_LANGUAGE})

set(sources primitives.cu saxpy.cu)
set_source_files_properties(${sources} PROPERTIES LANGUAGE ${GPU_LANGUAGE})
add_library(kernels SHARED ${sources})
set_target_properties(kernels PROPERTIES ${GPU_LANGUAGE}_STANDARD 17)
# From CUDA 13 on, CUB is in a folder of its own.
list(TRANSFORM CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES APPEND /cccl OUTPUT_VARIABLE cccl)
target_include_directories(kernels SYSTEM PRIVATE ${cccl})
