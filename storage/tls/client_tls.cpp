#include "storage/tls/client_tls.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>

#include <vector>

#include "support/environment.h"

namespace passmill::storage {
namespace {

using Certificate = std::unique_ptr<X509, decltype(&X509_free)>;

// OpenSSL knows only where the system that built it keeps them.
ClientTls::File systemAuthorities(const std::string& setting) {
  if (std::string chosen = settingVariable("SSL_CERT_FILE"); !chosen.empty()) {
    return {std::filesystem::absolute(chosen), "SSL_CERT_FILE"};
  }
  const char* found = "/etc/ssl/certs/ca-certificates.crt";
  for (const char* path : {"/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem"}) {
    if (std::error_code error; !std::filesystem::exists(found, error)) {
      if (std::filesystem::exists(path, error)) found = path;
    }
  }
  return {found, "the system's CAs; " + setting + " names others"};
}

std::unique_ptr<BIO, decltype(&BIO_free)> readerOf(const std::string& text) {
  return {BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_free};
}

// Or OpenSSL would ask on the terminal.
int noPassphrase(char* /*buffer*/, int /*size*/, int /*writing*/, void* /*data*/) { return -1; }

// At least one.
absl::StatusOr<std::vector<Certificate>> certificatesIn(const std::string& text,
                                                        const RotatingFile& file) {
  std::vector<Certificate> certificates;
  const auto reader = readerOf(text);
  while (X509* next = PEM_read_bio_X509_AUX(reader.get(), nullptr, noPassphrase, nullptr)) {
    certificates.emplace_back(next, X509_free);
  }
  ERR_clear_error();
  if (!certificates.empty()) return certificates;
  return absl::InvalidArgumentError(file.name() + " holds no PEM certificate");
}

}  // namespace

absl::StatusOr<std::shared_ptr<ClientTls>> ClientTls::open(File ca, File certificate, File key) {
  if (ca.path.empty()) ca = systemAuthorities(ca.setting);
  auto tls = std::make_shared<ClientTls>(std::move(ca), std::move(certificate), std::move(key));
  const std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> trial(SSL_CTX_new(TLS_client_method()),
                                                                SSL_CTX_free);
  if (!trial) return absl::InternalError("OpenSSL cannot make a TLS client");
  if (absl::Status status = tls->configure(*trial); !status.ok()) return status;
  return tls;
}

ClientTls::ClientTls(File ca, File certificate, File key)
    : ca_(std::move(ca.path), std::move(ca.setting)),
      certificate_(std::move(certificate.path), std::move(certificate.setting)),
      key_(std::move(key.path), std::move(key.setting)) {}

absl::Status ClientTls::configure(SSL_CTX& context) {
  const auto trusted = authorities();
  if (!trusted.ok()) return trusted.status();
  SSL_CTX_set_min_proto_version(&context, TLS1_2_VERSION);
  SSL_CTX_set_verify(&context, SSL_VERIFY_PEER, nullptr);
  SSL_CTX_set1_verify_cert_store(&context, trusted->get());
  return certificate_.path().empty() ? absl::OkStatus() : useCertificate(context);
}

absl::StatusOr<std::shared_ptr<X509_STORE>> ClientTls::authorities() {
  absl::StatusOr<std::string> text = ca_.read();
  if (!text.ok()) return text.status();
  const std::scoped_lock lock(mutex_);
  if (parsed_ && *text == parsed_text_) return parsed_;
  const auto certificates = certificatesIn(*text, ca_);
  if (!certificates.ok()) return certificates.status();
  parsed_.reset(X509_STORE_new(), X509_STORE_free);
  // The file may hold an intermediate CA without its root.
  X509_STORE_set_flags(parsed_.get(), X509_V_FLAG_PARTIAL_CHAIN);
  for (const Certificate& each : *certificates) X509_STORE_add_cert(parsed_.get(), each.get());
  parsed_text_ = *std::move(text);
  return parsed_;
}

absl::Status ClientTls::useCertificate(SSL_CTX& context) {
  RotatingFile& key_file = key_.path().empty() ? certificate_ : key_;
  const absl::StatusOr<std::string> text = certificate_.read();
  const absl::StatusOr<std::string> key_text = key_file.read();
  if (!text.ok()) return text.status();
  if (!key_text.ok()) return key_text.status();
  const auto chain = certificatesIn(*text, certificate_);
  if (!chain.ok()) return chain.status();
  const std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)> key(
      PEM_read_bio_PrivateKey(readerOf(*key_text).get(), nullptr, noPassphrase, nullptr),
      EVP_PKEY_free);
  const bool fits =
      key && SSL_CTX_use_cert_and_key(&context, chain->front().get(), key.get(), nullptr, 1) == 1;
  ERR_clear_error();
  if (!fits) {
    return absl::InvalidArgumentError(
        key_file.name() + (key ? " holds a key that does not fit the certificate"
                               : " holds no PEM private key, or one with a passphrase"));
  }
  for (size_t i = 1; i < chain->size(); ++i) SSL_CTX_add1_chain_cert(&context, (*chain)[i].get());
  return absl::OkStatus();
}

}  // namespace passmill::storage
