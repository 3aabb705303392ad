// docs/format-bundle.md.

import { inflateRawSync } from "node:zlib";
import { checkApprovals } from "./approvals.mjs";
import { Keys, Tree, base64, checkErased, lines, must, node, parseCheckpoint, parseRecord } from "./format.mjs";
import { readStart, sha256, text } from "./format.mjs";

const REQUIRED = ["checkpoint", "records.jsonl", "records.proof", "spans.jsonl", "spans.proof"];
const OPTIONAL = ["start", "attestations.json"];
const NUMBER = "(0|[1-9]\\d*)";
const SPAN_LINE = new RegExp(
  `^\\{"flush":${NUMBER},"leaf":${NUMBER},` +
    `(?:"withheld":"([0-9a-f]{64})"|"received_micros":${NUMBER},"salt":"([0-9a-f]{32})","span":(\\[[^\\n]*\\]))\\}\\n$`,
);

// Enough of the zip format for an archive under 4 GiB.
function unzip(zip) {
  const end = zip.lastIndexOf("PK\x05\x06");
  const members = new Map();
  for (let left = zip.readUInt16LE(end + 10), at = zip.readUInt32LE(end + 16); left > 0; left -= 1) {
    const [method, nameLength, extraLength, commentLength] = [10, 28, 30, 32].map((field) => zip.readUInt16LE(at + field));
    const [name, header] = [zip.toString("utf8", at + 46, at + 46 + nameLength), zip.readUInt32LE(at + 42)];
    const start = header + 30 + zip.readUInt16LE(header + 26) + zip.readUInt16LE(header + 28);
    const stored = zip.subarray(start, start + zip.readUInt32LE(at + 20));
    must(!members.has(name), `${name} is repeated`);
    members.set(name, method === 0 ? stored : inflateRawSync(stored));
    at += 46 + nameLength + extraLength + commentLength;
  }
  return members;
}

// Takes from `proof` the lines that it uses.
function rootOf(leaves, size, proof) {
  const tree = new Tree();
  function fill(stop) {
    must(tree.size <= stop, "a leaf is out of order, or outside its tree");
    while (tree.size < stop) {
      let width = 1;
      while (tree.size % (width * 2) === 0 && tree.size + width * 2 <= stop) width *= 2;
      const line = proof.shift()?.toString() ?? "";
      must(/^[0-9a-f]{64}\n$/.test(line), "a proof is too short");
      tree.push(Buffer.from(line.trim(), "hex"), width);
    }
  }
  for (const [index, hash] of leaves) {
    fill(index);
    tree.push(hash);
  }
  fill(size);
  return tree.root();
}

function runs(items, field) {
  const found = [];
  for (const item of items) {
    if (found.at(-1)?.[0][field] === item[field]) found.at(-1).push(item);
    else found.push([item]);
  }
  return found;
}

function parseSpan(line) {
  const [, flush, leaf, withheld, micros, salt, content] = SPAN_LINE.exec(line.toString("latin1")) ?? must(false, "not a span");
  const place = { flush: Number(flush), leaf: Number(leaf) };
  if (withheld) return { ...place, digest: Buffer.from(withheld, "hex") };
  const [arrival, bytes] = [Buffer.alloc(8), Buffer.from(content, "latin1")];
  arrival.writeBigUInt64BE(BigInt(micros));
  return { ...place, digest: sha256(Buffer.from(salt, "hex"), arrival, sha256(bytes)), name: JSON.parse(text(bytes))[3] };
}

function checkSpans(spans, proof, records) {
  let previous = -1;
  for (const sealed of runs(spans, "flush")) {
    const seal = records.find(({ kind, body }) => kind === "seal" && body?.flush === sealed[0].flush)?.body;
    must(seal?.projection === 1 && seal.flush > previous, `flush ${sealed[0].flush} has no seal, or is out of order`);
    const leaves = runs(sealed, "leaf").map((trace) => [trace[0].leaf, sha256("\x00", ...trace.map(({ digest }) => digest))]);
    must(rootOf(leaves, seal.traces, proof).toString("hex") === seal.root, `flush ${seal.flush} is not what was sealed`);
    previous = seal.flush;
  }
  must(proof.length === 0, "the spans' proof is too long");
}

function checkRange({ first, stop, since, until }, records, retainedFrom, size) {
  const arrival = (wanted) => records.find(({ seq }) => seq === wanted)?.receivedAt;
  const within = records.filter(({ seq }) => first <= seq && seq < stop);
  must(within.length === stop - first && stop <= size, "the range is not complete");
  must(first === retainedFrom || arrival(first - 1) < since, "the range begins too late");
  must(stop === size || arrival(stop) >= until, "the range ends too early");
}

// RFC 9162, section 2.1.4.2.
function isConsistent(older, newer, proof) {
  if (older.size === newer.size) return proof.length === 0 && older.root.equals(newer.root);
  const [seed, ...rest] = Number.isInteger(Math.log2(older.size)) ? [older.root, ...proof] : proof;
  let [index, last, oldRoot, newRoot] = [older.size - 1, newer.size - 1, seed, seed];
  const climb = () => ([index, last] = [Math.floor(index / 2), Math.floor(last / 2)]);
  while (index % 2) climb();
  for (const hash of rest) {
    if (last === 0) return false;
    if (index % 2 || index === last) {
      [oldRoot, newRoot] = [node(hash, oldRoot), node(hash, newRoot)];
      while (index && index % 2 === 0) climb();
    } else {
      newRoot = node(newRoot, hash);
    }
    climb();
  }
  return last === 0 && oldRoot.equals(older.root) && newRoot.equals(newer.root);
}

function verifyFolder(member, { origin, range }, trusted) {
  const checkpoint = parseCheckpoint(member("checkpoint"));
  must(checkpoint.origin === origin && checkpoint.note.signatures.length === 1, "a wrong checkpoint");
  const [start, records] = [readStart(member("start")), lines(member("records.jsonl")).map(parseRecord)];
  must(start.isAmong(records) && records[0].seq >= start.first, "start does not fit the records");
  for (const [place, record] of records.entries()) {
    const before = records[place - 1];
    must(before?.seq !== record.seq - 1 || before.hash === record.prev, `record ${record.seq} breaks the chain`);
  }
  const [leaves, proof] = [records.map(({ seq, hash }) => [seq, Buffer.from(hash, "hex")]), lines(member("records.proof"))];
  must(rootOf(leaves, checkpoint.size, proof).equals(checkpoint.root) && !proof.length, "the root is not the checkpoint's");

  const isWithheld = ({ seq, kind, body }) =>
    !body && range && [range.first - 1, range.stop].includes(seq) && !["origin", "key_rotation", "policy"].includes(kind);
  const all = [...start.carried, ...records.filter((record) => !isWithheld(record))];
  const keys = new Keys(all);
  keys.checkHead(checkpoint, trusted);
  checkErased(all);
  const approvals = checkApprovals(all, range ?? {});
  if (range) checkRange(range, records, start.first, checkpoint.size);

  const spans = lines(member("spans.jsonl")).map(parseSpan);
  checkSpans(spans, lines(member("spans.proof")), records);
  const supporting = all.filter(({ kind, seq }) => kind === "seal" && !(range?.first <= seq && seq < range?.stop));
  must(supporting.every(({ body }) => spans.some(({ flush }) => flush === body.flush)), "a seal has no spans");
  for (const attestation of JSON.parse(member("attestations.json") ?? "[]")) {
    const other = parseCheckpoint(Buffer.from(attestation.checkpoint));
    const [older, newer] = [other, checkpoint].sort((a, b) => a.size - b.size);
    must(isConsistent(older, newer, attestation.proof.map(base64)), "an attestation is of another history");
    if (other.size <= checkpoint.size) keys.checkSigned(other);
  }
  const names = spans.flatMap(({ name }) => name ?? []);
  return { origin, records: records.length, root: checkpoint.root.toString("hex"), ...approvals, spans: names };
}

export function verifyBundle(zip, trusted) {
  const members = unzip(zip);
  const names = [...members.keys()].filter((name) => name !== "SHA256SUMS").sort();
  const sums = names.map((name) => `${sha256(members.get(name)).toString("hex")}  ${name}\n`).join("");
  must(members.get("SHA256SUMS")?.equals(Buffer.from(sums)), "SHA256SUMS does not match the members");

  const { version, journals } = JSON.parse(text(members.get("bundle.json")));
  must(version === 1 && journals.length > 0, "not a bundle of version 1");
  must(new Set(journals.map(({ origin }) => origin)).size === journals.length, "a journal is listed twice");
  const inFolders = (listed) => journals.flatMap((_, place) => listed.map((name) => `journal-${place + 1}/${name}`));
  const [required, optional] = [["bundle.json", ...inFolders(REQUIRED)], inFolders(OPTIONAL)];
  must(required.every((name) => members.has(name)), "a member is missing");
  must(names.every((name) => required.includes(name) || optional.includes(name)), "a member does not belong");
  return journals.map((entry, place) => verifyFolder((name) => members.get(`journal-${place + 1}/${name}`), entry, trusted));
}
