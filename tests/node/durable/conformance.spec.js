// Runs the Durable Streams conformance suite, unchanged, against the broker at BROKER_URL.
// tests/e2e/durable/test_conformance.py starts that broker, and runs this file with Vitest.

import { runConformanceTests } from "@durable-streams/server-conformance-tests";

// The option `subscriptions` stays off: the broker does not serve that optional part.
runConformanceTests({ baseUrl: process.env.BROKER_URL });
