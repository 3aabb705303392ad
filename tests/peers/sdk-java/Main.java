import io.opentelemetry.api.trace.Span;
import io.opentelemetry.api.trace.SpanKind;
import io.opentelemetry.api.trace.Tracer;
import io.opentelemetry.context.Scope;
import io.opentelemetry.sdk.OpenTelemetrySdk;
import io.opentelemetry.sdk.autoconfigure.AutoConfiguredOpenTelemetrySdk;
import java.io.IOException;
import java.util.concurrent.Callable;

/** Declares two actions with the stock Java SDK. The standard OTEL_* variables say where they go. */
public class Main {
    static void deploy(Tracer tracer, String actionId, Callable<Integer> send) throws Exception {
        Span span = tracer.spanBuilder("POST")
            .setSpanKind(SpanKind.CLIENT)
            .setAttribute("edge_type", "external_action")
            .setAttribute("action.action_id", actionId)
            .setAttribute("action.channel", "http")
            .setAttribute("action.method", "POST")
            .setAttribute("action.host", "deploy.example")
            .setAttribute("action.port", 443)
            .setAttribute("action.credential_ref", "ops-deploy")
            .setAttribute("outcome.state", "interrupted") // Until an answer comes.
            .startSpan();
        try {
            int status = send.call();
            span.setAttribute("outcome.state", "completed").setAttribute("outcome.http_status", status);
        } finally {
            span.end();
        }
    }

    void main() throws Exception {
        try (OpenTelemetrySdk sdk = AutoConfiguredOpenTelemetrySdk.initialize().getOpenTelemetrySdk()) {
            Tracer tracer = sdk.getTracer("release");
            Span tool = tracer.spanBuilder("execute_tool release")
                .setAttribute("edge_type", "local_call")
                .setAttribute("gen_ai.tool.name", "release")
                .setAttribute("root_run_id", "run-1")
                .setAttribute("db.password", "planted-secret")
                .startSpan();
            try (Scope _ = tool.makeCurrent()) {
                deploy(tracer, "answered", () -> 201);
                deploy(tracer, "unanswered", () -> {
                    throw new IOException("connection reset");
                });
            } catch (IOException _) {
                // The span is what the test looks at.
            } finally {
                tool.end();
            }
        }
    }
}
