"""Rewriting an export as the holder of its key could."""

import json

from blake3 import blake3
from cryptography.hazmat.primitives.serialization import load_pem_private_key


def canonical(value):
    return json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False)


def signed_again(export, key, edit):
    """What someone who holds the key could write, following docs/reference/ledger.md alone."""
    private = load_pem_private_key(key.read_bytes(), None)
    header, *lines, _ = export.read_text().splitlines()
    records, head = [json.loads(line) for line in lines], ""
    edit(records)
    lines = []
    for record in records:
        entry, data = record["entry"], ""
        if "data" in record:
            entry["data"] = blake3(canonical(record["data"]).encode()).hexdigest()
            data = f',"data":{canonical(record["data"])}'
        entry |= {"link": head} if head else {}
        head = blake3(canonical(entry).encode()).hexdigest()
        sig = private.sign(f"reactor entry 1 {head}".encode()).hex()
        lines.append(f'{{"entry":{canonical(entry)},"hash":"{head}","sig":"{sig}"{data}}}')
    closing = {"seq": len(lines), "head": head, "public_key": records[0]["entry"]["public_key"]}
    closing["sig"] = private.sign(f"reactor checkpoint 1 {len(lines)} {head}".encode()).hex()
    export.write_text("\n".join([header, *lines, canonical({"checkpoint": closing}), ""]))
