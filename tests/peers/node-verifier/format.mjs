// docs/format.md: records, trees, notes and keys.

import { createHash, createPublicKey, verify } from "node:crypto";

const ERASABLE = ["action", "approval", "approval_request"];
const TAIL = new RegExp(
  '^"envelope":(\\{"body_digest":"([0-9a-f]{64})","kind":"([a-z_]{1,32})","prev":"([0-9a-f]{64})",' +
    '"received_at":"(.{30})","seq":(0|[1-9]\\d*),"v":1\\}),"hash":"([0-9a-f]{64})"(?:,"salt":"([0-9a-f]{32})")?\\}\\n$',
);

export function must(condition, problem) {
  if (!condition) throw new Error(problem);
}

export const sha256 = (...parts) => parts.reduce((hash, part) => hash.update(part), createHash("sha256")).digest();
export const text = (bytes) => new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(bytes);
export const node = (left, right) => sha256("\x01", left, right);

export function base64(encoded) {
  const bytes = Buffer.from(encoded, "base64");
  must(bytes.toString("base64") === encoded, "not canonical base64");
  return bytes;
}

export function lines(bytes) {
  const found = [];
  for (let start = 0, end; start < bytes.length; start = end) {
    end = bytes.indexOf(0x0a, start) + 1 || bytes.length;
    found.push(bytes.subarray(start, end));
  }
  return found;
}

export function parseRecord(line) {
  const at = line.lastIndexOf('"envelope":{');
  const parts = at > 0 && TAIL.exec(line.toString("latin1", at));
  must(parts, "a line is not laid out as a record");
  const [, envelope, digest, kind, prev, receivedAt, seq, hash, salt] = parts;
  must(sha256("\x00", Buffer.from(envelope, "latin1")).toString("hex") === hash, `record ${seq}: wrong hash`);
  const record = { seq: Number(seq), hash, prev, kind, receivedAt, line };
  if (!salt) {
    must(line.toString("latin1", 0, at) === "{", `record ${seq}: a body with no salt`);
    return record;
  }
  must(line.toString("latin1", 0, 8) === '{"body":' && line[at - 1] === 0x2c, `record ${seq}: not laid out as a record`);
  const body = line.subarray(8, at - 1);
  must(sha256(salt, body).toString("hex") === digest, `record ${seq}: wrong body digest`);
  return { ...record, body: JSON.parse(text(body)) };
}

export class Tree {
  constructor(size = 0, frontier = []) {
    const sizes = [...size.toString(2)].flatMap((bit, place, bits) => (bit === "1" ? [2 ** (bits.length - 1 - place)] : []));
    must(sizes.length === frontier.length, "the frontier has the wrong length");
    this.size = size;
    this.peaks = frontier.map((hash, place) => ({ hash, size: sizes[place] }));
  }

  push(hash, size = 1) {
    this.size += size;
    for (; this.peaks.at(-1)?.size === size; size *= 2) hash = node(this.peaks.pop().hash, hash);
    this.peaks.push({ hash, size });
  }

  root() {
    return this.peaks.map((peak) => peak.hash).reduceRight((right, left) => node(left, right));
  }
}

export function parseKey(encoded) {
  const [, name, id, rest] = /^([^+\s]+)\+([0-9a-f]{8})\+(\S+)$/.exec(encoded) ?? must(false, "not a key");
  const bytes = base64(rest);
  must(bytes.length === 33 && bytes[0] === 1 && sha256(name, "\n", bytes).toString("hex", 0, 4) === id, "a bad key");
  const jwk = { kty: "OKP", crv: "Ed25519", x: bytes.toString("base64url", 1) };
  return { encoded, name, id, publicKey: createPublicKey({ key: jwk, format: "jwk" }) };
}

export function parseNote(signed) {
  const at = signed.lastIndexOf("\n\n");
  must(at >= 0 && signed.endsWith("\n") && !/[\x00-\x09\x0b-\x1f]/.test(signed), "not a note");
  const signatures = signed
    .slice(at + 2, -1)
    .split("\n")
    .map((line) => {
      const [, name, encoded] = /^\u2014 (\S+) (\S+)$/.exec(line) ?? must(false, "not a signature line");
      const bytes = base64(encoded);
      return { name, id: bytes.toString("hex", 0, 4), value: bytes.subarray(4) };
    });
  return { text: signed.slice(0, at + 1), signatures };
}

export function isSignedBy(note, key) {
  const own = note.signatures.filter(({ name, id }) => name === key.name && id === key.id);
  return own.length > 0 && own.every(({ value }) => verify(null, Buffer.from(note.text), key.publicKey, value));
}

export function parseCheckpoint(bytes) {
  const note = parseNote(text(bytes));
  const [, origin, size, root] = /^([^\n]+)\n([1-9]\d*)\n([^\n]{44})\n$/.exec(note.text) ?? must(false, "not a checkpoint");
  return { origin, size: Number(size), root: base64(root), note };
}

export class Keys {
  constructor(records) {
    must(records[0]?.seq === 0 && records[0].kind === "origin", "record 0 is not the origin");
    this.all = [{ seq: 0, ...parseKey(records[0].body.key) }];
    for (const { seq, kind, prev, body } of records.slice(1)) {
      must(kind !== "origin", `record ${seq} is a second origin`);
      if (kind !== "key_rotation") continue;
      const [current, next, note] = [this.all.at(-1), parseKey(body.key), parseNote(body.statement)];
      must(note.text === `sealspan key rotation v1\n${prev}\n${current.encoded}\n${next.encoded}\n`, "a wrong statement");
      must(next.name === current.name && isSignedBy(note, current) && isSignedBy(note, next), "a bad key rotation");
      this.all.push({ seq, ...next });
    }
  }

  checkSigned(checkpoint) {
    const key = this.all.findLast(({ seq }) => seq < checkpoint.size);
    must(key.name === checkpoint.origin && isSignedBy(checkpoint.note, key), "the checkpoint's signature is not valid");
  }

  checkHead(checkpoint, trusted) {
    must(this.all.some(({ encoded }) => trusted.includes(encoded)), "none of the journal's keys is trusted");
    this.checkSigned(checkpoint);
  }
}

export function readStart(line) {
  if (!line) return { first: 0, prev: "0".repeat(64), frontier: [], carried: [], isAmong: () => true };
  const { kind, body } = parseRecord(line);
  must(kind === "prune", "start is not a prune record");
  const carried = body.carried.map((each) => parseRecord(Buffer.from(each)));
  const rising = carried.every(({ seq }, place) => seq < (carried[place + 1]?.seq ?? body.first_seq));
  must(rising, "the carried records are out of order");
  const frontier = body.frontier.map((hash) => Buffer.from(hash, "hex"));
  const isAmong = (records) => records.some((record) => record.line.equals(line));
  return { first: body.first_seq, prev: body.prev, frontier, carried, isAmong };
}

export function checkErased(records) {
  const erasures = records.filter(({ kind, body }) => kind === "erasure" && body);
  for (const { seq, kind } of records.filter(({ body }) => !body)) {
    const isListed = erasures.some((erasure) => erasure.seq > seq && erasure.body.records.includes(seq));
    must(ERASABLE.includes(kind) && isListed, `record ${seq} has no body, and no erasure accounts for that`);
  }
}
