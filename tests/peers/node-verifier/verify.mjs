#!/usr/bin/env node
// An independent verifier that follows docs/format.md, format-approvals.md and format-bundle.md. It needs only Node.
//
//   node verify.mjs JOURNAL_DIRECTORY|BUNDLE.zip KEY_FILE
//
// It reads everything into memory, and does not check cosignatures or timestamps.

import { existsSync, readFileSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { checkApprovals } from "./approvals.mjs";
import { verifyBundle } from "./bundle.mjs";
import { Keys, Tree, checkErased, lines, must, parseCheckpoint, parseRecord, readStart } from "./format.mjs";

function verifyJournal(directory, trusted) {
  const read = (name) => readFileSync(join(directory, name));
  const checkpoint = parseCheckpoint(read("checkpoint"));
  const start = readStart(existsSync(join(directory, "start")) ? read("start") : undefined);
  const segments = readdirSync(directory).filter((name) => /^\d{16}\.jsonl$/.test(name) && parseInt(name, 10) >= start.first);
  const stored = segments.sort().flatMap((name) => lines(read(name)));
  const records = stored.slice(0, checkpoint.size - start.first).map(parseRecord);

  const tree = new Tree(start.first, start.frontier);
  let previous = start.prev;
  for (const record of records) {
    must(record.seq === tree.size && record.prev === previous, `record ${tree.size} does not follow the one before`);
    tree.push(Buffer.from(record.hash, "hex"));
    previous = record.hash;
  }
  must(tree.size === checkpoint.size && tree.root().equals(checkpoint.root), "the root is not the checkpoint's");
  must(start.isAmong(records), "the prune record is not in the journal");

  const all = [...start.carried, ...records];
  new Keys(all).checkHead(checkpoint, trusted);
  checkErased(all);
  const approvals = checkApprovals(all, { first: start.first });
  return [{ origin: checkpoint.origin, records: records.length, root: checkpoint.root.toString("hex"), ...approvals }];
}

const [target, keyFile] = process.argv.slice(2);
if (!keyFile) {
  console.error("usage: verify.mjs JOURNAL_DIRECTORY|BUNDLE.zip KEY_FILE");
  process.exit(2);
}
const trusted = readFileSync(keyFile, "utf8").trim().split(/\s+/);
const isJournal = statSync(target).isDirectory();
try {
  console.log(JSON.stringify(isJournal ? verifyJournal(target, trusted) : verifyBundle(readFileSync(target), trusted)));
} catch (error) {
  console.error(`FAILED: ${error.message}`);
  process.exit(1);
}
