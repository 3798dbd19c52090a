#pragma once

#include <openssl/types.h>

#include <memory>

#include "storage/rotating_file.h"

namespace passmill::storage {

// Whom the connections to one server trust, and the certificate that they show. For any thread.
class ClientTls {
 public:
  struct File {
    std::filesystem::path path;
    // The flag or variable that names it.
    std::string setting;
  };

  // Without `ca` it trusts the system's CAs. Without `key`, the certificate's file has it.
  static absl::StatusOr<std::shared_ptr<ClientTls>> open(File ca, File certificate = {},
                                                         File key = {});
  // Use `open`, which checks the files.
  ClientTls(File ca, File certificate, File key);

  // For a new connection, from the files as they are now. The caller checks the host's name.
  absl::Status configure(SSL_CTX& context);

 private:
  absl::StatusOr<std::shared_ptr<X509_STORE>> authorities();
  absl::Status useCertificate(SSL_CTX& context);

  RotatingFile ca_;
  RotatingFile certificate_;
  RotatingFile key_;
  std::mutex mutex_;
  // Parsing the system's CAs takes tens of milliseconds, too long to do for each connection.
  std::string parsed_text_;
  std::shared_ptr<X509_STORE> parsed_;
};

}  // namespace passmill::storage
