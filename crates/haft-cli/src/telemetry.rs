//! Exports traces over OTLP when the standard variables ask for it.

use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::SpanExporter;
use opentelemetry_sdk::{Resource, trace::SdkTracerProvider};
use tracing::Level;
use tracing_subscriber::{filter::Targets, layer::SubscriberExt};

use crate::terminal;

/// Sends the remaining spans when it is dropped.
pub struct Telemetry(SdkTracerProvider);

pub fn start() -> Option<Telemetry> {
    let variable = |name| std::env::var(name).unwrap_or_default().to_ascii_lowercase();
    let is_set = |name| !variable(name).is_empty();
    let exporter = variable("OTEL_TRACES_EXPORTER");
    let wanted = exporter == "otlp"
        || is_set("OTEL_EXPORTER_OTLP_ENDPOINT")
        || is_set("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT");
    if !wanted || exporter == "none" || variable("OTEL_SDK_DISABLED") == "true" {
        return None;
    }
    let exporter =
        SpanExporter::builder().with_http().build().map_err(|error| warn(&error)).ok()?;
    let mut resource = Resource::builder();
    if !is_set("OTEL_SERVICE_NAME")
        && !variable("OTEL_RESOURCE_ATTRIBUTES").contains("service.name=")
    {
        resource = resource.with_service_name("haft");
    }
    let provider = SdkTracerProvider::builder()
        .with_batch_exporter(exporter)
        .with_resource(resource.build())
        .build();
    // Other crates' spans may hold addresses and queries.
    let only_ours = Targets::new().with_target("haft::", Level::INFO);
    let layer = tracing_opentelemetry::layer()
        .with_tracer(provider.tracer("haft"))
        .with_location(false)
        .with_threads(false);
    tracing::subscriber::set_global_default(
        tracing_subscriber::registry().with(layer).with(only_ours),
    )
    .ok()?;
    Some(Telemetry(provider))
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        if let Err(error) = self.0.shutdown() {
            warn(&error);
        }
    }
}

fn warn(error: &dyn std::fmt::Display) {
    terminal::note(format_args!("traces were not exported: {error}"));
}
