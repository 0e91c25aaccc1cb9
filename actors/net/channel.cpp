#include "actors/net/channel.hpp"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>

#include "core/errors.hpp"

namespace wolfepack {
namespace {

constexpr std::array kCertificateFaults = {
    SSL_R_CERTIFICATE_VERIFY_FAILED,           SSL_R_PEER_DID_NOT_RETURN_A_CERTIFICATE,
    SSL_R_SSLV3_ALERT_BAD_CERTIFICATE,         SSL_R_SSLV3_ALERT_CERTIFICATE_EXPIRED,
    SSL_R_SSLV3_ALERT_CERTIFICATE_REVOKED,     SSL_R_SSLV3_ALERT_CERTIFICATE_UNKNOWN,
    SSL_R_SSLV3_ALERT_UNSUPPORTED_CERTIFICATE, SSL_R_TLSV13_ALERT_CERTIFICATE_REQUIRED,
    SSL_R_TLSV1_ALERT_DECRYPT_ERROR,           SSL_R_TLSV1_ALERT_UNKNOWN_CA};

bool should_retry() { return errno == EAGAIN || errno == EINTR; }

int quiet_write(BIO* socket, const char* data, int bytes) {
  const auto descriptor = static_cast<int>(BIO_get_fd(socket, nullptr));
  const auto count = static_cast<int>(send(descriptor, data, bytes, MSG_NOSIGNAL));
  BIO_clear_retry_flags(socket);
  if (count < 0 && should_retry()) BIO_set_retry_write(socket);
  return count;
}

/// OpenSSL's own socket calls write(), which raises SIGPIPE, and a library may not ignore that.
const BIO_METHOD* quiet_socket() {
  static const BIO_METHOD* const method = [] {
    const BIO_METHOD* usual = BIO_s_socket();
    BIO_METHOD* own = BIO_meth_new(BIO_TYPE_SOCKET, "quiet socket");
    BIO_meth_set_create(own, BIO_meth_get_create(usual));
    BIO_meth_set_destroy(own, BIO_meth_get_destroy(usual));
    BIO_meth_set_ctrl(own, BIO_meth_get_ctrl(usual));
    BIO_meth_set_read(own, BIO_meth_get_read(usual));
    BIO_meth_set_write(own, quiet_write);
    return own;
  }();
  return method;
}

int as_int(std::size_t bytes) { return static_cast<int>(std::min<std::size_t>(bytes, 1 << 30)); }

}  // namespace

void Channel::start_tls(const TlsContext& context, Role role) {
  tls_ = {SSL_new(context.get()), SSL_free};
  BIO* socket = tls_ ? BIO_new(quiet_socket()) : nullptr;
  if (socket == nullptr) fail("cannot start TLS: {}", tls_reason());
  BIO_set_fd(socket, socket_.descriptor(), BIO_NOCLOSE);
  SSL_set_bio(tls_.get(), socket, socket);
  (role == Role::trainer ? SSL_set_accept_state : SSL_set_connect_state)(tls_.get());
}

std::optional<std::size_t> Channel::plain_result(ssize_t count, bool writing) {
  if (count > 0) return count;
  waits_to_write_ = writing;
  if (count < 0 && should_retry()) return 0;
  if (count < 0) reason_ = system_reason();
  return std::nullopt;
}

std::optional<std::size_t> Channel::tls_result(int count) {
  if (count > 0) return count;
  const std::string system = errno != 0 ? system_reason() : reason_;
  const int error = SSL_get_error(tls_.get(), count);
  waits_to_write_ = error == SSL_ERROR_WANT_WRITE;
  if (waits_to_write_ || error == SSL_ERROR_WANT_READ) return 0;
  const int cause = ERR_GET_REASON(ERR_peek_error());
  if (error == SSL_ERROR_SYSCALL) reason_ = system;
  if (error == SSL_ERROR_SSL && cause != SSL_R_UNEXPECTED_EOF_WHILE_READING) {
    reason_ = tls_reason();
    const long verdict = SSL_get_verify_result(tls_.get());
    if (verdict != X509_V_OK) reason_ = X509_verify_cert_error_string(verdict);
    if (verdict != X509_V_OK || std::ranges::count(kCertificateFaults, cause) > 0)
      fault_ = Fault::certificate;
    if (cause == SSL_R_WRONG_VERSION_NUMBER) fault_ = Fault::not_tls;
  }
  return std::nullopt;
}

std::optional<std::size_t> Channel::peek(std::span<char> out) {
  return plain_result(recv(socket_.descriptor(), out.data(), out.size(), MSG_PEEK), false);
}

std::optional<std::size_t> Channel::read(std::span<char> out) {
  if (tls_) ERR_clear_error();
  errno = 0;
  const auto count =
      tls_ ? tls_result(SSL_read(tls_.get(), out.data(), as_int(out.size())))
           : plain_result(recv(socket_.descriptor(), out.data(), out.size(), 0), false);
  bytes_read_ += count.value_or(0);
  return count;
}

std::optional<std::size_t> Channel::write(std::span<const char> bytes) {
  if (bytes.empty()) return 0;
  if (!tls_) {
    return plain_result(send(socket_.descriptor(), bytes.data(), bytes.size(), MSG_NOSIGNAL), true);
  }
  // Each call writes one record.
  std::size_t written = 0;
  while (written < bytes.size()) {
    ERR_clear_error();
    errno = 0;
    const auto count =
        tls_result(SSL_write(tls_.get(), &bytes[written], as_int(bytes.size() - written)));
    if (!count) return std::nullopt;
    if (*count == 0) break;
    written += *count;
  }
  return written;
}

bool Channel::has_unread() const { return tls_ && SSL_pending(tls_.get()) > 0; }

void Channel::cut() const { shutdown(socket_.descriptor(), SHUT_RDWR); }

}  // namespace wolfepack
