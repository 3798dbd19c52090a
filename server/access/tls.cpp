#include "server/access/tls.h"

#include <grpc/grpc.h>
#include <openssl/err.h>
#include <openssl/pem.h>

#include <utility>

#include "server/access/secret_file.h"
#include "server/observe/log.h"
#include "support/text.h"

namespace passmill::server {
namespace {

// gRPC's C++ API has no way to these credentials of its C API.
class Credentials : public grpc::ServerCredentials {
 public:
  explicit Credentials(grpc_server_credentials* own) : own_(own, grpc_server_credentials_release) {}

  void SetAuthMetadataProcessor(
      const std::shared_ptr<grpc::AuthMetadataProcessor>& /*processor*/) override {
    std::abort();
  }

 private:
  int AddPortToServer(const std::string& address, grpc_server* server) override {
    return grpc_server_add_http2_port(server, address.c_str(), own_.get());
  }

  std::unique_ptr<grpc_server_credentials, void (*)(grpc_server_credentials*)> own_;
};

// The first of its kind in the text, or null. A key with a passphrase does not open.
template <class T>
std::unique_ptr<T, void (*)(T*)> fromPem(const std::string& text,
                                         T* (*read)(BIO*, T**, pem_password_cb*, void*),
                                         void (*free)(T*)) {
  const std::unique_ptr<BIO, decltype(&BIO_free)> input(BIO_new_mem_buf(text.c_str(), -1),
                                                        BIO_free);
  return {read(input.get(), nullptr, [](char*, int, int, void*) { return -1; }, nullptr), free};
}

}  // namespace

absl::StatusOr<Tls::Files> Tls::read() const {
  // At the start a key may come through a pipe, from a program that has yet to fetch it.
  const auto readOne = last_read_ ? readWatchedFile : readSmallFile;
  Files files;
  for (const auto& [path, flag, text] :
       {std::tuple(&settings_.tls_cert, "--tls-cert", &files.certificate),
        {&settings_.tls_key, "--tls-key", &files.key},
        {&settings_.tls_ca, "--tls-ca", &files.ca}}) {
    if (path->empty()) continue;
    const absl::StatusOr<std::string> contents = readOne(*path, flag);
    if (!contents.ok()) return contents.status();
    *text = plainText(*contents);
  }
  return files;
}

absl::Status Tls::check(const Files& files) const {
  const auto certificate = fromPem(files.certificate, PEM_read_bio_X509, X509_free);
  const auto key = fromPem(files.key, PEM_read_bio_PrivateKey, EVP_PKEY_free);
  std::string problem;
  if (!certificate) {
    problem = settings_.tls_cert.native() + " holds no PEM certificate";
  } else if (!key) {
    problem = settings_.tls_key.native() + " holds no PEM private key, or one with a passphrase";
  } else if (X509_check_private_key(certificate.get(), key.get()) != 1) {
    problem = settings_.tls_key.native() + " is not the key of " + settings_.tls_cert.native();
  } else if (!settings_.tls_ca.empty() && !fromPem(files.ca, PEM_read_bio_X509, X509_free)) {
    problem = settings_.tls_ca.native() + " holds no PEM certificate";
  }
  ERR_clear_error();
  return problem.empty() ? absl::OkStatus() : absl::InvalidArgumentError(problem);
}

absl::Status Tls::reload() {
  if (settings_.tls_cert.empty()) return absl::OkStatus();
  const absl::StatusOr<Files> files = read();
  if (std::exchange(last_read_, files) == files) return absl::OkStatus();
  if (absl::Status whole = files.ok() ? check(*files) : files.status(); !whole.ok()) return whole;
  const std::scoped_lock lock(mutex_);
  pending_ = *files;
  logInfo("certificates loaded");
  return absl::OkStatus();
}

grpc_ssl_certificate_config_reload_status Tls::handOver(
    grpc_ssl_server_certificate_config** config) {
  const std::scoped_lock lock(mutex_);
  const std::optional<Files> files = std::exchange(pending_, std::nullopt);
  if (!files) return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_UNCHANGED;
  const grpc_ssl_pem_key_cert_pair pair{files->key.c_str(), files->certificate.c_str()};
  // gRPC insists on a CA here even if it asks no client for a certificate.
  const std::string& ca = files->ca.empty() ? files->certificate : files->ca;
  *config = grpc_ssl_server_certificate_config_create(ca.c_str(), &pair, 1);
  return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_NEW;
}

std::shared_ptr<grpc::ServerCredentials> Tls::credentials(grpc_auth_metadata_processor doorman) {
  if (settings_.tls_cert.empty()) return grpc::InsecureServerCredentials();
  // A caller without a certificate gets as far as the gate, which can say what it lacks.
  grpc_server_credentials* own = grpc_ssl_server_credentials_create_with_options(
      grpc_ssl_server_credentials_create_options_using_config_fetcher(
          settings_.tls_ca.empty() ? GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE
                                   : GRPC_SSL_REQUEST_CLIENT_CERTIFICATE_AND_VERIFY,
          [](void* self, grpc_ssl_server_certificate_config** config) {
            return static_cast<Tls*>(self)->handOver(config);
          },
          this));
  grpc_server_credentials_set_auth_metadata_processor(own, doorman);
  return std::make_shared<Credentials>(own);
}

}  // namespace passmill::server
