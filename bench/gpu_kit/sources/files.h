// For the kit's CUDA programs, whose buffers are files, as those of the example hosts are.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

inline void require(bool holds, const char* what, const char* why) {
  if (holds) return;
  std::fprintf(stderr, "%s: %s\n", what, why);
  std::exit(1);
}

inline void check(cudaError_t status, const char* what) {
  require(status == cudaSuccess, what, cudaGetErrorString(status));
}

// A file on the GPU.
class Buffer {
 public:
  explicit Buffer(const char* path) : file_(std::fopen(path, "r+b")) {
    require(file_ != nullptr && std::fseek(file_, 0, SEEK_END) == 0, path, "cannot be opened");
    bytes_.resize(std::ftell(file_));
    std::rewind(file_);
    require(std::fread(bytes_.data(), bytes_.size(), 1, file_) == 1, path, "cannot be read");
    check(cudaMalloc(&memory_, bytes_.size()), "allocating a buffer");
    check(cudaMemcpy(memory_, bytes_.data(), bytes_.size(), cudaMemcpyHostToDevice),
          "copying to the GPU");
  }

  template <class T>
  T* as() const {
    return static_cast<T*>(memory_);
  }

  // Waits for the kernels, and rewrites the file.
  void save() {
    check(cudaGetLastError(), "launching");
    check(cudaDeviceSynchronize(), "running the kernels");
    check(cudaMemcpy(bytes_.data(), memory_, bytes_.size(), cudaMemcpyDeviceToHost),
          "copying from the GPU");
    std::rewind(file_);
    require(std::fwrite(bytes_.data(), bytes_.size(), 1, file_) == 1 && std::fflush(file_) == 0,
            "a buffer", "cannot be written");
  }

 private:
  std::FILE* file_;
  std::vector<char> bytes_;
  void* memory_ = nullptr;
};
