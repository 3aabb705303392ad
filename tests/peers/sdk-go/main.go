// Declares two actions with the stock Go SDK. The standard OTEL_* variables say where it goes.
package main

import (
	"context"
	"log"
	"os"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
)

func deploy(ctx context.Context, tracer trace.Tracer, actionID string, send func() (int, error)) error {
	_, span := tracer.Start(ctx, "POST", trace.WithSpanKind(trace.SpanKindClient), trace.WithAttributes(
		attribute.String("edge_type", "external_action"),
		attribute.String("action.action_id", actionID),
		attribute.String("action.channel", "http"),
		attribute.String("action.method", "POST"),
		attribute.String("action.host", "deploy.example"),
		attribute.Int("action.port", 443),
		attribute.String("action.credential_ref", "ops-deploy"),
		attribute.String("outcome.state", "interrupted"), // Until an answer comes.
	))
	defer span.End()
	status, err := send()
	if err == nil {
		span.SetAttributes(attribute.String("outcome.state", "completed"), attribute.Int("outcome.http_status", status))
	}
	return err
}

func main() {
	ctx := context.Background()
	client := otlptracehttp.NewClient()
	if os.Getenv("OTEL_EXPORTER_OTLP_PROTOCOL") == "grpc" {
		client = otlptracegrpc.NewClient()
	}
	exporter, err := otlptrace.New(ctx, client)
	if err != nil {
		log.Fatal(err)
	}
	provider := sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter))
	otel.SetTracerProvider(provider)
	tracer := otel.Tracer("release")

	toolCtx, tool := tracer.Start(ctx, "execute_tool release", trace.WithAttributes(
		attribute.String("edge_type", "local_call"),
		attribute.String("gen_ai.tool.name", "release"),
		attribute.String("root_run_id", "run-1"),
		attribute.String("db.password", "planted-secret"),
	))
	_ = deploy(toolCtx, tracer, "answered", func() (int, error) { return 201, nil })
	_ = deploy(toolCtx, tracer, "unanswered", func() (int, error) { return 0, os.ErrClosed })
	tool.End()
	if err := provider.Shutdown(ctx); err != nil {
		log.Fatal(err)
	}
}
