"""Answers are kept for ever, and most of each is the same as the last. Compressed, a charge's takes about a fifth."""

import zlib
from base64 import b64decode, b64encode

# Stored answers cannot be read without these very bytes, so they can never change.
_USUAL = (
    b'{"id":"rfd_","charge":"chg_","reason":"requested_by_customer","note":null,"pending_reason":null,"actor":"'
    b'","on_behalf_of":null,"provider_refund_id":null,"bank_reference":null,"payment_method":"ctoken_","mode":"live",'
    b'{"id":"chg_","reference":"order-","attempt":1,"version":1,"status":"pending","amount":00,"amount_captured":0,'
    b'"amount_refunded":0,"amount_reversed":0,"currency":"USD","customer":"customer-","provider_customer":null,'
    b'"payment_method":"pm_","card":null,"capture":true,"description":null,"metadata":{},"failure":null,'
    b'"cancel_reason":null,"merged_into":null,"refunds":[],"disputes":[],"flags":{},"provider":"stripe","mode":"test",'
    b'"provider_payment_id":null,"provider_charge_id":null,"expires_at":null,"created_at":"20Z","updated_at":"20Z"}'
)
# No JSON begins so. Format 1 stored its answers plain.
_PACKED = "~"
# Answers are short, and setting up a larger window costs more than compressing one.
_WINDOW_BITS, _MEMORY_LEVEL = 11, 2


def pack(body: str) -> str:
    compressor = zlib.compressobj(wbits=_WINDOW_BITS, memLevel=_MEMORY_LEVEL, zdict=_USUAL)
    return _PACKED + b64encode(compressor.compress(body.encode()) + compressor.flush()).decode()


def unpack(stored: str) -> str:
    if not stored.startswith(_PACKED):
        return stored
    return zlib.decompressobj(zdict=_USUAL).decompress(b64decode(stored.removeprefix(_PACKED))).decode()
