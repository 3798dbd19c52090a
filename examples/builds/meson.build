# One GPU file and one of plain C++. docs/recipes.md shows how to build them with passmill.
project('scale', 'cpp', 'cuda', default_options: ['buildtype=release'])
static_library('scale', 'scale.cu', 'blocks.cpp', cuda_args: '-arch=sm_80')
