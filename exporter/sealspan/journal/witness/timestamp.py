"""RFC 3161 timestamps from an authority whose own certificate is pinned."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Self

from cryptography import x509
from cryptography.x509.oid import ExtendedKeyUsageOID

from sealspan.errors import CheckFailedError, SealspanError

try:
    import rfc3161_client
except ImportError:
    raise SealspanError("timestamps need an extra: pip install 'sealspan[timestamps]'") from None


class BadTimestampError(CheckFailedError):
    pass


class ForeignAuthorityError(BadTimestampError):
    """The token names a signer that is not pinned, so it says nothing either way."""


def timestamp_request(message: bytes) -> tuple[bytes, int | None]:
    """A request in DER, and the nonce that its answer must repeat."""
    # The certificates are pinned, so none is asked for. OpenSSL would also send them in an order that DER forbids.
    builder = rfc3161_client.TimestampRequestBuilder(message, rfc3161_client.HashAlgorithm.SHA256, cert_req=False)
    request = builder.build()
    return request.as_bytes(), request.nonce


class Authorities:
    """The authorities' own certificates, with those that issued them. An issuer alone makes nobody trusted."""

    def __init__(self, certificates: Sequence[x509.Certificate]) -> None:
        self._certificates = list(certificates)
        self._signers = list(filter(_signs_timestamps, certificates))

    @classmethod
    def load(cls, *paths: Path) -> Self:
        certificates = []
        for path in paths:
            try:
                in_file = x509.load_pem_x509_certificates(path.read_text(encoding="utf-8-sig").encode())
                if not any(map(_signs_timestamps, in_file)):
                    raise SealspanError(f"{path} lacks the authority's own certificate, the one for time stamping")
            except ValueError:
                raise SealspanError(f"{path} does not hold certificates in PEM form") from None
            if all(certificate.issuer != certificate.subject for certificate in in_file):
                raise SealspanError(f"{path} lacks the root certificate: give the authority's whole chain")
            certificates += in_file
        return cls(certificates)

    def stamped_at(self, reply: bytes, message: bytes, nonce: int | None = None) -> datetime:
        """The time by which a pinned authority had seen the message."""
        try:
            response = rfc3161_client.decode_timestamp_response(reply)
            if response.status != rfc3161_client.PKIStatus.GRANTED:
                raise BadTimestampError(f"the authority granted no timestamp: its status is {response.status}")
            signer = self._signer_of(response.signed_data)
            verifier = rfc3161_client.VerifierBuilder(tsa_certificate=signer, roots=self._certificates, nonce=nonce)
            verifier.build().verify_message(response, message)
            return response.tst_info.gen_time
        except BadTimestampError:
            raise
        except Exception as error:  # The parsers underneath raise many kinds.
            raise BadTimestampError(f"the timestamp is not valid: {error}") from None

    def _signer_of(self, signed: rfc3161_client.SignedData) -> x509.Certificate:
        [named] = signed.signer_infos
        pinned = [c for c in self._signers if (c.issuer, c.serial_number) == (named.issuer, named.serial_number)]
        if not pinned:
            raise ForeignAuthorityError("the timestamp is from another authority than the pinned one")
        # The library trusts certificates inside the token, and could take one of those for the signer's.
        for inside in map(x509.load_der_x509_certificate, signed.certificates):
            if inside.serial_number == named.serial_number and inside not in self._certificates:
                raise BadTimestampError("the timestamp carries a certificate that poses as the pinned one")
        return pinned[0]


def _signs_timestamps(certificate: x509.Certificate) -> bool:
    try:
        usages = certificate.extensions.get_extension_for_class(x509.ExtendedKeyUsage)
    except x509.ExtensionNotFound:
        return False
    return usages.critical and ExtendedKeyUsageOID.TIME_STAMPING in usages.value
