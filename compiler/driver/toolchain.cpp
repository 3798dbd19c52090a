#include "compiler/driver/toolchain.h"

#include <gnu/libc-version.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Object/BuildID.h>
#include <llvm/Object/ObjectFile.h>
#include <llvm/Support/BLAKE3.h>

#include <filesystem>
#include <set>

#include "support/files.h"

namespace passmill::compiler {

namespace fs = std::filesystem;

Toolchain::Toolchain(worker::Setup paths) : setup(std::move(paths)) {
  llvm::BLAKE3 hash;
  const auto addToHash = [&](llvm::StringRef name, llvm::StringRef contents) {
    hash.update((name + ":" + llvm::Twine(contents.size()) + ":").str());
    hash.update(contents);
  };
  const auto addLibrary = [&](DeviceLibraries& set, const std::string& name, const fs::path& file) {
    if (std::optional<std::string> bitcode = readFile(file)) {
      addToHash(name, *bitcode);
      set.add(name, std::move(*bitcode));
    }
  };

  const auto self = llvm::cantFail(llvm::object::ObjectFile::createObjectFile("/proc/self/exe"));
  addToHash("worker", llvm::toStringRef(llvm::object::getBuildID(self.getBinary())));
  // LLVM folds calls of math functions with the C library's.
  addToHash("libc", gnu_get_libc_version());

  std::error_code no_folder;
  const std::set<fs::path> rocm_files(fs::directory_iterator(setup.rocm_device_libs(), no_folder),
                                      {});
  for (const fs::path& file : rocm_files) {
    if (file.extension() == ".bc") addLibrary(rocm, file.stem(), file);
  }
  addLibrary(cuda, "libdevice", setup.libdevice());

  if (const auto program = llvm::MemoryBuffer::getFile(setup.ptxas(), /*IsText=*/false,
                                                       /*RequiresNullTerminator=*/false)) {
    addToHash("ptxas", (*program)->getBuffer());
    ptxas = Ptxas(setup.ptxas());
  }
  fingerprint = llvm::toHex(hash.final<16>(), /*LowerCase=*/true);
}

}  // namespace passmill::compiler
