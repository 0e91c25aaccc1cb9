#include "actors/net/tls.hpp"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/rand.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <map>

#include "core/errors.hpp"
#include "core/files.hpp"
#include "core/hash.hpp"
#include "wolfepack/host_options.hpp"

namespace wolfepack {
namespace fs = std::filesystem;
namespace {

constexpr long kDaySeconds = 86'400;
constexpr long kValidDays = 3650;

using Key = std::shared_ptr<EVP_PKEY>;
using Certificate = std::shared_ptr<X509>;
using Extensions = std::map<int, const char*>;

struct Identity {
  Key key;
  Certificate certificate;
};

std::string file_name(Role role, std::string_view ending) {
  return fmt::format("{}.{}", role == Role::trainer ? "trainer" : "node", ending);
}

void require(bool succeeded) {
  if (!succeeded) fail("cannot make the certificates: {}", tls_reason());
}

std::uint64_t random_number() {
  std::uint64_t number = 0;
  require(RAND_bytes(reinterpret_cast<unsigned char*>(&number), sizeof number) == 1);
  return number >> 1;
}

/// Makes a key and its certificate. With no issuer, the certificate is self-signed.
Identity issue(const std::string& name, const Extensions& extensions, const Identity* issuer) {
  Identity made{{EVP_EC_gen("P-256"), EVP_PKEY_free}, {X509_new(), X509_free}};
  require(made.key && made.certificate);
  X509* certificate = made.certificate.get();
  const Identity& signer = issuer != nullptr ? *issuer : made;
  X509_set_version(certificate, X509_VERSION_3);
  ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate), random_number());
  X509_gmtime_adj(X509_getm_notBefore(certificate), -kDaySeconds);  // Other clocks may lag.
  X509_gmtime_adj(X509_getm_notAfter(certificate), kValidDays * kDaySeconds);
  X509_set_pubkey(certificate, made.key.get());
  X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), "CN", MBSTRING_ASC,
                             reinterpret_cast<const unsigned char*>(name.c_str()), -1, -1, 0);
  X509_set_issuer_name(certificate, X509_get_subject_name(signer.certificate.get()));
  for (const auto& [id, value] : extensions) {
    const std::shared_ptr<X509_EXTENSION> extension(
        X509V3_EXT_conf_nid(nullptr, nullptr, id, value), X509_EXTENSION_free);
    require(extension && X509_add_ext(certificate, extension.get(), -1) == 1);
  }
  require(X509_sign(certificate, signer.key.get(), EVP_sha256()) > 0);
  return made;
}

template <class Write>
std::string pem_of(const Write& write) {
  const std::shared_ptr<BIO> memory(BIO_new(BIO_s_mem()), BIO_free);
  require(memory && write(memory.get()) == 1);
  char* text = nullptr;
  const auto size = static_cast<std::size_t>(BIO_get_mem_data(memory.get(), &text));
  return {text, size};
}

std::string certificate_text(const Identity& identity) {
  return pem_of([&](BIO* out) { return PEM_write_bio_X509(out, identity.certificate.get()); });
}

std::string key_text(const Identity& identity) {
  return pem_of([&](BIO* out) {
    return PEM_write_bio_PrivateKey(out, identity.key.get(), nullptr, nullptr, 0, nullptr, nullptr);
  });
}

}  // namespace

std::string tls_reason() {
  const char* reason = ERR_reason_error_string(ERR_get_error());
  ERR_clear_error();
  return reason != nullptr ? reason : "no reason was given";
}

void make_certificates(const fs::path& folder) {
  const Identity authority =
      issue("wolfepack authority " + hash_text(random_number()),
            {{NID_basic_constraints, "critical,CA:TRUE"}, {NID_key_usage, "critical,keyCertSign"}},
            nullptr);
  std::map<fs::path, std::string> files = {{folder / "ca.pem", certificate_text(authority)}};
  for (const Role role : {Role::trainer, Role::node}) {
    const Identity identity =
        issue(role == Role::trainer ? "wolfepack trainer" : "wolfepack node",
              {{NID_basic_constraints, "critical,CA:FALSE"},
               {NID_ext_key_usage, role == Role::trainer ? "serverAuth" : "clientAuth"}},
              &authority);
    files[folder / file_name(role, "pem")] = certificate_text(identity);
    files[folder / file_name(role, "key")] = key_text(identity);
  }
  std::error_code error;
  for (const auto& [path, text] : files) {
    if (fs::exists(path, error)) reject("{} already exists; choose another folder", path.string());
  }
  fs::create_directories(folder, error);
  if (error) reject("cannot make the folder {}: {}", folder.string(), error.message());
  for (const auto& [path, text] : files) {
    write_file(path, text, path.extension() == ".key" ? Readers::owner : Readers::anyone);
  }
}

TlsContext load_tls(const fs::path& folder, Role role) {
  TlsContext context(SSL_CTX_new(TLS_method()), SSL_CTX_free);
  SSL_CTX* raw = context.get();
  if (raw == nullptr) fail("cannot start TLS: {}", tls_reason());
  SSL_CTX_set_default_passwd_cb(raw, [](char*, int, int, void*) { return 0; });  // Never prompt.
  const auto load = [&](const std::string& name, const auto& use) {
    const fs::path path = folder / name;
    std::error_code ignored;
    if (!fs::exists(path, ignored)) {
      reject("there is no {}; `wolfepack certs DIR` makes a folder for {}", path.string(),
             option::tls);
    }
    read_file(path);  // If it cannot be read, this says why more plainly than OpenSSL.
    if (use(path.c_str()) != 1) reject("cannot use {}: {}", path.string(), tls_reason());
  };
  load("ca.pem", [&](const char* path) { return SSL_CTX_load_verify_file(raw, path); });
  load(file_name(role, "pem"),
       [&](const char* path) { return SSL_CTX_use_certificate_chain_file(raw, path); });
  load(file_name(role, "key"), [&](const char* path) {
    return SSL_CTX_use_PrivateKey_file(raw, path, SSL_FILETYPE_PEM) == 1
               ? SSL_CTX_check_private_key(raw)
               : 0;
  });
  if (SSL_CTX_build_cert_chain(raw, SSL_BUILD_CHAIN_FLAG_UNTRUSTED) != 1) {
    ERR_clear_error();
    reject("{} has expired, or was not issued by the ca.pem beside it",
           (folder / file_name(role, "pem")).string());
  }
  SSL_CTX_set_min_proto_version(raw, TLS1_3_VERSION);
  SSL_CTX_set_verify(raw, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  SSL_CTX_set_num_tickets(raw, 0);
  SSL_CTX_set_mode(raw, SSL_MODE_ENABLE_PARTIAL_WRITE);
  return context;
}

TlsContext load_peer_tls(const fs::path& folder) {
  TlsContext context = load_tls(folder, Role::node);
  SSL_CTX_set_purpose(context.get(), X509_PURPOSE_SSL_CLIENT);
  return context;
}

}  // namespace wolfepack
