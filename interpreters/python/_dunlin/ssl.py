"""Takes the place of the ssl module, because the interpreter has no TLS library.

The agent makes each HTTPS request, and always checks the certificate against the node's own trust.
A context therefore has no effect. It exists because HTTP clients create one.
"""

import enum

# urllib3 warns unless these name a recent OpenSSL.
OPENSSL_VERSION = "OpenSSL 3.0.0 (not present; Dunlin's agent provides TLS)"
OPENSSL_VERSION_INFO = (3, 0, 0, 0, 0)
OPENSSL_VERSION_NUMBER = 0x30000000
HAS_SNI = HAS_NEVER_CHECK_COMMON_NAME = True
CERT_NONE, CERT_OPTIONAL, CERT_REQUIRED = range(3)
PROTOCOL_TLS = PROTOCOL_SSLv23 = 2
PROTOCOL_TLS_CLIENT = 16
PROTOCOL_TLS_SERVER = 17
OP_NO_COMPRESSION = OP_NO_SSLv2 = OP_NO_SSLv3 = OP_NO_TICKET = OP_NO_TLSv1 = OP_NO_TLSv1_1 = 0
VERIFY_X509_PARTIAL_CHAIN = VERIFY_X509_STRICT = 0

Purpose = enum.Enum("Purpose", "SERVER_AUTH CLIENT_AUTH")
TLSVersion = enum.IntEnum(
    "TLSVersion", "MINIMUM_SUPPORTED SSLv3 TLSv1 TLSv1_1 TLSv1_2 TLSv1_3 MAXIMUM_SUPPORTED"
)


class SSLError(OSError):
    pass


class SSLCertVerificationError(SSLError, ValueError):
    pass


class SSLEOFError(SSLError):
    pass


class SSLSyscallError(SSLError):
    pass


class SSLWantReadError(SSLError):
    pass


class SSLWantWriteError(SSLError):
    pass


CertificateError = SSLCertVerificationError


class SSLSocket:
    """Libraries test for this class. Nothing creates one."""


class SSLContext:
    check_hostname = True
    verify_mode = CERT_REQUIRED
    options = verify_flags = 0
    post_handshake_auth = None

    def __init__(self, protocol=PROTOCOL_TLS_CLIENT):
        self.protocol = protocol

    def _ignore(self, *arguments, **options):
        pass

    load_default_certs = load_verify_locations = set_default_verify_paths = _ignore
    set_alpn_protocols = set_ciphers = _ignore

    def load_cert_chain(self, *arguments, **options):
        raise SSLError("a script can't use a certificate of its own")

    def wrap_socket(self, *arguments, **options):
        raise SSLError("a script has TLS only through http.client, urllib.request and requests")

    wrap_bio = wrap_socket


def create_default_context(purpose=Purpose.SERVER_AUTH, **options):
    return SSLContext()


_create_default_https_context = _create_unverified_context = create_default_context
