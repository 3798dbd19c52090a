// libcurl signs the requests. Version 7.88 signs the path and the query as they stand, does not add
// the hash of the body that S3 demands, and also signs a header that is only there to turn one of
// its own off. So the URL is canonical already, the hash is added here, and no header is turned
// off.
#include "storage/s3/client.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_replace.h>
#include <curl/curl.h>
#include <openssl/sha.h>

#include <pugixml.hpp>

#include "storage/room.h"
#include "support/large_strings.h"
#include "support/text.h"

namespace passmill::storage {
namespace {

using Clock = std::chrono::steady_clock;

std::string percentEncoded(std::string_view text, std::string_view kept) {
  std::string encoded;
  for (const char c : text) {
    const bool plain = isMadeOf({&c, 1}, "-._~") || kept.find(c) != std::string_view::npos;
    encoded += plain ? std::string(1, c) : absl::StrFormat("%%%02X", static_cast<uint8_t>(c));
  }
  return encoded;
}

std::string urlOf(const S3Bucket& bucket, const S3Client::Request& request) {
  std::string url = bucket.url + "/" + percentEncoded(request.object, "/");
  const char* separator = "?";
  for (const auto& [name, value] : request.query) {
    absl::StrAppend(&url, std::exchange(separator, "&"), name, "=", percentEncoded(value, ""));
  }
  return url;
}

std::string sha256Of(std::string_view bytes) {
  Digest digest{};
  SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(),
         reinterpret_cast<unsigned char*>(digest.data()));
  return toHex(digest);
}

// One request and its reply.
class Transfer {
 public:
  Transfer(CURL* curl, const S3Bucket& bucket, const S3Client::Request& request,
           std::chrono::microseconds timeout, const KeepGoing& keep_going)
      : curl_(curl),
        bucket_(bucket),
        request_(request),
        keys_(bucket.profile->keys()),
        patience_(request.timeouts * timeout),
        keep_going_(keep_going) {
    curl_easy_reset(curl_);
    setRequest();
    setConnection(timeout);
    setCallbacks();
  }
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;
  ~Transfer() { curl_slist_free_all(headers_); }

  absl::StatusOr<S3Client::Reply> run() {
    const CURLcode code = curl_easy_perform(curl_);
    if (!fault_.ok()) return fault_;
    // libcurl would quote the whole URL, with its password.
    if (std::string_view(error_.data()).starts_with("Unsupported proxy")) {
      return absl::UnavailableError(
          "https_proxy, http_proxy or all_proxy is not like http://[USER:PASSWORD@]HOST[:PORT], "
          "with percent escapes in the password");
    }
    if (code != CURLE_OK) {
      return absl::UnavailableError(error_[0] != '\0' ? error_.data() : curl_easy_strerror(code));
    }
    if (!keep_going_()) return absl::CancelledError();
    if (httpStatus() / 100 != 2) return refusal();
    const time_t now = curl_getdate(header("Date").c_str(), nullptr);
    const time_t written = curl_getdate(header("Last-Modified").c_str(), nullptr);
    return S3Client::Reply{std::move(body_),
                           std::chrono::seconds(now > 0 && written > 0 ? now - written : 0)};
  }

  [[nodiscard]] long httpStatus() const {
    long status = 0;
    curl_easy_getinfo(curl_, CURLINFO_RESPONSE_CODE, &status);
    return status;
  }

 private:
  template <class Value>
  void set(CURLoption option, Value value) {
    if (const CURLcode code = curl_easy_setopt(curl_, option, value); code != CURLE_OK) {
      fault_.Update(absl::UnavailableError(absl::StrCat("libcurl: ", curl_easy_strerror(code))));
    }
  }

  void addHeader(const std::string& line) { headers_ = curl_slist_append(headers_, line.c_str()); }

  void setRequest() {
    set(CURLOPT_URL, urlOf(bucket_, request_).c_str());
    set(CURLOPT_CUSTOMREQUEST, request_.method);
    set(CURLOPT_AWS_SIGV4, ("aws:amz:" + bucket_.region + ":s3").c_str());
    set(CURLOPT_USERNAME, keys_.id.c_str());
    set(CURLOPT_PASSWORD, keys_.secret.c_str());
    set(CURLOPT_USERAGENT, "passmill/" PASSMILL_VERSION);
    addHeader("x-amz-content-sha256: " + sha256Of(request_.body));
    if (!keys_.session_token.empty()) addHeader("x-amz-security-token: " + keys_.session_token);
    for (const std::string& line : request_.headers) addHeader(line);
    if (request_.method[0] == 'P') {
      addHeader("content-type: application/octet-stream");
      set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request_.body.size()));
      // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): with the size above.
      set(CURLOPT_POSTFIELDS, request_.body.empty() ? "" : request_.body.data());
    }
    set(CURLOPT_HTTPHEADER, headers_);
  }

  void setConnection(std::chrono::microseconds timeout) {
    // A name lookup, TCP and TLS. It goes on if the caller leaves, for the next one.
    constexpr int kRoundTrips = 4;
    set(CURLOPT_CONNECTTIMEOUT_MS,
        long{std::chrono::ceil<std::chrono::milliseconds>(kRoundTrips * timeout).count()});
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_HTTP_VERSION, long{CURL_HTTP_VERSION_1_1});
    set(CURLOPT_BUFFERSIZE, 128L << 10);
    if (bucket_.is_loopback) set(CURLOPT_PROXY, "");
    if (!bucket_.tls) return;
    set<const char*>(CURLOPT_CAINFO, nullptr);
    set<const char*>(CURLOPT_CAPATH, nullptr);
    set(CURLOPT_SSL_CTX_DATA, this);
    set<curl_ssl_ctx_callback>(CURLOPT_SSL_CTX_FUNCTION, [](CURL*, void* context, void* self) {
      Transfer& transfer = of(self);
      const absl::Status status = transfer.bucket_.tls->configure(*static_cast<SSL_CTX*>(context));
      if (!status.ok()) transfer.fault_ = absl::UnavailableError(status.message());
      return status.ok() ? CURLE_OK : CURLE_SSL_CACERT_BADFILE;
    });
  }

  static Transfer& of(void* self) { return *static_cast<Transfer*>(self); }

  void setCallbacks() {
    set(CURLOPT_ERRORBUFFER, error_.data());
    for (const CURLoption data : {CURLOPT_PREREQDATA, CURLOPT_WRITEDATA, CURLOPT_XFERINFODATA}) {
      set(data, this);
    }
    set<curl_prereq_callback>(CURLOPT_PREREQFUNCTION, [](void* self, char*, char*, int, int) {
      of(self).keep_going_();
      of(self).due_ = Clock::now() + of(self).patience_;
      return of(self).fault_.ok() ? CURL_PREREQFUNC_OK : CURL_PREREQFUNC_ABORT;
    });
    set<curl_write_callback>(CURLOPT_WRITEFUNCTION,
                             [](char* data, size_t, size_t size, void* self) {
                               return of(self).receive({data, size}) ? size : 0;
                             });
    set(CURLOPT_NOPROGRESS, 0L);
    set<curl_xferinfo_callback>(
        CURLOPT_XFERINFOFUNCTION,
        [](void* self, curl_off_t, curl_off_t received, curl_off_t, curl_off_t sent) {
          return of(self).watch(received + sent) ? 0 : 1;
        });
  }

  bool receive(std::string_view bytes) {
    if (constexpr size_t kMaxErrorBytes = size_t{64} << 10; httpStatus() / 100 != 2) {
      body_ += bytes.substr(0, kMaxErrorBytes - body_.size());
      return true;
    }
    curl_off_t announced = -1;
    curl_easy_getinfo(curl_, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &announced);
    const size_t size =
        std::max<size_t>(body_.size() + bytes.size(), announced < 0 ? 0 : announced);
    if (size > request_.max_reply_bytes) {
      fault_ = damagedEntry();
      return false;
    }
    if (size > room_) {
      room_ = announced < 0 ? 2 * size : size;
      fault_.Update(askRoomToRead(room_));
      if (!fault_.ok()) return false;
      reserveLarge(body_, room_);
    }
    body_ += bytes;
    return true;
  }

  // libcurl calls it as bytes move, and at least once a second.
  bool watch(curl_off_t bytes) {
    if (const curl_off_t mebibytes = bytes >> 20; mebibytes > mebibytes_) {
      mebibytes_ = mebibytes;
      due_ = Clock::now() + patience_;
      if (!keep_going_()) fault_.Update(absl::CancelledError());
    } else if (Clock::now() > due_) {
      fault_.Update(absl::DeadlineExceededError("no answer in time"));
    }
    return fault_.ok();
  }

  [[nodiscard]] std::string header(const char* name) const {
    curl_header* found = nullptr;
    return curl_easy_header(curl_, name, 0, CURLH_HEADER, -1, &found) == CURLHE_OK ? found->value
                                                                                   : "";
  }

  [[nodiscard]] std::string adviceFor(const std::string& code, std::string region) const {
    if (region.empty()) region = header("x-amz-bucket-region");
    if (isMadeOf(region, "-_") && region != bucket_.region) {
      return absl::StrCat(" (set AWS_REGION to ", region, ", not ", bucket_.region, ")");
    }
    if (code == "AccessDenied") {
      return " (the key needs s3:GetObject, s3:PutObject, s3:DeleteObject and s3:ListBucket)";
    }
    return code.empty() ? " (is the endpoint an S3 server?)" : "";
  }

  [[nodiscard]] absl::Status refusal() const {
    constexpr size_t kMaxQuotedBytes = 300;
    pugi::xml_document reply;
    reply.load_buffer(body_.data(), body_.size());
    const pugi::xml_node error = reply.child("Error");
    const std::string code = error.child_value("Code");
    if (code == "NoSuchKey") return absl::NotFoundError(code);
    std::string said =
        code.empty() ? "" : absl::StrCat(" ", code, ": ", error.child_value("Message"));
    said = absl::StrReplaceAll(said, {{keys_.secret, "..."}, {keys_.session_token, "..."}});
    return absl::FailedPreconditionError(
        absl::StrCat("HTTP ", httpStatus(), printable(validUtf8(said.substr(0, kMaxQuotedBytes))),
                     adviceFor(code, error.child_value("Region"))));
  }

  CURL* const curl_;
  const S3Bucket& bucket_;
  const S3Client::Request& request_;
  const AwsKeys keys_;
  const Clock::duration patience_;
  const KeepGoing& keep_going_;
  curl_slist* headers_ = nullptr;
  std::array<char, CURL_ERROR_SIZE> error_{};
  std::string body_;
  // How large the body may grow before it asks again.
  size_t room_ = 0;
  curl_off_t mebibytes_ = 0;
  // Connecting has a limit of its own.
  Clock::time_point due_ = Clock::time_point::max();
  // Why a callback ended it.
  absl::Status fault_;
};

CURL* newHandle() {
  static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  return started == CURLE_OK ? curl_easy_init() : nullptr;
}

// Closing a connection can call back, into a transfer that is gone.
void closeHandle(CURL* curl) {
  curl_easy_reset(curl);
  curl_easy_cleanup(curl);
}

}  // namespace

S3Client::S3Client(std::shared_ptr<const S3Bucket> bucket, std::chrono::microseconds timeout,
                   KeepGoing keep_going)
    : bucket_(std::move(bucket)),
      timeout_(timeout),
      keep_going_(std::move(keep_going)),
      curl_(nullptr, closeHandle) {}

absl::StatusOr<S3Client::Reply> S3Client::send(const Request& request) {
  if (!curl_) curl_.reset(newHandle());
  if (!curl_) return absl::UnavailableError("libcurl does not start");
  // S3 answers some requests with 500 or 503 even when all is well.
  for (bool again = false;; again = true) {
    Transfer transfer(curl_.get(), *bucket_, request, timeout_, keep_going_);
    absl::StatusOr<Reply> reply = transfer.run();
    if (again || !absl::IsFailedPrecondition(reply.status()) || transfer.httpStatus() < 500) {
      return reply;
    }
  }
}

std::string S3Client::copySourceOf(const std::string& object) const {
  return percentEncoded("/" + bucket_->name + "/" + object, "/");
}

}  // namespace passmill::storage
