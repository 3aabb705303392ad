// docs/format-approvals.md, "Verifying".

import { isDeepStrictEqual } from "node:util";
import { isSignedBy, must, parseKey, parseNote, sha256 } from "./format.mjs";

const HEADER = "sealspan approval v1\n";
const TARGET = ["action_id", "trace_id", "protocol", "host", "port", "credential_ref", "commitment"];
const COPIED = ["action_id", "decision", "host", "port", "credential_ref", "attempts", "expires_at"];
const RULE_FIELDS = { credentials: ["credential_ref"], hosts: ["host", "host_alias"], methods: ["method"], channels: ["channel"] };

const pick = (object, names) => Object.fromEntries(names.filter((name) => name in object).map((name) => [name, object[name]]));
const sameTarget = (one, other) => isDeepStrictEqual(pick(one, TARGET), pick(other, TARGET));
// Requests and decisions hold no nested objects, so sorting one level is enough.
const canonical = (flat) => JSON.stringify(flat, Object.keys(flat).sort());

function matches(pattern, value = "") {
  const source = pattern.toLowerCase().replace(/[\\^$.+()[\]{}|/]/g, "\\$&").replaceAll("?", ".").replaceAll("*", ".*");
  return value !== "" && new RegExp(`^${source}$`, "su").test(value.toLowerCase());
}

const needsApproval = (policy, action) =>
  policy.rules.some((rule) =>
    Object.entries(rule).every(([list, patterns]) =>
      patterns.some((each) => RULE_FIELDS[list].some((field) => matches(each, action[field]))),
    ),
  );

// From record `first` up to `stop`, none is withheld.
export function checkApprovals(records, { first = Infinity, stop = Infinity } = {}) {
  const bySeq = new Map(records.map((record) => [record.seq, record]));
  const [closed, decided, grants] = [new Set(), new Set(), new Map()];
  const counts = { decisions: 0, sends: 0, unchecked: 0 };
  let policy = { approvers: [], rules: [] };

  function cited(citing, seq, kind) {
    const record = bySeq.get(seq);
    must(seq < citing && (record ? record.kind === kind : seq < first || seq >= stop), `record ${citing} cites no ${kind}`);
    if (!record?.body) counts.unchecked += 1;
    return record?.body;
  }

  function checkDecision(seq, approval) {
    const note = parseNote(approval.note);
    const key = policy.approvers.map(parseKey).find((each) => isSignedBy(note, each));
    must(key, `record ${seq} is signed by no approver`);
    const decision = JSON.parse(note.text.slice(HEADER.length));
    const approves = decision.decision === "approved";
    const fields = [...TARGET, "shown", "decision", ...(approves ? ["attempts", "expires_at"] : [])];
    must(note.text === `${HEADER}${canonical(pick(decision, fields))}\n`, `record ${seq}: not a canonical decision`);
    const expected = { ...pick(decision, COPIED), ...pick(approval, ["note", "request_seq"]), approver: key.name };
    must(isDeepStrictEqual(approval, expected), `record ${seq} differs from what was signed`);
    const request = cited(seq, approval.request_seq, "approval_request")?.request;
    const fits = !request || (sha256(canonical(request)).toString("hex") === decision.shown && sameTarget(request, decision));
    must(fits, `record ${seq} decides on another request`);
    must(!approves || !(closed.has(approval.request_seq) || decided.has(decision.shown)), `record ${seq} comes too late`);
    if (approves) grants.set(seq, { decision, key, requestSeq: approval.request_seq, used: 0 });
    else closed.add(approval.request_seq);
    decided.add(decision.shown);
    counts.decisions += 1;
  }

  function checkSent(seq, { action, trace_id }) {
    if (action.approval_seq === undefined) {
      must(!action.approval_required && !needsApproval(policy, action), `record ${seq} was sent without approval`);
    } else if (cited(seq, action.approval_seq, "approval")) {
      const grant = grants.get(action.approval_seq);
      const holds =
        grant &&
        sameTarget({ ...action, trace_id: action.plan_trace_id ?? trace_id }, grant.decision) &&
        !closed.has(grant.requestSeq) &&
        (grant.used += 1) <= grant.decision.attempts &&
        action.authorized_at < grant.decision.expires_at &&
        policy.approvers.includes(grant.key.encoded);
      must(holds, `record ${seq} was not covered by its approval`);
      counts.sends += 1;
    }
  }

  for (const { seq, kind, body } of records.filter((record) => record.body)) {
    if (kind === "policy") policy = body;
    else if (kind === "approval_use" && body.use !== "sent") closed.add(body.request_seq);
    else if (kind === "approval" && body.evidence === "signed") checkDecision(seq, body.approval);
    else if (kind === "action" && body.evidence === "executor" && body.outcome.state === "sent") checkSent(seq, body);
  }
  return counts;
}
