// Declares two actions with the stock Node SDK. The standard OTEL_* variables say where they go.
import { SpanKind, trace } from "@opentelemetry/api";
import { NodeSDK } from "@opentelemetry/sdk-node";

async function deploy(tracer, actionId, send) {
  const span = tracer.startSpan("POST", {
    kind: SpanKind.CLIENT,
    attributes: {
      "edge_type": "external_action",
      "action.action_id": actionId,
      "action.channel": "http",
      "action.method": "POST",
      "action.host": "deploy.example",
      "action.port": 443,
      "action.credential_ref": "ops-deploy",
      "outcome.state": "interrupted", // Until an answer comes.
    },
  });
  try {
    const status = await send();
    span.setAttributes({ "outcome.state": "completed", "outcome.http_status": status });
  } finally {
    span.end();
  }
}

const sdk = new NodeSDK();
sdk.start();
const tracer = trace.getTracer("release");
const attributes = {
  "edge_type": "local_call",
  "gen_ai.tool.name": "release",
  "root_run_id": "run-1",
  "db.password": "planted-secret",
};
await tracer.startActiveSpan("execute_tool release", { attributes }, async (tool) => {
  await deploy(tracer, "answered", async () => 201);
  await deploy(tracer, "unanswered", () => Promise.reject(new Error("connection reset"))).catch(() => {});
  tool.end();
});
await sdk.shutdown();
